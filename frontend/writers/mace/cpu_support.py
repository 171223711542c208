"""What MACE's CPU runtime cannot run right."""

from collections.abc import Iterator

from runner.frontend.graph.tensor import Quantization, is_float
from runner.frontend.readers.mace.quantized import conv_factor
from runner.frontend.readers.mace.schema import (
    BFLOAT16,
    FIRST_EXTENDED_TYPE,
    DataFormat,
    Eltwise,
    dtype_of,
)
from runner.frontend.writers.mace.bfloat16 import data_inputs
from runner.frontend.writers.mace.outputs import VIEWS
from runner.frontend.writers.mace.support import WrittenNet, WrittenOp, breaking, reduce_kind

# fmt: off
_INTEGER_OPS = {
    "int32": {
        "Cast", "Concat", "Eltwise", "ExpandDims", "Identity", "Reduce", "Reshape", "Stack",
        "StridedSlice",
    },
    "uint8": {
        "Activation", "BiasAdd", "Concat", "Conv2D", "DepthwiseConv2d", "Dequantize", "Eltwise",
        "FullyConnected", "Gather", "MatMul", "Pad", "Pooling", "Quantize", "Reduce",
        "ResizeBilinear", "Softmax", "Squeeze", "Transpose",
    },
}
_IMAGE_OPS = {
    "BatchNorm", "Conv2D", "Deconv2D", "DepthwiseConv2d", "FullyConnected", "Pooling",
    "ResizeBilinear", "ResizeNearestNeighbor",
}
# fmt: on
_OPS_WITHOUT_LAYOUT = {"ArgMax", "ExpandDims", "Gather", "MatMul", "Stack", "Transpose"}
_UINT8_ACTIVATIONS = {"RELU", "RELUX", "SIGMOID"}


def obstacles(net: WrittenNet) -> dict[str, str]:
    """The layers and inputs that it cannot take, each with a reason."""
    rules = _types, _uint8_ops, _uint8_scales, _constants, _layouts, _windows, _eltwise, _single_ops
    found = breaking(net, rules)
    for name, info in net.inputs.items():  # it takes in even those that no op reads
        is_known = info.data_type < FIRST_EXTENDED_TYPE
        dtype = dtype_of(info.data_type).name if is_known else "float32"
        if dtype == "float32" and net.stores_bfloat16:
            found.setdefault(name, "it needs the inputs of a bfloat16 net to be typed so")
        elif dtype == "int32" and len(info.dims) == 4 and info.data_format == DataFormat.NHWC:
            found.setdefault(name, "it would have to transpose this int32 image")
        elif dtype not in ("float32", "float16", "bfloat16", "int32") and not net.readers[name]:
            found.setdefault(name, f"it has no inputs or outputs of {dtype}")
    return found


def _types(op: WrittenOp) -> Iterator[str]:
    is_known = is_float(op.dtype) or op.type in _INTEGER_OPS.get(op.dtype.name, ())
    if not is_known or (op.type == "Cast" and op.dtype.name == BFLOAT16):
        yield f"it has no {op.type} of {op.dtype}"
    for dtype in op.port_types - {"float32", "int32"}:
        yield f"it has no inputs or outputs of {dtype}"


def _uint8_ops(op: WrittenOp) -> Iterator[str]:
    if op.dtype.name != "uint8":
        return
    arguments, sizes = op.arguments, [x.size for x in op.inputs]
    if op.type == "MatMul" and len(op.inputs) > 2:
        yield "it ignores the bias of a uint8 MatMul"
    if op.type in ("Conv2D", "Pooling") and max(arguments.get("dilations", (1, 1))) > 1:
        yield f"its {op.type} of uint8 cannot dilate"
    is_sum = arguments.get("type") in (Eltwise.SUM, Eltwise.SUBTRACT)
    if op.type == "Eltwise" and not (is_sum and sizes == [op.output.size] * 2):
        yield "in uint8 it only adds or subtracts two tensors of one size"
    if op.type == "Activation" and arguments.get("activation") not in _UINT8_ACTIVATIONS:
        yield f"it has no {arguments.get('activation')} of uint8"
    if reduce_kind(op) == "product":
        yield "it has no product of uint8"
    if op.type == "Softmax" and (arguments.get("use_log") or op.output.rank not in (2, 4)):
        yield "its Softmax of uint8 needs rank 2 or 4, and takes no logarithm"


