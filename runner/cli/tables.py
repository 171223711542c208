"""What the commands print tables with. A plain run never imports this, since it loads rich."""

from rich.console import RenderableType

from runner.display.tables import Column, console, table

__all__ = ["Column", "show", "table"]


def show(*parts: RenderableType) -> None:
    screen = console()
    for part in parts:
        screen.print(part)
