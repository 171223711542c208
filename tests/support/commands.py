"""Runs the command line in this process, and names the example's files."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import onnx

from runner.cli import main
from tests.support.onnx_models import make_model

ROOT = Path(__file__).resolve().parents[2]
MODEL, INPUT, SAMPLES, LABELS, CALIBRATION = (
    ROOT / "examples" / name
    for name in ("model.pb", "input.npy", "samples.npy", "labels.npy", "calibration.npy")
)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(word) for word in words])
    return Outcome(status, out.getvalue(), err.getvalue())


def text_of(*words, status=0):
    outcome = command(*words)
    assert outcome.status == status, outcome.err
    return outcome.out


def json_of(*words, status=0):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text_of(*words, "--json", status=status), parse_constant=refuse)


def refusal(*words):
    """The message of a command that must exit with 2. Progress may come before it."""
    outcome = command(*words)
    assert (outcome.status, outcome.out) == (2, ""), outcome
    message = outcome.err.splitlines()[-1]
    assert message.startswith("runner: ")
    return message


def onnx_file(path, *arguments, **keywords):
    onnx.save(make_model(*arguments, **keywords), path)
    return path
