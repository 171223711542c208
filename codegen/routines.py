"""Routines: kernels specialised for a layer, compiled once and cached.

Shapes, tiles and other constants are compiled in. The rest are the routine's operands: addresses,
and any Varying integers. So layers of the same shape, in this model or another, share a routine.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache as memoized
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runner.codegen import cache
from runner.codegen.glue import ADDRESS, FLOAT, INTEGER, PARAMETER, KernelCall, compile_routine
from runner.codegen.progress import tracked
from runner.codegen.stored import read_code
from runner.codegen.workers import Job, run_all
from runner.frontend.graph.tensor import name_of
from runner.kernels.arguments import (
    Address,
    Extent,
    FloatExtent,
    Parameter,
    Variant,
    Varying,
)
from runner.kernels.simd.types import lower_variant
from runner.kernels.targets.target import Target


class Routine(NamedTuple):
    variant: Variant
    leaves: tuple[Any, ...]  # constants, or ADDRESS, INTEGER or FLOAT for the next operand

    @classmethod
    def of(cls, function: Any, arguments: tuple[Any, ...]) -> "Routine":
        return cls.with_operands(function, arguments, is_resizable=False)[0]

    @classmethod
    def with_operands(
        cls, function: Any, arguments: tuple[Any, ...], is_resizable: bool
    ) -> tuple["Routine", list[Address | int]]:
        passed = (Address, Varying, Extent) if is_resizable else (Address, Varying)
        specialised: list[Any] = []
        operands: list[Address | int] = []
        variant, leaves = Variant.with_leaves(function, arguments)
        for leaf in leaves:
            kind = type(leaf)
            if kind is int:
                specialised.append(leaf)
            elif kind in passed:
                specialised.append(ADDRESS if kind is Address else INTEGER)
                operands.append(leaf)
            elif is_resizable and kind is FloatExtent:
                specialised.append(FLOAT)
                operands.append(int(leaf.view(np.int32)))
            else:
                specialised.append(_compiled_in(leaf))
        return cls(variant, tuple(specialised)), operands

    @property
    def kernel_call(self) -> KernelCall:
        return KernelCall(kernel_symbol(self.variant), self.leaves)


def _compiled_in(leaf: Any) -> Any:
    if isinstance(leaf, Parameter):
        return PARAMETER
    if isinstance(leaf, int):
        return int(leaf)
    # By their bytes, since NaN differs from itself and -0.0 equals 0.0.
    return (name_of(leaf.dtype), leaf.tobytes()) if hasattr(leaf, "tobytes") else None


@memoized
def kernel_symbol(variant: Variant) -> str:
    """A kernel from outside Runner, such as a test's, brings its own file to the key."""
    source = Path(str(import_module(variant.function.module).__file__))
    return f"kernel_{cache.digest(variant, cache.code_digest(), cache.file_digest(source))[:32]}"


@lru_cache(maxsize=1024)
def routine_symbol(routine: Routine, target: Target) -> str:
    return f"routine_{cache.digest(routine.kernel_call, target)[:32]}"


def _cached(names: Iterable[str]) -> dict[str, bytes]:
    found = {}
    for name in names:
        with suppress(KeyError):
            found[name] = read_code(name)
    return found


def _built(jobs: dict[str, Job], description: str) -> dict[str, bytes]:
    """Each result is cached under its job's name, as soon as it is there."""
    built = {}
    results = tracked(run_all(list(jobs.values())), description, len(jobs))
    for name, result in zip(jobs, results, strict=True):
        cache.write(name, result)
        built[name] = result
    return built


def _kernels(variants: Iterable[Variant]) -> tuple[dict[str, bytes], dict[str, Job]]:
    """By `kernel_symbol`: the bitcode that is cached, and the jobs that give the rest."""
    named = {kernel_symbol(variant): variant for variant in variants}
    found = _cached(named)
    return found, {n: Job(lower_variant, x, n) for n, x in named.items() if n not in found}


def lowered_kernels(variants: Iterable[Variant]) -> dict[str, bytes]:
    """Bitcode by `kernel_symbol`."""
    found, jobs = _kernels(variants)
    return found | _built(jobs, "Typing kernels")


def compiled_routines(routines: dict[str, Routine], target: Target) -> dict[str, bytes]:
    """Object files, for routines named by `routine_symbol`."""
    objects = _cached(routines)
    missing = {name: routine for name, routine in routines.items() if name not in objects}
    found, typing = _kernels(routine.variant for routine in missing.values())
    # Routines go in the order in which their kernels will be ready, so that no worker idles.
    compiling = {
        name: Job(compile_routine, name, routine.kernel_call, bitcode, target)
        for symbol, bitcode in (found | typing).items()
        for name, routine in missing.items()
        if kernel_symbol(routine.variant) == symbol
    }
    objects |= _built(typing | compiling, "Compiling layers")
    return {name: objects[name] for name in routines}
