"""Random convolutions, and their sums from ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from runner.frontend.graph.ops.windows import Conv, Sweep

EXTENTS = (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 32, 33, 64, 80)


def random_layer(random):
    """(op, input shape, weight shape)"""

    def sweep():
        size = int(random.choice((1, 1, 2, 3, 3, 3, 5)))
        before, after = map(int, random.integers(0, size, 2))
        return Sweep(
            size, int(random.choice((1, 1, 2, 3))), int(random.choice((1, 1, 2))), before, after
        )

    kind = random.choice(("pointwise", "depthwise", "depthwise", "full", "full", "grouped"))
    rows, columns = (Sweep(), Sweep()) if kind == "pointwise" else (sweep(), sweep())
    depth, filters = map(int, random.choice(EXTENTS, 2))
    groups = 1
    if kind == "depthwise":
        groups, depth = filters, 1
    elif kind == "grouped":
        groups, filters = 3, 3 * filters
    size = [s.reach + int(random.integers(0, 14)) for s in (rows, columns)]
    x_shape = (int(random.choice((1, 1, 2))), *size, depth * groups)
    return Conv(rows, columns, groups), x_shape, (filters, rows.size, columns.size, depth)


def reference_sums(op, x, weights):
    """float32 is exact for the integer sums here, which stay under 2^24."""
    sweeps = (op.rows, op.columns)
    node = onnx.helper.make_node(
        "Conv",
        ["x", "w"],
        ["y"],
        group=op.groups,
        strides=[s.stride for s in sweeps],
        dilations=[s.dilation for s in sweeps],
        pads=[s.before for s in sweeps] + [s.after for s in sweeps],
    )
    x_, w_, y_ = (onnx.helper.make_tensor_value_info(name, 1, None) for name in "xwy")
    graph = onnx.helper.make_graph([node], "conv", [x_, w_], [y_])
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 13)]
    )
    feeds = {
        k: v.astype(np.float32).transpose(0, 3, 1, 2).copy()
        for k, v in zip("xw", (x, weights), strict=True)
    }
    return (
        onnxruntime.InferenceSession(model.SerializeToString())
        .run(None, feeds)[0]
        .transpose(0, 2, 3, 1)
    )
