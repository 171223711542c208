"""Damages a file through its structure, so that most mutants get past the parser.

A file is a tree: a protobuf message, a flatbuffer's objects, JSON, or arrays. One walk serves all.
"""

import copy
import math
import re
from collections import defaultdict
from collections.abc import MutableSequence
from functools import partial
from typing import NamedTuple

import numpy as np
from google.protobuf.message import Message

CODES = range(17)  # of types and modes
INTEGERS = (0, 1, -1, -2, 127, 255, -129, 4097, 2**16 + 1, 2**24, 2**31 - 1, -(2**31))
LONG_INTEGERS = (2**31, 2**32 + 1, 2**40, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 3.0, 1e-7, 1e-44, 1e6, 1e12, 3e38, -3e38, math.inf, -math.inf, math.nan)
# Fields that no reader looks at. Changing one would waste a run.
IGNORED = re.compile("debug|large|hasRank|external|producer|doc_string|value_info|[ODQ]A$")


class Place(NamedTuple):
    value: object
    assign: object


def _parts(node):
    """(name, value, assign) for each child. The items of a sequence have no name."""
    if isinstance(node, Message):
        return [(f.name, x, partial(setattr, node, f.name)) for f, x in node.ListFields()]
    if isinstance(node, np.ndarray):
        first = enumerate(node.flat[:16].tolist())
        return [("", x, partial(node.flat.__setitem__, index)) for index, x in first]
    if isinstance(node, MutableSequence):
        return [("", x, partial(node.__setitem__, index)) for index, x in enumerate(node)]
    fields = node if isinstance(node, dict) else getattr(node, "__dict__", {})
    return [(name, x, partial(fields.__setitem__, name)) for name, x in fields.items()]


def _collect(node, path, places):
    for name, value, assign in _parts(node):
        if IGNORED.match(name):
            continue
        here = (*path, name)[-3:]
        if isinstance(value, int | float | str | bytes | MutableSequence | np.ndarray):
            places[here, type(value).__name__].append(Place(value, assign))
        _collect(value, here, places)
    return places


def _changed(value, others, op_names, random):
    """`others` are values of the same field elsewhere, which make cycles and swap ops."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        near = (value + 1, value - 1, value * 2, -value)
        return random.choice(random.choice([CODES, INTEGERS, LONG_INTEGERS, near, others]))
    if isinstance(value, float):
        return random.choice(FLOATS)
    if value in op_names:
        return random.choice(op_names)
    return random.choice([*others, value[:-1]])


def _resize(place, random):
    is_array = isinstance(place.value, np.ndarray)
    items = place.value.ravel().tolist() if is_array else place.value
    index = random.randrange(len(items))
    if random.random() < 0.5:
        del items[index]
    else:
        items.insert(random.randrange(len(items)), copy.deepcopy(items[index]))
    if is_array:
        place.assign(np.array(items, place.value.dtype))


def mutate(tree, op_names, random):
    """Changes a value, or the length of one list. Each kind of field is as likely as another, so
    that thousands of weights do not crowd out one stride."""
    kinds = list(_collect(tree, (), defaultdict(list)).values())
    weights = [3 if isinstance(places[0].value, int | float) else 1 for places in kinds]
    (places,) = random.choices(kinds, weights)
    place = random.choice(places)
    if isinstance(place.value, MutableSequence | np.ndarray):
        _resize(place, random)
        return
    value = _changed(place.value, [other.value for other in places], op_names, random)
    # Changing its equals too tends to keep the file consistent: every int8, or every extent of 3.
    everywhere = [other for kind in kinds for other in kind] if place.value != 0 else places
    for other in random.choice([[place], [place], places, everywhere]):
        if type(other.value) is type(place.value) and other.value == place.value:
            other.assign(value)


def corrupt(content, random):
    """Cuts a file short, or changes a few of its bytes."""
    if not content or random.random() < 0.2:
        return content[: random.randint(0, len(content))]
    damaged = bytearray(content)
    for _ in range(random.randint(1, 3)):
        damaged[random.randrange(len(damaged))] = random.choice([0, 1, 2, 127, 128, 255])
    return bytes(damaged)
