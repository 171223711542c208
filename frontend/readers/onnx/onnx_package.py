"""What few files need of the onnx package, which takes over half a second to import."""

from runner.proto.onnx_pb2 import ModelProto


def inline_functions(model: ModelProto) -> ModelProto:
    import onnx.inliner

    whole = onnx.load_model_from_string(model.SerializeToString())
    return ModelProto.FromString(onnx.inliner.inline_local_functions(whole).SerializeToString())


def infer_types(model: ModelProto) -> ModelProto:
    import onnx

    inferred = onnx.shape_inference.infer_shapes(model.SerializeToString())
    return ModelProto.FromString(inferred.SerializeToString())


def last_redefined(op_type: str, opset: int) -> int:
    """The opset that gave an op the definition that it has in this one, or 0 if it has none."""
    from onnx import defs

    return defs.get_schema(op_type, opset).since_version if defs.has(op_type, opset) else 0
