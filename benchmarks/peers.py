"""The other runtimes. Each gives its usual ways to call a model, with NumPy arrays in and the
caller's own arrays out, and is credited with the fastest of them."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Call
from runner.frontend.graph.tensor import Array

Feeds = Mapping[str, Array]


def xnnpack(path: Path, feeds: Feeds, threads: int, bfloat16: bool) -> list[Call]:
    """LiteRT's interpreter, which hands every op that it can to XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    inputs = []
    for detail, x in zip(interpreter.get_input_details(), feeds.values(), strict=True):
        if tuple(detail["shape"]) != x.shape:
            interpreter.resize_tensor_input(detail["index"], x.shape)
        inputs.append((detail["index"], x))
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    put, invoke, get = interpreter.set_tensor, interpreter.invoke, interpreter.get_tensor

    def call() -> object:
        for index, x in inputs:
            put(index, x)
        invoke()
        return [get(index) for index in outputs]

    return [call]


def onnx_runtime(path: Path, feeds: Feeds, threads: int, bfloat16: bool) -> list[Call]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [lambda: session.run(names, feeds)]


def openvino(path: Path, feeds: Feeds, threads: int, bfloat16: bool) -> list[Call]:
    # Importing its converter reports usage over the network. The runtime needs neither module.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
    from openvino import Core

    core = Core()
    model = core.read_model(str(path))
    names = [next(iter(port.get_names() & feeds.keys()), None) for port in model.inputs]
    arrays = list(feeds.values()) if None in names else [feeds[str(name)] for name in names]
    if model.is_dynamic():  # it is faster on fixed shapes
        model.reshape({number: list(x.shape) for number, x in enumerate(arrays)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that the others run on too
    }
    compiled = core.compile_model(model, "CPU", settings)
    sharing, copying = compiled.create_infer_request(), compiled.create_infer_request()
    views = [(tensor.data, x) for tensor, x in zip(copying.input_tensors, arrays, strict=True)]

    def through_its_tensors() -> object:
        for view, x in views:
            view[...] = x
        return copying.infer()

    return [lambda: sharing.infer(arrays, share_inputs=True), through_its_tensors]


class Peer(NamedTuple):
    formats: tuple[str, ...]
    calls: Callable[[Path, Feeds, int, bool], list[Call]]


PEERS = {
    "XNNPACK": Peer(("tflite",), xnnpack),
    "ONNX Runtime": Peer(("onnx",), onnx_runtime),
    "OpenVINO": Peer(("tflite", "onnx", "paddle"), openvino),
}

# Only OpenVINO can be held to an instruction set. The others always use all that the CPU has.
HELD_BY_ENVIRONMENT = "OpenVINO"
INSTRUCTION_SETS = {
    "avx2": {"RUNNER_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2_VNNI"},
    "avx2-novnni": {"RUNNER_ISA": "avx2-novnni", "ONEDNN_MAX_CPU_ISA": "AVX2"},
}
