"""Prints a benchmark's rows as a table, as Markdown or as JSON."""

from collections.abc import Sequence
from typing import Any

from runner.cli.report import print_json
from runner.display.tables import Column, show, table


def print_results(
    form: str,
    titles: Sequence[str],
    rows: Sequence[Sequence[str]],
    data: Any,
    notes: Sequence[str] = (),
) -> None:
    """The first column holds names, and the others figures. JSON has `data` in place of them."""
    if form == "json":
        print_json(data)
        return
    if form == "markdown":
        for row in (titles, ["---", *["--:"] * (len(titles) - 1)], *rows):
            print("|", " | ".join(cell.replace("|", r"\|") for cell in row), "|")
    else:
        figures = (Column(title, numeric=True) for title in titles[1:])
        show(table([Column(titles[0], elastic=True), *figures], rows))
    if notes:
        print("", *notes, sep="\n")


def microseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 1 if seconds < 1e-3 else 0}f}"
