"""The table of a model's inputs and outputs."""

from collections.abc import Sequence

from rich.table import Table

from runner.display.tables import Column, table
from runner.display.text import shape_text
from runner.frontend.graph.tensor import Quantization
from runner.frontend.source import Port


def ports_table(inputs: Sequence[Port], outputs: Sequence[Port]) -> Table:
    titles = ("type", "shape", "quantization")
    rows = [
        (side, p.name, p.dtype.name, shape_text(p.shape), _quantization_text(p.quantization))
        for side, ports in (("input", inputs), ("output", outputs))
        for p in ports
    ]
    return table([Column(""), Column("name", elastic=True), *map(Column, titles)], rows)


def _quantization_text(quantization: Quantization | None) -> str:
    if quantization is None:
        return ""
    if len(quantization.scales) > 1:
        return f"per index of axis {quantization.axis}"
    return f"scale {quantization.scale:.6g}, zero point {quantization.zero_point}"
