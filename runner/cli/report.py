"""What a command returns, and how that is written for programs."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from runner.display.text import printable

DONE, NO, REFUSED, INTERNAL_ERROR = 0, 1, 2, 3


class Report(NamedTuple):
    data: Any  # what --json prints: a dict or a dataclass
    show: Callable[[], None]  # prints it for people
    status: int = DONE


def complain(message: str) -> None:
    print("runner:", *map(printable, message.splitlines()), file=sys.stderr)


def print_json(*parts: Any) -> None:
    """One object, with the keys of all the parts."""
    merged = {key: value for part in parts for key, value in _plain(part).items()}
    print(json.dumps(merged, default=str))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
