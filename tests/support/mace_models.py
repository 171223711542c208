"""MACE files, written field by field as MACE's converter writes them."""

import numpy as np

import runner
from runner.proto import mace_pb2

NHWC, NCHW, AUTO = 1, 2, 1000
OIHW, OHWI = 101, 103
TYPES = {"float32": 1, "uint8": 2, "float16": 3, "int32": 4, "bfloat16": 6, "int8": 8}


def arguments(values):
    def field(value):
        if isinstance(value, list):
            return {"floats" if value and isinstance(value[0], float) else "ints": value}
        if isinstance(value, str):
            return {"s": value.encode()}
        return {"f" if isinstance(value, float) else "i": value}

    return [mace_pb2.Argument(name=name, **field(value)) for name, value in values.items()]


def op(kind, inputs="x", outputs="y", scale=None, output_type=None, **values):
    """Names are separated by spaces. `scale` is the output's (scale, zero point)."""
    values.setdefault("data_format", AUTO)
    if values["data_format"] == AUTO:
        values.setdefault("has_data_format", 1)
    return mace_pb2.OperatorDef(
        name=outputs,
        type=kind,
        input=inputs.split(),
        output=outputs.split(),
        arg=arguments(values),
        output_type=[output_type] if output_type else [],
        quantize_info=[{"scale": scale[0], "zero_point": scale[1]}] if scale else [],
    )


def make_net(ops, inputs, outputs, constants=None, **values):
    """The net and its weights. Inputs and outputs are arrays by name, and so are constants,
    unless they are quantized: then they are (array, scale, zero point)."""
    net = mace_pb2.NetDef(op=ops, arg=arguments({"filter_format": OIHW, **values}))
    for infos, arrays in ((net.input_info, inputs), (net.output_info, outputs)):
        for name, array in arrays.items():
            infos.add(name=name, dims=array.shape, data_type=TYPES[array.dtype.name])
    blob = b""
    for name, given in (constants or {}).items():
        array, *scale = given if isinstance(given, tuple) else (given,)
        tensor = net.tensors.add(name=name, dims=array.shape, data_type=TYPES[array.dtype.name])
        tensor.offset, tensor.data_size = len(blob), array.size
        if scale:
            tensor.quantized, (tensor.scale, tensor.zero_point) = True, scale
        blob += array.tobytes()
    return net, blob


def save(folder, message, blob=b""):
    path = folder / "model.pb"
    path.write_bytes(message.SerializeToString())
    path.with_suffix(".data").write_bytes(blob)
    return path


def assert_gives(folder, ops, inputs, expected, constants=None, atol=1e-5, **values):
    """Runs the net, whose only output is y unless `expected` has them by name."""
    expected = expected if isinstance(expected, dict) else {"y": expected}
    path = save(folder, *make_net(ops, inputs, expected, constants, **values))
    results = runner.load(path).run(inputs)
    for name, array in expected.items():
        np.testing.assert_allclose(results[name], array, rtol=0, atol=atol, strict=True)


def ints(*values):
    return np.array(values, np.int32)
