"""Names and figures as people read them. A plain run imports this, so it does without rich."""

import codecs
import os
from collections.abc import Sequence
from typing import Any

# A handler for encoding errors. A pipe on Windows lacks the tables' lines, and a name's letters.
OR_LOOKALIKE = "runner-lookalike"
_LOOKALIKES = dict(zip("…─│╶╭╰", "~-|-/\\", strict=True))


def _lookalike(error: Any) -> tuple[str, int]:
    return _LOOKALIKES.get(error.object[error.start], "?"), error.start + 1


codecs.register_error(OR_LOOKALIKE, _lookalike)


def printable(text: str | os.PathLike[str]) -> str:
    """A name from a user's file may hold escape codes, which must not reach the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in os.fspath(text))


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:,.2f} {unit}"
    return f"{seconds * 1e6:.2f} us"


def count(number: float) -> str:
    """In thousands, millions or billions."""
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:.1f} {unit}"
    return f"{number:g}"


def firmware_sizes(bank_bytes: Sequence[int], stack_bytes: int, flash_bytes: int) -> str:
    arenas = " + ".join(f"{size:,}" for size in bank_bytes)
    return f"Arena {arenas} bytes, stack {stack_bytes:,}, flash {flash_bytes:,}"


def shape_text(shape: Sequence[int | None] | None) -> str:
    return (
        "any shape"
        if shape is None
        else f"[{', '.join('?' if n is None else str(n) for n in shape)}]"
    )
