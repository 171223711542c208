import tflite

from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import clip, term
from runner.frontend.quantized import arithmetic
from runner.frontend.readers.tflite.layer import FLOAT, QUANTIZED, Layer, fused_activation, reads


@reads("ADD", FLOAT + QUANTIZED)
def add(layer: Layer, a: Tensor, b: Tensor) -> Tensor:
    real = fused_activation(layer.options(tflite.AddOptions))
    if a.is_float:
        return layer.build.elementwise(clip(term(a) + b, *real))
    return arithmetic.add(layer.build, a, b, layer.encoding, real)
