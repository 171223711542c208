"""Which files TFLite Micro can run, and so whose arithmetic is the default."""

from runner.frontend.readers.tflite.model_file import Operator

_LITERT_ONLY = {
    "Convolution2DTransposeBias",
    "GELU",
    "LOCAL_RESPONSE_NORMALIZATION",
    "ONE_HOT",
    "POW",
    "RANGE",
    "RANK",
    "REDUCE_ANY",
    "REDUCE_PROD",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
    "SCATTER_ND",
    "SELECT",
    "SIGN",
    "TILE",
    "TOPK_V2",
}
_TAKE_UINT8 = {"QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "CAST"}
_HAVE_WEIGHTS = {
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "SVDF",
    "TRANSPOSE_CONV",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
}


def obstacle(operator: Operator) -> str | None:
    """What keeps TFLite Micro from running an op, if anything does."""
    name, inputs = operator.name, [x for x in operator.inputs if x]
    dtypes = {x.dtype.name for x in inputs}
    if name in _LITERT_ONLY:
        return name
    if "float16" in dtypes or ("uint8" in dtypes and name not in _TAKE_UINT8):
        return f"{name} on {'uint8' if 'uint8' in dtypes else 'float16'}"
    if name in _HAVE_WEIGHTS and {"float32", "int8"} <= dtypes:
        return f"{name} on float32 with int8 weights"
    if name == "FILL" and inputs and not inputs[0].is_constant:
        return "FILL of a computed shape"
    return None
