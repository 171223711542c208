"""Tries numbered mutants of a format. A number always gives the same mutant."""

import copy
import shutil
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np

from runner.frontend.readers import mace, onnx, paddle
from tests.fuzz.mutation import corrupt, mutate
from tests.fuzz.seeds import FORMATS, encode
from tests.fuzz.victim import OUTCOMES

_OP_NAMES = {
    ".pb": mace.SUPPORTED_OPS,
    ".onnx": onnx.SUPPORTED_OPS,
    ".pdmodel": paddle.SUPPORTED_OPS,
}
_TARGETS = ("host", "host", "host", "cortex-m4")


def _damaged(name, tree, random):
    if not isinstance(tree, bytes) and tree and random.random() < 0.9:
        for _ in range(10):
            # The format's own writer refuses some values, such as 2**40 in an int32.
            with suppress(Exception), np.errstate(all="ignore"):
                mutant = copy.deepcopy(tree)
                for _ in range(random.choice([1, 2, 2, 4])):
                    mutate(mutant, _OP_NAMES.get(Path(name).suffix, ()), random)
                return encode(name, mutant)
    return corrupt(encode(name, copy.deepcopy(tree)), random)


def _write_mutant(seed, folder, random):
    model, *others = seed.files
    target = random.choice(seed.targets or [model] * 4 + others)
    folder.mkdir(parents=True, exist_ok=True)
    for name, tree in seed.files.items():
        is_target = name == target
        content = _damaged(name, tree, random) if is_target else encode(name, copy.deepcopy(tree))
        (folder / name).write_bytes(content)
    return folder / model, folder / others[-1]


def campaign(victim, kind, numbers, folder, quick=False):
    """Yields each mutant's folder and outcome. Only the folders of failures stay."""
    seeds = list(FORMATS[kind](quick))
    for number in numbers:
        random = Random(number)
        seed, target = random.choice(seeds), "host" if quick else random.choice(_TARGETS)
        place = folder / f"{kind}-{number}-{seed.name}-{target}"
        outcome = victim.try_files(*_write_mutant(seed, place, random), target, kind == "arrays")
        if outcome in OUTCOMES:
            shutil.rmtree(place)
        yield place, outcome
