"""`runner inspect MODEL`"""

import argparse

from rich.table import Table

from runner.cli import flags
from runner.cli.report import DONE, NO, Report
from runner.commands.inspection import Inspection, inspect_file
from runner.commands.npu import NPUS, NpuPlacement, placement_in_file
from runner.display.ports import ports_table
from runner.display.tables import Column, show, table
from runner.display.text import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser, required=False)
    parser.add_argument("--graph", action="store_true", help="list it before and after rewrites")
    parser.add_argument("--npu", choices=NPUS, help="show which ops of a TFLite model it would run")
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    options = flags.options(args)
    result = inspect_file(args.model, options, tuple(args.inputs) or None, args.graph)
    placement = placement_in_file(args.model, args.npu, options.signature) if args.npu else None

    def show_all() -> None:
        _show(result)
        if placement:
            _show_placement(placement)

    return Report(vars(result) | {"npu": placement}, show_all, NO if result.cannot_run else DONE)


def _show(result: Inspection) -> None:
    show(_headline(result), "", ports_table(result.inputs, result.outputs), "", _ops(result), "")
    if len(result.signatures) > 1:
        print(f"Signatures: {printable(', '.join(result.signatures))}.")
    if result.cannot_run:
        print(f"Runner cannot run it: {printable(result.cannot_run)}.")
    elif result.macs is None:
        print("The inputs decide the shapes: give sample inputs to see MACs and rewrites.")
    elif result.rewrites:
        rows = [(name, f"{times:,}") for name, times in result.rewrites.items()]
        show(table([Column("rewrite"), Column("fired", numeric=True)], rows))
    else:
        print("No rewrite fired.")
    for layer, reason in result.whole_layers.items():
        print(f"Each call computes afresh from layer {printable(repr(layer))}: {reason}.")
    for title, listing in (("Before", result.graph_before), ("After", result.graph_after)):
        if listing is not None:
            print(f"\n{title} rewrites:", *map(printable, listing.splitlines()), sep="\n  ")


def _headline(result: Inspection) -> str:
    parts = [f"{result.format} model of {result.file_bytes:,} bytes"]
    parts.append(f"{result.arithmetic} arithmetic")
    if result.macs is not None:
        parts.append(f"{count(result.macs)} MACs")
    if result.macs_after_rewrites not in (None, result.macs):
        parts[-1] += f" ({count(result.macs_after_rewrites or 0)} after rewrites)"
    if result.state_bytes:
        parts.append(f"{result.state_bytes:,} bytes of state")
    return ", ".join(parts)


def _ops(result: Inspection) -> Table:
    def cells(op: str, number: int, macs: int | None) -> tuple[str, ...]:
        return op, f"{number:,}", f"{macs:,}" if macs else ""

    return table(
        [Column("op", elastic=True), Column("count", numeric=True), Column("MACs", numeric=True)],
        [cells(op, number, result.macs_by_op.get(op)) for op, number in result.ops.items()],
        cells("total", sum(result.ops.values()), result.macs),
    )


def _show_placement(placement: NpuPlacement) -> None:
    """Rules are whole sentences, so they stand under the table, by number."""
    rules = list(dict.fromkeys(op.rule for op in placement.ops if op.rule))
    rows = [
        (op.name, op.op, f"CPU, by rule {rules.index(op.rule) + 1}" if op.rule else op.block or "")
        for op in placement.ops
    ]
    placed = sum(not op.rule for op in placement.ops)
    show(
        "",
        table([Column("layer", elastic=True), Column("op"), Column("NPU block")], rows),
        "",
        *(f"Rule {number}: {printable(rule)}" for number, rule in enumerate(rules, 1)),
        f"{placed:,} of {len(rows):,} ops run on the {placement.npu}.",
    )
