"""NHWC images and windows, as kernels take them."""

from typing import Any, NamedTuple

from runner.frontend.graph.ops.windows import Conv, Pool, Sweep
from runner.frontend.graph.tensor import Tensor
from runner.kernels.arguments import Extent
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.simd.types import Pointer, kernel


class Image(NamedTuple):
    """The images of a batch follow one another, so row `height` is the second one's first."""

    data: Pointer
    height: int
    width: int
    channels: int
    pitch: int  # elements from one pixel to the next


class AxisWindow(NamedTuple):
    """A Sweep, less the padding after, which the output's extent implies."""

    size: int
    stride: int
    dilation: int
    before: int


class Window(NamedTuple):
    rows: AxisWindow
    columns: AxisWindow


def image_of(layer: Layer[Any], tensor: Tensor) -> Image:
    _, height, width, channels = tensor.shape
    return Image(
        layer.address(tensor), Extent(height), Extent(width), channels, layer.pitch(tensor)
    )


def axis_window(sweep: Sweep) -> AxisWindow:
    return AxisWindow(sweep.size, sweep.stride, sweep.dilation, Extent(sweep.before))


def window_of(op: Conv | Pool) -> Window:
    return Window(axis_window(op.rows), axis_window(op.columns))


def window_rows(layer: Layer[Any]) -> tuple[int, dict[Tensor, Band]]:
    """The rows of a windowed op's launch, which are its output's, and what they touch."""
    sweep, x, y = layer.op.rows, layer.input, layer.output
    rows = y.shape[0] * y.shape[1]
    bands = {tensor: Band(rows) for tensor in (y, *layer.inputs[3:]) if tensor is not x}
    if (x.shape[0] == 1 or sweep.is_identity) and x not in layer.inputs[1:3]:
        bands[x] = Band(x.shape[0] * x.shape[1], sweep.stride, sweep.before, sweep.reach)
    return rows, bands


def window_leads(layer: Layer[Any], tile: int = 1, staged: bool = False) -> dict[Tensor, int]:
    """`Launch.leads` for a kernel that finishes `tile` pixels at a time, from left to right.

    If `staged`, it has read all of a tile's input before it stores any of that tile's output.
    """
    sweep, x, y = layer.op.columns, layer.input, layer.output
    if x in layer.inputs[1:]:
        return {}

    def lead(column: int) -> int:
        needed = column + 1 if staged else column
        intact = min(max(needed * sweep.stride - sweep.before, 0), x.shape[2])
        written = (column + tile) * y.shape[3] * y.dtype.itemsize
        return written - intact * x.shape[3] * x.dtype.itemsize

    return {x: max(0, *map(lead, range(y.shape[2])))}


@kernel
def pixel_at(image: Image, row: int, column: int) -> Pointer:
    return image.data + (row * image.width + column) * image.pitch


@kernel
def image_number(images: Image, number: int) -> Image:
    _, height, width, channels, pitch = images
    return Image(pixel_at(images, number * height, 0), height, width, channels, pitch)


@kernel
def taps_inside(axis: AxisWindow, position: int, extent: int) -> tuple[int, int, int]:
    """For one output: the input under tap 0, and the range of taps that are not padding."""
    origin = position * axis.stride - axis.before
    first = (max(0, -origin) + axis.dilation - 1) // axis.dilation
    last = min(axis.size, (max(0, extent - origin) + axis.dilation - 1) // axis.dilation)
    return origin, first, last


def by_images(layer: Layer[Any], function: Any, arguments: tuple[Any, ...]) -> Launch:
    """A launch whose rows are the images of a batch."""
    images = layer.output.shape[0]
    tensors = (layer.input, layer.output, *layer.inputs[3:])
    return Launch(function, arguments, images, dict.fromkeys(tensors, Band(images)))
