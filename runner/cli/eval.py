"""`runner eval MODEL INPUTS [--labels FILE | --targets FILE]`"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from runner.cli import flags
from runner.cli.report import Report
from runner.commands.accuracy import evaluate
from runner.commands.accuracy.regression import Errors, Regression
from runner.commands.accuracy.scoring import Evaluation
from runner.display.tables import Cell, Column, console, show, table
from runner.frontend.graph.tensor import Array

_ROOM_FOR_NAME_AND_RECALL = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser)
    add = parser.add_argument
    add("--labels", type=Path, help="class numbers or one-hot rows; default: the subfolders")
    add("--targets", type=Path, help="the values that a regression should give")
    add("--top-k", metavar="K", type=flags.positive, default=5, help="default: 5")
    add("--scores", metavar="NAME", help="the output to judge, if there are several")
    add("--emulate", action="store_true", help="run the firmware of --target in the emulator")
    add("--cluster", metavar="ADDRESS", help="spread the work over this Dask scheduler's workers")
    flags.add_class_names(parser)
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    model = flags.open_model(args)
    result = evaluate(
        model,
        args.inputs,
        args.labels,
        targets=args.targets,
        class_names=args.class_names,
        top_k=args.top_k,
        scores=args.scores,
        emulate=args.emulate,
        cluster=args.cluster,
    )
    data = vars(result) | {"arithmetic": model.arithmetic}
    if isinstance(result, Regression):
        return Report(data, lambda: _show_errors(result, model.arithmetic))
    return Report(data, lambda: _show(result, model.arithmetic))


def _show_errors(result: Regression, arithmetic: str) -> None:
    def figures(errors: Errors) -> list[str]:
        sizes = (errors.mean_absolute_error, errors.root_mean_square_error, errors.max_error)
        r_squared = "" if math.isnan(errors.r_squared) else f"{errors.r_squared:.4f}"
        return [*(f"{size:.5g}" for size in sizes), r_squared]

    titles = ("value", "mean absolute error", "RMS error", "largest error", "R squared")
    listed = result.by_value if result.values > 1 else ()
    rows = [(str(number), *figures(errors)) for number, errors in enumerate(listed)]
    columns = [Column(title, numeric=True) for title in titles]
    show(table(columns, [*rows, ("all", *figures(result))]), "")
    print(f"{result.samples:,} samples of {result.values:,} value(s), {arithmetic} arithmetic")


def _show(result: Evaluation, arithmetic: str) -> None:
    confusion, names = result.confusion, result.class_names
    if confusion is not None and _fits(confusion):
        show(_confusion_table(confusion, names), "")
    elif result.mistakes:
        show(_mistakes_table(result, names), "")
    text = f"Accuracy {result.accuracy:.2%} on {result.samples:,} samples"
    if 1 < result.top_k < result.classes:
        text += f", top-{result.top_k} {result.top_k_accuracy:.2%}"
    print(f"{text}, {arithmetic} arithmetic")


def _fits(confusion: Array) -> bool:
    widths = (len(str(max(number, column.max()))) + 2 for number, column in enumerate(confusion.T))
    return sum(widths) + _ROOM_FOR_NAME_AND_RECALL <= console().width


def _named(number: int, names: Sequence[str]) -> str:
    return f"{number} {names[number]}" if names else str(number)


def _confusion_table(confusion: Array, names: Sequence[str]) -> Table:
    def cell(samples: int, is_right: bool) -> Text:
        return Text(str(samples), "green" if is_right else "red") if samples else Text(".", "dim")

    rows: list[list[Cell]] = [
        [
            _named(label, names),
            *(cell(samples, label == predicted) for predicted, samples in enumerate(row)),
            f"{row[label] / sum(row):.1%}" if sum(row) else "",
        ]
        for label, row in enumerate(confusion.tolist())
    ]
    figures = (Column(str(title), numeric=True) for title in (*range(len(rows)), "recall"))
    return table([Column("label \\ predicted", elastic=True, keeps_start=True), *figures], rows)


def _mistakes_table(result: Evaluation, names: Sequence[str]) -> Table:
    columns = [Column(title, elastic=True, keeps_start=True) for title in ("label", "mistaken for")]
    rows = [
        (_named(label, names), _named(predicted, names), f"{samples:,}")
        for label, predicted, samples in result.mistakes
    ]
    return table([*columns, Column("samples", numeric=True)], rows)
