"""`runner emulate MODEL INPUT... --target T`"""

import argparse

from rich.table import Table

from runner.cli import flags
from runner.cli.outputs import OutputReport, print_outputs
from runner.cli.report import DONE, NO, Report
from runner.commands.firmware import EmulatedLayer, Emulation, emulate
from runner.display.tables import Column, show, table
from runner.display.text import firmware_sizes, printable
from runner.inputs.array_files import check_destination, write_arrays
from runner.kernels.targets import MICROCONTROLLERS
from runner.kernels.targets.devices import Device
from runner.kernels.targets.parts import PARTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser)
    flags.add_output(parser)
    parser.add_argument(
        "--clock", metavar="MHZ", type=_megahertz, help="for the estimated time; default: by target"
    )
    flags.add_class_names(parser)
    flags.add_options(parser, needs_target=True)


def _megahertz(text: str) -> float:
    try:
        number = float(text.lower().removesuffix("hz").removesuffix("m"))
    except ValueError:
        number = 0
    if not 0 < number <= 10_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a clock in MHz, such as 120")
    return number


def execute(args: argparse.Namespace) -> Report:
    model = flags.open_model(args, [args.output])
    feeds, _, files = model.read(args.inputs)
    report = OutputReport(model, feeds, files, args.class_names)
    if args.output:
        check_destination(args.output, len(model.outputs))
    result = emulate(model, feeds, megahertz=args.clock)
    summaries = report.summarize(result.outputs)
    if args.output:
        write_arrays(args.output, result.outputs)

    def show_all() -> None:
        show(_layers_table(result), "")
        print_outputs(summaries)
        print(*_summary(result, model.arithmetic), sep="\n")

    data = vars(result) | {"outputs": summaries, "arithmetic": model.arithmetic}
    return Report(data, show_all, NO if result.differing_outputs else DONE)


def _layers_table(result: Emulation) -> Table:
    def figures(cost: Emulation | EmulatedLayer, macs: int) -> tuple[str, ...]:
        cycles = cost.estimated_cycles
        return (
            f"{cost.instructions:,}",
            f"{cycles:,}",
            f"{cycles / (result.estimated_cycles or 1):.0%}",
            f"{cycles / macs:.2f}" if macs else "",
            f"{cost.waiting_cycles / (cycles or 1):.0%}",
            f"{cost.flash_bytes:,}",
        )

    titles = ("instructions", "est. cycles", "share", "/ MAC", "waiting", "flash")
    columns = [
        Column("layer", elastic=True),
        Column("op", elastic=True, keeps_start=True),
        *(Column(title, numeric=True) for title in titles),
        Column("live RAM", numeric=True, optional=True),
    ]
    rows = [
        (layer.label, layer.ops, *figures(layer, layer.macs), f"{layer.live_bytes:,}")
        for layer in result.layers
        if layer.instructions
    ]
    totals = figures(result, sum(layer.macs for layer in result.layers))
    return table(columns, rows, ("total", "", *totals, ""))


def _summary(result: Emulation, arithmetic: str) -> list[str]:
    verdict = f"The outputs match the host's, in {arithmetic} arithmetic"
    if result.differing_outputs:
        verdict = f"These DIFFER from the host's: {printable(', '.join(result.differing_outputs))}"
    sizes = firmware_sizes(result.bank_bytes, result.stack_bytes, result.flash_bytes)
    return [
        verdict,
        f"{sizes}, on {result.target}",
        f"Instructions are counted. Cycles and times are estimates: "
        f"{result.estimated_seconds * 1e3:,.2f} ms at {result.megahertz:g} MHz",
        _basis(MICROCONTROLLERS[result.target]),
    ]


def _basis(device: Device) -> str:
    if device.is_checked:
        return "They include waiting for flash. This part's model has been checked against a board"
    checked = " and ".join(name for name, part in PARTS.items() if part.is_checked)
    waits = "They include waiting for flash" if device.is_part else "A bare core has no wait states"
    return f"{waits}. Only {checked} were checked against boards"
