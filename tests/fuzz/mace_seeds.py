"""One-op MACE nets, for the ops that neither the example nor a converted file has."""

import numpy as np

from tests.support.mace_models import ints, make_net, op
from tests.support.onnx_models import normal

_CONSTANTS = {
    "filters": normal(4, 4, 2, 2),
    "depthwise": normal(1, 4, 2, 2),
    "dense": normal(3, 4, 4, 6),
    "channels": normal(4),
    "shape": ints(1, 8, 12, 4),
    "zeros": ints(0, 0, 0, 0),
    "ones": ints(1, 1, 1, 1),
    "pair": ints(2, 3),
}
_OPS = [
    op("Conv2D", "x filters channels", strides=[1, 2], padding_values=[1, 2], dilations=[1, 1]),
    op("DepthwiseConv2d", "x depthwise channels", strides=[1, 1], padding=1, dilations=[2, 1]),
    op("Deconv2D", "x filters shape channels", strides=[2, 2], padding=1, framework_type=0),
    op("Deconv2D", "x filters channels", strides=[2, 2], padding_values=[1, 1], framework_type=2),
    op("FullyConnected", "x dense"),
    op("Pooling", pooling_type=1, kernels=[2, 3], strides=[2, 2], padding_values=[1, 1]),
    op("ResizeBilinear", size=[5, 7], align_corners=1),
    op("ResizeNearestNeighbor", height_scale=2.0, width_scale=1.5),
    op("BatchNorm", "x channels channels"),
    op("Eltwise", "x channels", type=2),
    op("Reduce", reduce_type=0, axis=[1, 2], keepdims=1),
    op("ArgMax", axis=3, keepdims=1, output_type=4),
    op("Pad", paddings=[0, 0, 1, 2, 2, 1, 0, 0], pad_type=1),
    op("StridedSlice", "x zeros shape ones", begin_mask=1, shrink_axis_mask=2),
    op("Gather", "x pair", axis=1),
    op("Concat", "x x", axis=3),
    op("Split", outputs="y z", axis=3),
    op("Transpose", dims=[0, 2, 1, 3]),
    op("SpaceToDepth", block_size=2),
    op("DepthToSpace", block_size=2),
    op("SpaceToBatchND", block_shape=[2, 2], paddings=[1, 1, 0, 0]),
    op("ChannelShuffle", group=2),
    op("MatMul", "x x", transpose_b=1),
]


def small_nets():
    """(name, net, the arrays of its weights file, feeds)"""
    feeds = {"x": normal(1, 4, 6, 4)}
    for number, operator in enumerate(_OPS):
        constants = {name: x for name, x in _CONSTANTS.items() if name in operator.input}
        net, _ = make_net([operator], feeds, {"y": np.float32(0)}, constants)
        yield f"{operator.type}{number}", net, list(constants.values()), feeds
