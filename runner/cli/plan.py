"""`runner plan MODEL [INPUT...]`"""

import argparse
from pathlib import Path

from runner.cli import flags
from runner.cli.plan_page import page
from runner.cli.report import DONE, NO, Report, complain
from runner.display.plan_map import memory_map, summary
from runner.display.tables import show
from runner.display.text import printable
from runner.output_files import output_file
from runner.planner.budget import NothingFits
from runner.results import MemoryPlan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser, required=False)
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write the map as a page")
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    """Over budget, the smallest plan is shown all the same: it tells where to cut."""
    model = flags.open_model(args, [args.html])
    banks, flash = model.compiler.options.budgets
    budget = sum(banks) if banks else None
    verdict: dict[str, object] = {"ram_bytes": budget, "flash_bytes": flash, "fits": True}
    try:
        plan = model.plan(flags.given_feeds(model, args.inputs))
    except NothingFits as error:
        plan = MemoryPlan.of(error.smallest, model.compiler.source.own_arena_bytes)
        verdict |= {"fits": False, "error": str(error)}
        complain(str(error))
    lines = summary(plan, banks)
    if flash is not None and verdict["fits"]:
        lines.append(f"Flash budget of {flash:,} bytes: fits")
    if args.html:
        with output_file(args.html) as file:
            file.write(page(plan, printable(args.model.name), lines, budget).encode())
    return Report(
        vars(plan) | verdict,
        lambda: show(memory_map(plan), "", *lines),
        DONE if verdict["fits"] else NO,
    )
