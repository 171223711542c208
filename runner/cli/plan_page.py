"""A memory plan as one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape
from itertools import groupby

from runner.display.short_names import telling_parts
from runner.display.text import printable
from runner.results import MemoryPlan, PlannedTensor

_COLOURS = {
    "input": "#2f6fd0",
    "output": "#1f9d55",
    "state": "#b052c0",
    "activation": "#3fb1c4",
    "window": "#e5a11f",
    "scratch": "#dc4b3e",
}
# What the map shows besides tensors.
_SHARED, _PEAK, _CASCADE, _BUDGET = "output over input", "peak layer", "cascade", "budget"
_COLOURS |= {_SHARED: "#7a5230", _PEAK: "#8884", _CASCADE: "#888", _BUDGET: "#e6007e"}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin-top: 2rem }
.summary { white-space: pre-wrap; overflow-wrap: anywhere }
.legend span { margin-right: 1.2em; white-space: nowrap }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
.wide { overflow-x: auto }
svg { min-width: 48rem; font-size: 12px; fill: currentColor }
.tensor { stroke: Canvas; stroke-width: .5 }
.tensor:hover { stroke: CanvasText }
.rule { stroke: currentColor; stroke-opacity: .2 }
.shared { pointer-events: none }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; text-align: left; border-bottom: 1px solid #8884 }
td:first-child { overflow-wrap: anywhere; min-width: 12rem }
.number { text-align: right }
"""
# The map's geometry: time runs down the page, and addresses to the right.
_LABELS, _ARENA, _MARGIN, _TOP, _LINE = 330, 740, 30, 42, 18
_LABEL_LENGTH, _RULES = 42, 4
_WIDEST_SPAN = 4  # times the arena


def page(
    plan: MemoryPlan, model_name: str, summary: Sequence[str], budget: int | None = None
) -> str:
    title = escape(f"Memory plan of {model_name}")
    drawing = "".join(_drawing(plan, budget))
    legend = "".join(
        f'<span><i style="background:{colour}"></i>{kind}</span>'
        for kind, colour in _COLOURS.items()
        if f'fill="{colour}"' in drawing
    )
    tensors = [(x.name, x.kind, x.offset, x.bytes, x.first, x.last) for x in plan.tensors]
    layers = [
        (x.label, number, x.ops, x.kernel, str(list(x.shape)), x.live_bytes)
        for number, x in enumerate(plan.layers)
    ]
    lines = escape("\n".join(summary))
    size = f"{_LABELS + _ARENA + _MARGIN} {_TOP + _LINE * max(len(plan.layers), 1) + 4}"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_STYLE}</style>
<h1>{title}</h1>
<p class="summary">{lines}</p>
<p>Layers run from top to bottom, and addresses rise to the right. The layers of a cascade take
turns, and an output may be written over rows of its input that have been consumed. Point
at a box for its name.</p>
<p class="legend">{legend}</p>
<div class="wide"><svg viewBox="0 0 {size}" role="img" aria-label="The arena over time">
{drawing}
</svg></div>
<h2>Tensors</h2>
{_table(("name", "kind", "offset", "bytes", "first layer", "last layer"), tensors)}
<h2>Layers</h2>
{_table(("name", "#", "op", "kernel", "shape", "live bytes"), layers)}
</html>
"""


def _drawing(plan: MemoryPlan, budget: int | None) -> Iterator[str]:
    """The axis reaches the budget, unless that would leave the arena too narrow to read."""
    span = max(plan.arena_bytes, min(budget or 0, _WIDEST_SPAN * plan.arena_bytes), 1)
    scale, bottom = _ARENA / span, _TOP + _LINE * len(plan.layers)

    def box(name: str, kind: str, x: float, width: float, first: int, count: int) -> str:
        top, height = _TOP + _LINE * first + 1, _LINE * count - 2
        place = f'x="{x:.1f}" width="{width:.1f}" y="{top}" height="{height}"'
        return f'<rect class="{name}" fill="{_COLOURS[kind]}" {place}'

    def bytes_box(name: str, t: PlannedTensor) -> str:
        left, width = _LABELS + t.offset * scale, max(t.bytes * scale, 2)
        return box(name, t.kind, left, width, t.first, t.last - t.first + 1)

    for part in range(_RULES + 1):
        x, offset = _LABELS + _ARENA * part // _RULES, span * part // _RULES
        yield f'<text x="{x}" y="{_TOP - 10}" text-anchor="middle">{offset:,}</text>'
        yield f'<path class="rule" d="M{x} {_TOP - 6}V{bottom}"/>'
    if plan.peak_layer is not None:
        yield box("peak", _PEAK, 0, _LABELS + _ARENA, plan.peak_layer, 1) + "/>"
    for cascade, members in groupby(enumerate(plan.layers), lambda member: member[1].cascade):
        numbers = [number for number, _ in members]
        if cascade is not None:
            yield box("cascade", _CASCADE, _LABELS - 10, 4, numbers[0], len(numbers)) + "/>"
    names = telling_parts([printable(layer.name) for layer in plan.layers], _LABEL_LENGTH)
    for number, name in enumerate(names):
        y = _TOP + _LINE * number + 13
        yield f'<text x="2" y="{y}">{number}</text>'
        yield f'<text x="{_LABELS - 16}" y="{y}" text-anchor="end">{escape(name)}</text>'
    for t in sorted(plan.tensors, key=lambda tensor: -tensor.bytes):
        hint = escape(f"{printable(t.name)}\n{t.kind}: {t.bytes:,} bytes at {t.offset:,}")
        yield f"{bytes_box('tensor', t)}><title>{hint}</title></rect>\n"
    for overlap in _overlaps(plan.tensors):
        yield bytes_box("shared", overlap) + "/>"
    if budget is not None:
        x = _LABELS + round(min(budget, span) * scale)
        label = f"budget {budget:,}{' (off the scale) →' if budget > span else ''}"
        yield box("budget", _BUDGET, x, 2, 0, max(len(plan.layers), 1)) + "/>"
        yield f'<text x="{x + 2}" y="{_TOP - 26}" text-anchor="end">{label}</text>'


def _overlaps(tensors: Sequence[PlannedTensor]) -> Iterator[PlannedTensor]:
    """The bytes and layers that two tensors have in common."""
    live: list[PlannedTensor] = []
    for new in sorted(tensors, key=lambda tensor: tensor.first):
        live = [old for old in live if old.last >= new.first]
        for old in live:
            start = max(old.offset, new.offset)
            size = min(old.offset + old.bytes, new.offset + new.bytes) - start
            if size > 0:
                last = min(old.last, new.last)
                yield replace(new, kind=_SHARED, offset=start, bytes=size, last=last)
        live.append(new)


def _table(titles: Sequence[str], rows: Sequence[Sequence[str | int]]) -> str:
    classes = [' class="number"' if isinstance(cell, int) else "" for cell in (rows or [titles])[0]]

    def line(tag: str, cells: Iterable[str | int]) -> str:
        texts = (f"{c:,}" if isinstance(c, int) else escape(printable(c)) for c in cells)
        tagged = (f"<{tag}{kind}>{text}</{tag}>" for kind, text in zip(classes, texts, strict=True))
        return f"<tr>{''.join(tagged)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table>\n{line("th", titles)}{body}</table></div>'
