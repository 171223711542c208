"""Reads Paddle models: ProgramDesc (`.pdmodel`, `__model__`, Paddle-Lite's `model`) and JSON."""

from collections import Counter
from functools import partial
from pathlib import Path

from runner.frontend import limits
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.readers.paddle import json_program, program_desc
from runner.frontend.readers.paddle.ops import OPS
from runner.frontend.readers.paddle.parameters import read_parameters
from runner.frontend.readers.paddle.translation import input_ports, translate
from runner.frontend.source import Source

SUPPORTED_OPS = tuple(sorted(OPS))


def read(path: Path, arithmetic: str | None = None) -> Source:
    content = path.read_bytes()
    program = (program_desc if program_desc.matches(content) else json_program).parse(content)
    require(len(program.operations) <= limits.MAX_OPS, f"the model has over {limits.MAX_OPS:,} ops")
    counts = Counter(operation.type for operation in program.operations)
    if unsupported := counts.keys() - OPS.keys():
        raise UnsupportedError.listing(unsupported)
    require(program.fetches, "the program has no outputs: save it with save_inference_model")
    parameters, files = read_parameters(path, program.parameters)
    return Source(
        format="paddle",
        arithmetic="paddle",
        files=(path, *files),
        inputs=input_ports(program),
        outputs=tuple(port for port, _ in program.fetches),
        translate=partial(translate, program, parameters),
        op_counts=counts,
    )
