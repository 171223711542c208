"""Rich tables that fit the terminal and keep names as text. A plain run never imports this."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from runner.display.short_names import start_of, telling_parts
from runner.display.text import printable

WIDTH = 100
_NARROWEST = 8
_GAP = 2
_NAME_WEIGHT = 1.7  # how much wider names stay than the other elastic columns

Cell = str | Text


class Column(NamedTuple):
    title: str
    numeric: bool = False
    elastic: bool = False  # holds names, which are shortened when the table would be too wide
    keeps_start: bool = False  # when it is shortened
    optional: bool = False  # goes where the terminal is narrower than WIDTH and than the table


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means "no"


def console(**settings: Any) -> Console:
    """It reads no markup. It is as wide as the terminal, or WIDTH where there is none."""
    screen = _Console(markup=False, emoji=False, highlight=False, **settings)
    if not screen.is_terminal:
        screen.width = WIDTH
    return screen


def show(*parts: RenderableType) -> None:
    screen = console()
    for part in parts:
        screen.print(part)


def table(
    columns: Sequence[Column], rows: Iterable[Sequence[Cell]], footer: Sequence[str] = ()
) -> Table:
    """Cells are text as it is, or `Text` where they need a style."""
    cells = [[printable(c) if isinstance(c, str) else c for c in row] for row in rows]
    lines = [[column.title for column in columns], *cells, *([footer] if footer else [])]
    needed = [max(cell_len(str(cell)) for cell in column) for column in zip(*lines, strict=True)]
    result = Table(
        box=box.SIMPLE,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        show_footer=bool(footer),
    )
    contents = []
    for number, width in _widths(columns, needed, console().width).items():
        column = columns[number]
        result.add_column(
            Text(column.title),
            Text(footer[number] if footer else ""),
            justify="right" if column.numeric else "left",
            overflow="fold",
        )
        contents.append(_fitted([row[number] for row in cells], width, column.keeps_start))
    for row in zip(*contents, strict=True):
        result.add_row(*row)
    return result


def _widths(columns: Sequence[Column], needed: Sequence[int], room: int) -> dict[int, int]:
    """Of the columns that stay, by number. The widest elastic one gives way first."""
    is_narrow = room < WIDTH and sum(needed) + _GAP * (len(needed) - 1) > room
    widths = {n: width for n, width in enumerate(needed) if not (is_narrow and columns[n].optional)}
    elastic = [number for number in widths if columns[number].elastic]
    weights = [1 if column.keeps_start else _NAME_WEIGHT for column in columns]
    for _ in range(sum(widths.values()) + _GAP * (len(widths) - 1) - room):
        if roomy := [number for number in elastic if widths[number] > _NARROWEST]:
            widths[max(roomy, key=lambda number: widths[number] / weights[number])] -= 1
    return widths


def _fitted(cells: Sequence[Cell], width: int, keep_start: bool) -> list[Text]:
    names = [str(cell) for cell in cells]
    texts = [start_of(name, width) for name in names] if keep_start else telling_parts(names, width)
    pairs = zip(cells, texts, strict=True)
    return [Text(text) if isinstance(cell, str) else cell for cell, text in pairs]


def shortened(name: str, width: int) -> str:
    """A name that stands alone."""
    return telling_parts([name], width)[0]
