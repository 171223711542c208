"""Rich tables that fit 100 columns and keep users' names as text. A plain run never imports this."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from runner.cli.report import printable

WIDTH = 100
_NARROWEST = 8


class Column(NamedTuple):
    title: str
    numeric: bool = False
    elastic: bool = False  # holds names, which are shortened when the table would be too wide


def console(**settings: Any) -> Console:
    """It reads no markup. It is as wide as the terminal, or WIDTH where there is none."""
    screen = Console(markup=False, emoji=False, highlight=False, **settings)
    screen.width = min(screen.width, WIDTH) if screen.is_terminal else WIDTH
    return screen


def show(*parts: RenderableType) -> None:
    screen = console()
    for part in parts:
        screen.print(part)


def shortened(text: str, width: int) -> str:
    """Layers' names differ most at their ends, so that is what stays."""
    if cell_len(text) <= width:
        return text
    tail = text[-(width - 1) :]
    while cell_len(tail) >= width:
        tail = tail[1:]
    return f"…{tail}"


def table(
    columns: Sequence[Column],
    rows: Iterable[Sequence[str | Text]],
    footer: Sequence[str] = (),
    width: int | None = None,
) -> Table:
    """Cells are text as it is, or `Text` where they need a style."""
    cells = [[printable(c) if isinstance(c, str) else c for c in row] for row in rows]
    titles = [printable(column.title) for column in columns]
    lines = [titles, *cells, *([footer] if footer else [])]
    widths = [max(cell_len(str(cell)) for cell in column) for column in zip(*lines, strict=True)]
    elastic = [number for number, column in enumerate(columns) if column.elastic]
    excess = sum(widths) + 2 * (len(columns) - 1) - (width or console().width)
    while (
        excess > 0
        and elastic
        and widths[widest := max(elastic, key=widths.__getitem__)] > _NARROWEST
    ):
        widths[widest] -= 1
        excess -= 1

    result = Table(
        box=box.SIMPLE,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        show_footer=bool(footer),
    )
    for number, column in enumerate(columns):
        result.add_column(
            Text(titles[number]),
            Text(footer[number] if footer else ""),
            justify="right" if column.numeric else "left",
            overflow="fold",
        )
    for row in cells:
        fitted = zip(row, widths, strict=True)
        result.add_row(*(Text(shortened(c, w)) if isinstance(c, str) else c for c, w in fitted))
    return result
