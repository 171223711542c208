"""`runner export MODEL [INPUT...] --target T -o DIR`"""

import argparse
from pathlib import Path

from runner.cli import flags
from runner.cli.report import Report
from runner.commands.firmware import checked_name, export, exported_paths
from runner.display.text import firmware_sizes, printable
from runner.kernels.targets import find_target
from runner.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser, required=False)
    add = parser.add_argument
    add("-o", dest="output", metavar="DIR", type=Path, required=True, help="the folder to write to")
    add("--name", default="model", help="of the files, functions and macros; default: model")
    add("--tflite", action="store_true", help="write the .tflite with a plan for TFLite Micro")
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    if args.tflite:
        path = args.output / f"{checked_name(args.name)}.tflite"
        return _export_tflite(flags.open_model(args, [path], makes_folders=True), path)
    paths = exported_paths(args.output, args.name, find_target(args.target or "host"))
    model = flags.open_model(args, paths, makes_folders=True)
    feeds = flags.given_feeds(model, args.inputs)
    result = export(model, args.output, feeds, target=args.target, name=args.name)
    names = [path.name for path in result.files]
    lines = [
        f"Wrote {', '.join(names)} in {printable(args.output)} for {result.target}",
        firmware_sizes(result.bank_bytes, result.stack_bytes, result.flash_bytes),
    ]
    if "CMakeLists.txt" not in names:
        lines.append(f"The CMakeLists.txt there is your own, and was kept: add {names[0]} to it")
    return Report(result, lambda: print(*lines, sep="\n"))


def _export_tflite(model: Model, path: Path) -> Report:
    from runner.commands.offline_plan import export_tflite  # it loads the reader

    plan = export_tflite(model, path)
    text = f"Wrote {printable(path)}, whose activations take {plan.arena_bytes:,} bytes"
    return Report(plan, lambda: print(text))
