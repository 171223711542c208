"""Shortens layers' names, which are long paths that have most of their words in common."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

_WORD = re.compile(r"[^\W_]+(?:[_.@:]\d+)*")  # with its number, as in "conv_3"
_TURNS = re.compile(r" x(\d+|\?)$")  # that a layer's label may end with
_MOST_WORDS, _FEWEST_LETTERS = 40, 3


class Word(NamedTuple):
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def start_of(name: str, width: int) -> str:
    return name if cell_len(name) <= width else f"{set_cell_size(name, width - 1)}…"


def end_of(name: str, width: int) -> str:
    return start_of(name[::-1], width)[::-1]


def telling_parts(names: Sequence[str], width: int) -> list[str]:
    """Each name that is too long keeps the words that tell it from the others."""
    words = {name: _words(name) for name in names}
    holders: dict[str, int] = defaultdict(int)  # a bit for each name that has the word
    for number, own in enumerate(words.values()):
        for word in own:
            holders[word.text] |= 1 << number
    short = {
        name: name if cell_len(name) <= width else _shortened(name, own, holders, width)
        for name, own in words.items()
    }
    return [short[name] for name in names]


def _words(name: str) -> list[Word]:
    """Of the first of several names that a converter has joined with semicolons."""
    found = _WORD.finditer(_TURNS.sub("", name).partition(";")[0])
    return [Word(word.start(), word[0]) for word in found][-_MOST_WORDS:]


def _shortened(name: str, words: list[Word], holders: dict[str, int], width: int) -> str:
    """Takes in turn the word that the fewest lookalikes have, and then neighbours, as fit."""
    turns = found[0] if (found := _TURNS.search(name)) else ""
    name, width = name.removesuffix(turns), max(2, width - len(turns))
    kept: list[Word] = []
    left, lookalikes = words[::-1], -1  # of equals, the last word says most

    def cost(word: Word) -> tuple[int, int]:
        gaps = (max(word.start - other.end, other.start - word.end) for other in kept)
        return (lookalikes & holders[word.text]).bit_count(), min(gaps, default=0)

    while left:
        left.remove(word := min(left, key=cost))
        remaining = lookalikes & holders[word.text]
        tells = remaining != lookalikes
        if not (tells or cost(word)[1] <= 2):  # a word that tells nothing may join a neighbour
            continue
        shortest = _FEWEST_LETTERS if tells and word.text.isalpha() else len(word.text)
        lengths = range(min(len(word.text), width), min(shortest, len(word.text)) - 1, -1)
        forms = (Word(word.start, word.text[:length]) for length in lengths)
        if form := next((f for f in forms if cell_len(_joined(name, [*kept, f])) <= width), None):
            kept.append(form)
            lookalikes = remaining
        elif not kept:
            return end_of(name[: word.end], width) + turns
    return (_joined(name, kept) if kept else end_of(name, width)) + turns


def _joined(name: str, words: Sequence[Word]) -> str:
    """An ellipsis stands for each run of words that is left out."""
    text, end = "", 0
    for word in sorted(words):
        gap = name[end : word.start]
        text, end = text + ("…" if _WORD.search(gap) else gap) + word.text, word.end
    return text + ("…" if _WORD.search(name, end) else name[end:])
