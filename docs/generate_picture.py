"""Draws the README's picture from a real run: `python -m docs.generate_picture`."""

import io
import re
from pathlib import Path

import numpy as np
from rich.text import Text

import runner
from runner.display.plan_map import memory_map, summary
from runner.display.profile import profile_table
from runner.display.tables import console

DOCS = Path(__file__).parent
MODEL, INPUT = "examples/model.pb", "examples/input.npy"


def main() -> None:
    profile = runner.load(DOCS.parent / MODEL).profile(np.load(DOCS.parent / INPUT), repeat=1000)
    plan = runner.load(DOCS.parent / MODEL, target="cortex-m4", optimize="size").plan()
    screen = console(record=True, file=io.StringIO())
    for part in (
        Text(f"$ runner {MODEL} {INPUT} --profile", "bold cyan"),
        profile_table(profile),
        Text(f"\n$ runner plan {MODEL} --target cortex-m4 --optimize size", "bold cyan"),
        memory_map(plan),
        summary(plan)[0],
    ):
        screen.print(part)
    picture = screen.export_svg(title="Runner", unique_id="runner")
    # A reader's own fonts will do, so that showing the picture fetches nothing.
    (DOCS / "picture.svg").write_text(re.sub(r"\s*@font-face {[^}]*}", "", picture))


if __name__ == "__main__":
    main()
