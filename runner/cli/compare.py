"""`runner compare MODEL OTHER INPUT...`"""

import argparse
from pathlib import Path

from rich.text import Text

from runner.cli import flags
from runner.cli.report import DONE, NO, Report
from runner.commands.comparison import Comparison, compare
from runner.commands.comparison.difference import FLOAT_TOLERANCE
from runner.commands.comparison.twins import LEAST_SNR_DB
from runner.display.profile import profile_table
from runner.display.tables import Column, show, table
from runner.display.text import duration, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument(
        "other",
        metavar="OTHER",
        type=Path,
        help="a model, which runs without the options below; a .npz dump of MODEL's tensors; "
        "or a board's log, which needs the options of `export` and no INPUT",
    )
    flags.add_inputs(parser, required=False)
    parser.add_argument(
        "--tolerance",
        metavar="FRACTION",
        type=float,
        help="of a tensor's largest magnitude; default: 0 for integers on one scale, "
        f"else {FLOAT_TOLERANCE}; a quantized twin must keep {LEAST_SNR_DB} dB",
    )
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    model = flags.open_model(args)
    result = compare(model, args.other, args.inputs or None, tolerance=args.tolerance)
    has_stopped = result.board is not None and result.board.stopped_in is not None
    is_same = result.first_divergent is None and not has_stopped
    return Report(result, lambda: _show(result), DONE if is_same else NO)


def _show(result: Comparison) -> None:
    board = result.board
    if board and board.profile:
        show(
            profile_table(board.profile, is_device=True),
            f"{duration(board.profile.seconds)} on the board",
            "",
        )
        if not (result.layers or result.unpaired):
            return
    _show_tensors(result)
    if board and board.lost_bytes:
        print(
            f"{board.lost_bytes:,} bytes were in damaged or missing lines, and were not compared."
        )
    if board and board.stopped_in is not None:
        print(f"The log breaks off in {printable(board.stopped_in)}")


def _show_tensors(result: Comparison) -> None:
    loss = result.largest_loss
    figures = (Column(title, numeric=True) for title in ("largest error", "relative", "SNR dB"))
    rows = [
        (
            layer.name,
            "x".join(map(str, layer.shape)),
            f"{layer.max_error:.3g}",
            f"{layer.relative_error:.2g}",
            f"{layer.snr_db:.1f}" if layer.max_error else "equal",
            Text("loses most", "red" if layer.diverges else "yellow")
            if loss and loss.after == layer.name
            else Text("diverges" if layer.diverges else "", "red"),
        )
        for layer in result.layers
    ]
    show(table([Column("tensor", elastic=True), Column("shape"), *figures, Column("")], rows), "")
    left_out = len(result.unpaired)
    unpaired = f", and left out {left_out:,} with no counterpart" if left_out else ""
    print(f"Compared {len(result.layers):,} tensors on {result.samples:,} sample(s){unpaired}.")
    if loss:
        step = f"from {loss.before} to {loss.after}"
        print(printable(f"The SNR falls furthest {step}, by {loss.fall_db:.1f} dB."))
    if result.first_divergent is None:
        print("None diverges.")
    else:
        print(f"The first to diverge is {printable(result.first_divergent)}")
