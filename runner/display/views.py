"""How a model, a plan and a profile print themselves, in a terminal or a notebook."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group, RenderableType

from runner.display.plan_map import memory_map, summary
from runner.display.ports import ports_table
from runner.display.profile import profile_view
from runner.display.tables import console
from runner.display.text import OR_LOOKALIKE, printable

if TYPE_CHECKING:
    from runner.model import Model
    from runner.results import MemoryPlan

_HTML = '<pre style="white-space:pre;overflow-x:auto;line-height:1.3">{code}</pre>'


def _model_view(model: "Model") -> RenderableType:
    compiler = model.compiler
    headline = (
        f"{printable(compiler.path.name)}: {model.format} model for {compiler.options.target}"
    )
    ports = ports_table(model.inputs, model.outputs)
    return Group(f"{headline}, {model.arithmetic} arithmetic", "", ports)


def _plan_view(plan: "MemoryPlan") -> RenderableType:
    return Group(memory_map(plan), "", *summary(plan))


# By the name of the class: the classes import this module, so it cannot import them.
_VIEWS: dict[str, Callable[[Any], RenderableType]] = {
    "Model": _model_view,
    "MemoryPlan": _plan_view,
    "Profile": profile_view,
}


def _recorded(subject: object) -> Console:
    screen = console(record=True, file=io.StringIO(), force_jupyter=False)
    screen.width = console().width  # which the tables were fitted to
    view = next(_VIEWS[cls.__name__] for cls in type(subject).__mro__ if cls.__name__ in _VIEWS)
    screen.print(view(subject))
    return screen


def as_text(subject: object) -> str:
    text = "\n".join(line.rstrip() for line in _recorded(subject).export_text().splitlines())
    encoding = console().encoding
    return text.encode(encoding, OR_LOOKALIKE).decode(encoding)


def as_html(subject: object) -> str:
    return _recorded(subject).export_html(code_format=_HTML, inline_styles=True)
