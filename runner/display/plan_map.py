"""A memory plan in the terminal: a line for each layer, with the arena drawn from left to right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group
from rich.text import Text

from runner.display.tables import Column, console, shortened, table
from runner.display.text import printable
from runner.kernels.targets import MICROCONTROLLERS

if TYPE_CHECKING:
    from runner.results import MemoryPlan, PlannedTensor

# The marks differ, so that the map can be read without colours.
_LOOKS = {
    "input": ("I", "blue"),
    "output": ("O", "green"),
    "state": ("S", "magenta"),
    "activation": ("#", "cyan"),
    "window": ("=", "yellow"),
    "scratch": ("+", "red"),
}
_SHARED, _FREE = ("%", "bright_cyan"), (".", "dim")
_LONGEST_NAME = 60


def memory_map(plan: MemoryPlan) -> Group:
    cells = console().width * 2 // 5
    live: list[list[PlannedTensor]] = [[] for _ in plan.layers]
    for tensor in plan.tensors:
        for held in live[tensor.first : tensor.last + 1]:
            held.append(tensor)
    rows = [
        (
            str(number),
            _bracket(plan, number),
            layer.label,
            layer.ops,
            Text(f"{layer.live_bytes:,}", "bold" if number == plan.peak_layer else ""),
            _strip(live[number], plan.arena_bytes, cells),
        )
        for number, layer in enumerate(plan.layers)
    ]
    columns = [
        Column("#", numeric=True),
        Column(""),
        Column("layer", elastic=True),
        Column("op", elastic=True, keeps_start=True),
        Column("live bytes", numeric=True),
        Column(f"arena: 0 to {plan.arena_bytes:,}"),
    ]
    kinds = {tensor.kind for tensor in plan.tensors}
    legend = [Text.assemble(look, f" {kind}") for kind, look in _LOOKS.items() if kind in kinds]
    if any(_SHARED[0] in row[-1].plain for row in rows):
        legend.append(Text.assemble(_SHARED, " output over input"))
    if any(layer.cascade is not None for layer in plan.layers):
        legend.append(Text("│ cascade"))
    return Group(table(columns, rows), Text(), Text("   ").join(legend))


def _bracket(plan: MemoryPlan, number: int) -> str:
    cascade = plan.layers[number].cascade
    if cascade is None:
        return ""
    above, below = (
        n in range(len(plan.layers)) and plan.layers[n].cascade == cascade
        for n in (number - 1, number + 1)
    )
    return "╶╭╰│"[2 * above + below]


def _strip(tensors: Sequence[PlannedTensor], arena_bytes: int, cells: int) -> Text:
    """Smaller tensors are drawn last and get at least one cell, so that they stay visible."""
    owners: list[PlannedTensor | None] = [None] * cells
    looks = [_FREE] * cells
    for tensor in sorted(tensors, key=lambda tensor: -tensor.bytes):
        start = min(round(tensor.offset * cells / arena_bytes), cells - 1)
        stop = max(round((tensor.offset + tensor.bytes) * cells / arena_bytes), start + 1)
        for cell in range(start, stop):
            under, owners[cell] = owners[cell], tensor
            looks[cell] = _SHARED if under and _overlap(under, tensor) else _LOOKS[tensor.kind]
    return Text.assemble(*looks)


def _overlap(a: PlannedTensor, b: PlannedTensor) -> bool:
    return a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes


def summary(plan: MemoryPlan, banks: Sequence[int] = ()) -> list[str]:
    lines = [
        f"Arena on {plan.target}: {plan.arena_bytes:,} bytes "
        f"(lower bound for this schedule: {plan.lower_bound_bytes:,})"
    ]
    if plan.file_arena_bytes is not None:
        lines.append(f"The file's own plan (mem_arena): {plan.file_arena_bytes:,} bytes")
    if plan.peak_layer is not None:
        name = shortened(printable(plan.layers[plan.peak_layer].name), _LONGEST_NAME)
        parts = [f"{part.replace('_', ' ')} {size:,}" for part, size in plan.bytes_at_peak.items()]
        shared = sum(plan.bytes_at_peak.values()) - plan.lower_bound_bytes
        if shared > 0:
            parts.append(f"less {shared:,} shared")
        lines += [f"Peak at layer {plan.peak_layer}, {name}:", f"  {', '.join(parts)}"]
    if plan.extra_instructions:
        lines.append(f"An estimated {plan.extra_instructions:.1%} more cycles than for speed")
    if len(banks) > 1:
        stack = "the stack" if plan.stack_bytes is None else f"a stack of {plan.stack_bytes:,}"
        for number, (used, size) in enumerate(zip(plan.bank_bytes, banks, strict=True)):
            start = plan.bank_starts[number]
            line = f"Bank {number}, from offset {start:,}: {used:,} of {size:,} bytes"
            lines.append(line if number else f"{line}, and {stack}")
    elif banks:
        (budget,) = banks
        spare = budget - plan.arena_bytes - (plan.stack_bytes or 0)
        outcome = f"fits, with {spare:,} to spare" if spare >= 0 else f"over by {-spare:,}"
        if plan.stack_bytes is not None:
            outcome += f", counting a stack of {plan.stack_bytes:,}"
        elif plan.target in MICROCONTROLLERS:
            outcome += ", not counting the stack"
        lines.append(f"Budget of {budget:,} bytes: {outcome}")
    return lines
