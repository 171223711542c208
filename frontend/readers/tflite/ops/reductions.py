import tflite

from runner.frontend.compose import reductions
from runner.frontend.graph.ops.windows import Pool
from runner.frontend.graph.tensor import Tensor
from runner.frontend.quantized import arithmetic
from runner.frontend.quantized import softmax as quantized
from runner.frontend.readers.tflite.layer import FLOAT, QUANTIZED, Layer, reads
from runner.frontend.readers.tflite.ops.linear import sweeps


@reads("MAX_POOL_2D", FLOAT + QUANTIZED)
@reads("AVERAGE_POOL_2D", FLOAT + QUANTIZED)
def pool(layer: Layer, x: Tensor) -> Tensor:
    options = layer.options(tflite.Pool2DOptions)
    rows, columns = sweeps(options, x, (options.FilterHeight(), options.FilterWidth()))
    op = Pool(
        "max" if layer.operator.name == "MAX_POOL_2D" else "average",
        rows,
        columns,
        layer.clamp(options),
    )
    return layer.build.add(op, x, quantization=layer.output.quantization)


@reads("MEAN", FLOAT + QUANTIZED)
def mean(layer: Layer, x: Tensor, axes: Tensor) -> Tensor:
    build, keep = layer.build, layer.options(tflite.ReducerOptions).KeepDims()
    if x.is_float:
        return reductions.reduce(build, "mean", x, build.integers(axes), keep)
    return arithmetic.total(build, x, build.integers(axes), keep, layer.encoding, mean=True)


@reads("SOFTMAX", FLOAT + QUANTIZED)
def softmax(layer: Layer, x: Tensor) -> Tensor:
    beta = layer.options(tflite.SoftmaxOptions).Beta()
    if x.is_float:
        return reductions.softmax(layer.build, x)
    return quantized.softmax(layer.build, x, layer.encoding, beta)