def _uint8_scales(op: WrittenOp) -> Iterator[str]:
    x, y = op.inputs[0].quantization, op.output.quantization
    if not (x and y and op.dtype.name == op.output.dtype.name == "uint8"):
        return
    declared = [Quantization.per_tensor(q.scale, q.zero_point) for q in op.proto.quantize_info]
    if op.type in ("Squeeze", "ResizeBilinear") and declared != [x]:
        yield f"its {op.type} of uint8 must declare its input's scale"
    if op.type == "Concat" and not declared:
        yield "its Concat of uint8 needs a declared scale"
    has_weights = op.type in ("Conv2D", "DepthwiseConv2d", "FullyConnected", "MatMul")
    weights = op.inputs[1].quantization if has_weights else None
    if weights and not 0 < conv_factor(x.scale, weights.scale, y.scale) < 1:
        yield "it needs input scale x weight scale / output scale to be between 0 and 1"


def _constants(op: WrittenOp) -> Iterator[str]:
    if op.net.is_quantized:
        return
    if any(x.quantization and x.is_constant for x in op.inputs):
        yield "it overruns its memory while it decodes compressed weights"
    stored = (x for index, x in enumerate(op.inputs) if op.is_stored(index) and x.is_float)
    if any((x.dtype.name == BFLOAT16) != (op.dtype.name == BFLOAT16) for x in stored):
        yield "it does not convert weights to or from bfloat16"
    for index in filter(op.is_stored, data_inputs(op.type, len(op.inputs))):
        for dtype in {op.dtype.name, op.inputs[index].dtype.name} - {"float32", "float16"}:
            yield f"its {op.type} of {dtype} takes no constant here"


def _layouts(op: WrittenOp) -> Iterator[str]:
    """Its float kernels for images take NCHW, whatever the op says."""
    is_prelu = op.arguments.get("activation") == "PRELU"
    needs_image, layout = is_prelu or op.type in _IMAGE_OPS, op.arguments.get("data_format")
    is_nchw = layout == DataFormat.NCHW or (layout == DataFormat.AUTO and not op.net.is_quantized)
    expects_nchw = is_float(op.dtype) and (needs_image or op.arguments.get("has_data_format"))
    if op.inputs[0].rank != 4:
        if needs_image:
            yield f"its {'PReLU' if is_prelu else op.type} needs rank 4"
    elif expects_nchw and not is_nchw:
        yield "it would take this NHWC image for NCHW"
    elif is_nchw and layout == DataFormat.AUTO and op.type in _OPS_WITHOUT_LAYOUT:
        yield f"its {op.type} would apply these NHWC axes to NCHW"
    if op.type in ("Conv2D", "DepthwiseConv2d", "Deconv2D") and not op.is_stored(1):
        maker = op.net.makers.get(op.proto.input[1])
        if maker is None or maker.arguments.get("data_format"):
            yield "it would transpose the computed weights"


def _windows(op: WrittenOp) -> Iterator[str]:
    paddings = op.arguments.get("padding_values", ())
    dilations = op.arguments.get("dilations", (1, 1))
    if op.type == "Conv2D" and any(paddings) and op.inputs[1].shape[2:] == (1, 1):
        yield "its NEON kernel aborts on a padded 1x1 convolution"
    if op.type != "Pooling":
        return
    window, image = op.arguments["kernels"], op.inputs[0].shape[1:3]
    if op.output.shape[1:3] == (1, 1) and window == image and max(*paddings, *dilations) > 1:
        yield "it takes a padded window of the image's size for the whole image"
    for size, dilation, extent, padding in zip(
        window, dilations, image, paddings or (0, 0), strict=False
    ):
        if (size > 1 and dilation > extent) or padding > 2 * (size - 1) * dilation:
            yield "it has no value for a window that holds only padding"


def _eltwise(op: WrittenOp) -> Iterator[str]:
    if op.type != "Eltwise":
        return
    ranks = {x.rank for x in op.inputs}
    if op.arguments.get("has_data_format") and 4 in ranks and ranks & {2, 3}:
        yield "it cannot broadcast rank 2 or 3 against an image"


def _single_ops(op: WrittenOp) -> Iterator[str]:
    x = op.inputs[0]
    if op.type == "Gather":
        indices = op.inputs[1]
        if indices.dtype.name != "int32":
            yield f"it reads {indices.dtype} indices as int32"
        if not indices.is_constant or indices.values.min() < 0:
            yield "it does not count negative indices from the end"
    if op.type == "ArgMax" and x.rank > 1 and _axis_of_arg_max(op) % x.rank == 0:
        yield "its ArgMax is wrong along the first axis"
    if op.type in VIEWS and op.proto.output[0] in op.net.outputs and op is not op.net.ops[-1]:
        yield f"it does not keep an output made by {op.type}"


def _axis_of_arg_max(op: WrittenOp) -> int:
    _, *given = op.inputs
    return given[0].values.item() if given and given[0].is_constant else op.arguments.get("axis", 0)
