"""The command line.

A command is a module of this package with `add_arguments(parser)` and `execute(args) -> Report`,
and a line in COMMANDS. Only the one that was asked for is imported, so that a run starts quickly.
"""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from runner.cli.progress import progress_shown
from runner.cli.report import DONE, NO, REFUSED, complain, print_json
from runner.frontend.errors import BudgetError, OptionError, RunnerError

COMMANDS = {
    "run": "Run a model on inputs. This is the default, so the word may be left out.",
    "inspect": "Show a model's inputs, outputs, ops and the rewrites that apply to it.",
    "plan": "Show where every tensor lies in RAM, and whether the model fits.",
    "emulate": "Run a model's firmware on an emulated microcontroller.",
    "export": "Write a model as an object file and header for a microcontroller.",
    "compare": "Compare two models, or a model and a tensor dump, layer by layer.",
    "eval": "Measure a classifier's accuracy on a data set.",
    "convert": "Write a model in MACE's format, optionally at a lower precision.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Runner makes no use of NumPy's threads, which would spin at first and disturb its timings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # its encoding may lack a name's letters
    try:
        return _dispatch(words)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    except (RunnerError, OSError, MemoryError) as error:
        message = str(error) or "there is not enough memory"
        complain(message)
        if "--json" in words:
            print_json({"error": message})
        return NO if isinstance(error, BudgetError) else REFUSED
    except KeyboardInterrupt:
        print("runner: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def _dispatch(words: list[str]) -> int:
    name, parser = _parser_for(words[0] if words else "")
    command = import_module(f"runner.cli.{name}")
    command.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object, and no tables")
    args = parser.parse_intermixed_args(words[1:] if words[:1] == [name] else words)
    with progress_shown():
        report = command.execute(args)
    if args.json:
        print_json(report.data)
    else:
        report.show()
    sys.stdout.flush()
    return report.status


def _parser_for(word: str) -> tuple[str, argparse.ArgumentParser]:
    if word in COMMANDS:
        return word, _Parser(f"runner {word}", description=COMMANDS[word], allow_abbrev=False)
    listing = "".join(f"\n  {name:9}{summary}" for name, summary in COMMANDS.items())
    return "run", _Parser(
        "runner",
        description="Run a MACE, TFLite, ONNX or Paddle model.",
        epilog=f"commands (`runner COMMAND --help` tells more):{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
