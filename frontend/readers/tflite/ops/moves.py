from runner.frontend.compose import shapes
from runner.frontend.graph.tensor import Tensor
from runner.frontend.readers.tflite.layer import ANY, Layer, reads


@reads("RESHAPE", ANY)
def reshape(layer: Layer, x: Tensor, shape: Tensor | None = None) -> Tensor:
    return layer.build.reshape(x, layer.build.integers(shape) if shape else layer.output.shape)


@reads("PAD", ANY)
def pad(layer: Layer, x: Tensor, amounts: Tensor) -> Tensor:
    return shapes.pad(layer.build, x, layer.build.value(amounts).tolist())
