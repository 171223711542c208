"""Rich tables that fit 100 columns and keep names as text. A plain run never imports this."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.cells import cell_len, set_cell_size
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
    keeps_start: bool = False  # layers' names differ most at their ends, so by default those stay


def console(**settings: Any) -> Console:
    """It reads no markup. It is as wide as the terminal, or WIDTH where there is none."""
    screen = Console(markup=False, emoji=False, highlight=False, **settings)
    screen.width = min(screen.width, WIDTH) if screen.is_terminal else WIDTH
    return screen


def show(*parts: RenderableType) -> None:
    screen = console()
    for part in parts:
        screen.print(part)


def shortened(text: str, width: int, keep_start: bool = False) -> str:
    if cell_len(text) <= width:
        return text
    if keep_start:
        return f"{set_cell_size(text, width - 1)}…"
    first, *fused = text.split(";")  # converters join the names of the layers that they fuse
    if first and fused:
        return f"{shortened(first, width - 1)}…"
    return f"…{set_cell_size(text[::-1], width - 1)[::-1]}"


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
        result.add_row(
            *(
                Text(shortened(cell, room, column.keeps_start)) if isinstance(cell, str) else cell
                for cell, room, column in zip(row, widths, columns, strict=True)
            )
        )
    return result
