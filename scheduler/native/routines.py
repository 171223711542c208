"""Routines: kernels specialised for a layer, compiled once and cached.

A routine is `int64 routine(int64 *words)`. Shapes, tiles and other constants are compiled in, and
the words hold what is left: addresses, and any Varying integers. So layers of the same shape, in
this model or another, share a routine.
"""

import importlib
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache as memoized
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite

from runner.kernels.arguments import Address, FunctionName, Parameter, Variant, Varying, leaves
from runner.kernels.targets import Target
from runner.scheduler import cache
from runner.scheduler.native import lowering, workers
from runner.scheduler.native.glue import ADDRESS, INTEGER, PARAMETER, compile_routine
from runner.scheduler.progress import tracked


class Routine(NamedTuple):
    variant: Variant
    leaves: tuple[Any, ...]  # constants, or ADDRESS or INTEGER for the next word

    @classmethod
    def of(cls, function: Any, arguments: tuple[Any, ...]) -> "Routine":
        return cls(Variant.of(function, arguments), tuple(map(_specialised, leaves(arguments))))


def is_word(leaf: Any) -> bool:
    return isinstance(leaf, Address | Varying)


def _specialised(leaf: Any) -> Any:
    if is_word(leaf):
        return ADDRESS if isinstance(leaf, Address) else INTEGER
    if isinstance(leaf, Parameter):
        return PARAMETER
    if isinstance(leaf, int):
        return int(leaf)
    # By their bytes, since NaN differs from itself and -0.0 equals 0.0.
    return (leaf.dtype.name, leaf.tobytes()) if hasattr(leaf, "tobytes") else None


@memoized
def _imports(module: str) -> tuple[str, frozenset[str]]:
    source = Path(str(importlib.import_module(module).__file__)).read_text("utf-8")
    names = set()
    for package, imported in re.findall(r"(?m)^from (runner\.\S+) import (.*)", source):
        names |= {package, *(f"{package}.{name}" for name in imported.split(", "))}
    return cache.digest(source), frozenset(names & sys.modules.keys())


@memoized
def _sources_digest(*modules: str) -> str:
    """Of these modules and all of Runner that they import: an edit retypes only what it affects."""
    seen, pending = set(), list(modules)
    while pending:
        seen.add(module := pending.pop())
        pending += _imports(module)[1] - seen
    versions = (sys.modules["numba"].__version__, llvmlite.__version__)
    return cache.digest([_imports(module)[0] for module in sorted(seen)], versions)


def _modules_named(description: Any) -> set[str]:
    if isinstance(description, FunctionName):
        return {description.module}
    return (
        set().union(*map(_modules_named, description)) if isinstance(description, tuple) else set()
    )


@memoized
def kernel_symbol(variant: Variant) -> str:
    modules = sorted(_modules_named(variant))
    return f"kernel_{cache.digest(variant, _sources_digest(lowering.__name__, *modules))[:32]}"


def routine_symbol(routine: Routine, target: Target) -> str:
    primitives = (
        f"runner.kernels.simd.primitives.{name}" for name in (target.primitives, "portable")
    )
    key = (
        kernel_symbol(routine.variant),
        routine.leaves,
        target,
        _sources_digest(compile_routine.__module__, *primitives),
    )
    return f"routine_{cache.digest(key)[:32]}"


def _cached_or_built(
    names: Sequence[str],
    build: Callable[..., bytes],
    jobs: Callable[[list[str]], list[Any]],
    description: str,
) -> dict[str, bytes]:
    found = {name: bytes(entry) for name in names if (entry := cache.read(name)) is not None}
    missing = [name for name in names if name not in found]
    results = tracked(workers.run_all(build, jobs(missing)), description, len(missing))
    for name, result in zip(missing, results, strict=True):
        cache.write(name, result)
        found[name] = result
    return found


def lowered_kernels(variants: Iterable[Variant]) -> dict[str, bytes]:
    """Bitcode by `kernel_symbol`."""
    named = {kernel_symbol(variant): variant for variant in variants}
    return _cached_or_built(
        list(named),
        lowering.lower,
        lambda missing: [(named[n], n) for n in missing],
        "Typing kernels",
    )


def compiled_routines(routines: dict[str, Routine], target: Target) -> dict[str, bytes]:
    """Object files, for routines named by `routine_symbol`."""

    def jobs(missing: list[str]) -> list[Any]:
        kernels = lowered_kernels(routines[name].variant for name in missing)
        symbols = {name: kernel_symbol(routines[name].variant) for name in missing}
        return [
            (n, routines[n].leaves, symbol, kernels[symbol], target)
            for n, symbol in symbols.items()
        ]

    return _cached_or_built(list(routines), compile_routine, jobs, "Compiling layers")
