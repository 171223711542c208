"""The command line.

A command is a module of this package with `add_arguments(parser)` and `execute(args) -> Report`,
and a line in COMMANDS. Only the one that was asked for is imported, so that a run starts quickly.
"""

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from runner import __version__, system
from runner.cli.progress import progress_shown
from runner.cli.report import INTERNAL_ERROR, NO, REFUSED, complain, print_json
from runner.display.text import OR_LOOKALIKE, printable
from runner.frontend.errors import BudgetError, FirmwareError, OptionError, RunnerError, suggestion
from runner.inputs.notes import collected_notes

COMMANDS = {
    "run": "Run a model on inputs. This is the default, so the word may be left out.",
    "inspect": "Show a model's inputs, outputs, ops and the rewrites that apply to it.",
    "plan": "Show where every tensor lies in RAM, and whether the model fits.",
    "emulate": "Run a model's firmware on an emulated microcontroller.",
    "export": "Write a model as an object file and header for a microcontroller.",
    "compare": "Compare two models, or a model and a tensor dump, layer by layer.",
    "eval": "Measure a classifier's accuracy, or a regression's errors, on a data set.",
    "convert": "Write a model as a .tflite or a MACE file, and quantize it if asked.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Runner makes no use of NumPy's threads, which would spin at first and disturb its timings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=OR_LOOKALIKE)
    try:
        return _dispatch(words)
    except KeyboardInterrupt:
        message, status = "interrupted", 128 + signal.SIGINT
    except Exception as error:
        message, status = _explained(error)
    complain(message)
    if "--json" in words:
        with _printing():
            print_json({"error": message})
    return status


def _explained(error: Exception) -> tuple[str, int]:
    """The message and the exit status."""
    if isinstance(error, BudgetError):
        return str(error), NO
    if isinstance(error, FirmwareError):
        return f"internal error: {error}", INTERNAL_ERROR
    if isinstance(error, MemoryError):
        return str(error) or "there is not enough memory", REFUSED
    if isinstance(error, RunnerError | OSError):
        return str(error), REFUSED
    import traceback

    lines = "".join(traceback.format_exception(error)).splitlines()
    print(*map(printable, lines), sep="\n", file=sys.stderr)
    return f"internal error: {type(error).__name__}: {error}", INTERNAL_ERROR


@contextmanager
def _printing() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would flush again
        if not system.is_closed_pipe(error):  # a reader such as `head` has seen enough
            raise


def _dispatch(words: list[str]) -> int:
    name, parser = _parser_for(words[0] if words else "")
    command = import_module(f"runner.cli.{name}")
    command.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object, and no tables")
    args = _parsed(parser, words[1:] if words[:1] == [name] else words)
    with progress_shown(), collected_notes() as notes:
        report = command.execute(args)
    with _printing():
        if args.json:
            print_json(report.data, {"input_notes": notes})
        else:
            for note in notes:
                print(printable(note))
            report.show()
    return report.status


def _parsed(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    if "--pixels" in words[:-1]:  # argparse would take its value -1:1 for a flag
        at = words.index("--pixels")
        words = [*words[:at], f"--pixels={words[at + 1]}", *words[at + 2 :]]
    args, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        known = re.findall(r"--[\w-]+", parser.format_usage())
        parser.error(f"{unknown[0]} is not known{suggestion(unknown[0].partition('=')[0], known)}")
    return args


def _parser_for(word: str) -> tuple[str, argparse.ArgumentParser]:
    if word in COMMANDS:
        return word, _Parser(f"runner {word}", description=COMMANDS[word], allow_abbrev=False)
    if re.fullmatch("[A-Za-z]+", word) and not Path(word).exists():
        hint = suggestion(word.lower(), COMMANDS) or f"; the commands are {', '.join(COMMANDS)}"
        raise OptionError(f"{word!r} is neither a command nor a file{hint}")
    listing = "".join(f"\n  {name:9}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        "runner",
        description="Run a MACE, TFLite, ONNX or Paddle model.",
        epilog=f"commands (`runner COMMAND --help` tells more):{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"runner {__version__}")
    return "run", parser
