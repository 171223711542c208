"""`runner MODEL INPUT...`"""

import argparse

from runner.array_files import read_feeds
from runner.cli import flags
from runner.cli.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser)
    flags.add_output(parser)
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    model = flags.open_model(args)
    outputs = model.run(read_feeds(model.inputs, args.inputs))
    return Report({"outputs": outputs}, lambda: print(outputs))
