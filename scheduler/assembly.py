"""Turns a plan into a program."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from runner.frontend.graph.tensor import Array, Tensor
from runner.kernels.arguments import (
    Address,
    Block,
    Extent,
    Parameter,
    Scratch,
    Varying,
    leaves,
    with_varying_extents,
)
from runner.kernels.targets import host_target
from runner.planner.plan import BoundLayer, Plan, Step
from runner.planner.threads import estimated_cycles
from runner.scheduler.entry import enter
from runner.scheduler.executor import execute
from runner.scheduler.native.routines import Routine, compiled_routines, is_word, routine_symbol
from runner.scheduler.program import (
    ARENA,
    CONSTANTS,
    NOTHING,
    SCRATCH,
    Call,
    LayerSummary,
    Program,
    Slot,
    aligned,
    as_bytes,
    packed_together,
    shared_copies,
)
from runner.scheduler.tasks import Task, cut_into_tasks, predecessors


def summarize(layer: BoundLayer, live_bytes: int) -> LayerSummary:
    node = layer.node
    shape = node.output.shape
    return LayerSummary(node.name, layer.ops, layer.kernel, shape, node.macs, live_bytes)


def slots_of(plan: Plan, tensors: Iterable[tuple[str, Tensor]]) -> list[Slot]:
    return [Slot(name, plan.offsets[x], x.shape, x.dtype.name) for name, x in tensors]


class _Tables:
    """The routines, words and constants that a program's calls refer to."""

    def __init__(self, plan: Plan, has_private_scratch: bool) -> None:
        # A device's plan is compiled for the host too: its kernels and offsets, this CPU's code.
        self.target = host_target() if plan.target.is_device else plan.target
        self.words: list[tuple[int, int]] = []
        self.symbols: dict[Routine, str] = {}
        self.constants: dict[bytes, Array] = {}  # by digest: unrolled cells repeat their weights
        self._regions: dict[Block | bytes, int] = {}
        self._plan = plan
        self._has_private_scratch = has_private_scratch

    def symbol(self, function: Any, arguments: tuple[Any, ...]) -> str:
        routine = Routine.of(function, arguments)
        if routine not in self.symbols:
            self.symbols[routine] = routine_symbol(routine, self.target)
        return self.symbols[routine]

    def call(self, task: Task, successors: list[int]) -> Call:
        step, launch, start = task.step, task.step.launch, len(self.words)
        row_type = Extent if (step.first, step.last) == (0, launch.rows) else Varying
        arguments = (*launch.arguments, row_type(step.first), row_type(step.last))
        if self.target.resizable:
            arguments = with_varying_extents(arguments)
        self.words += [self._word(step, leaf) for leaf in leaves(arguments) if is_word(leaf)]
        symbol = self.symbol(launch.function, arguments)
        return Call(symbol, start, step.layer, launch.fault, task.thread, tuple(successors))

    def _word(self, step: Step, leaf: Address | int) -> tuple[int, int]:
        if not isinstance(leaf, Address):
            return leaf, NOTHING
        if isinstance(leaf.owner, Block):
            return leaf.offset, self._region(leaf.owner)
        if isinstance(leaf.owner, Scratch) and self._has_private_scratch:
            return leaf.offset, SCRATCH
        return self._plan.arena_offset(step, leaf), ARENA

    def _region(self, block: Block) -> int:
        if block not in self._regions:
            data = as_bytes(block.data)
            digest = hashlib.sha256(data.data).digest()
            self._regions[block] = self._regions.setdefault(digest, CONSTANTS + len(self.constants))
            self.constants.setdefault(digest, data)
        return self._regions[block]


def assemble(plan: Plan) -> Program:
    graph, tasks = plan.graph, cut_into_tasks(plan)
    threads = 1 + max((task.thread for task in tasks), default=0)
    successors: list[list[int]] = [[] for _ in tasks]
    arena_bytes, scratch_bytes = plan.arena_bytes, 0
    if threads > 1:
        for number, earlier in enumerate(predecessors(plan, tasks)):
            for predecessor in earlier:
                successors[predecessor].append(number)
        # Threads cannot share the plan's scratch, so each has its own at the end of the arena.
        scratch_bytes = max(layer.scratch_bytes for layer in plan.layers)
        arena_bytes = aligned(arena_bytes) + threads * scratch_bytes

    tables = _Tables(plan, has_private_scratch=threads > 1)
    calls = list(map(tables.call, tasks, successors))
    executor = tables.symbol(execute, (Address(Scratch(), "int64"),))
    entry = tables.symbol(enter, (Parameter(), Parameter()))
    routines = {name: routine for routine, name in tables.symbols.items()}
    objects = compiled_routines(routines, tables.target)
    if tables.target.resizable:
        constants = shared_copies(tables.constants)
    else:
        constants = packed_together(list(tables.constants.values()))
    return Program(
        arena_bytes=arena_bytes,
        threads=threads,
        scratch_bytes=scratch_bytes,
        cycles=1 + int(sum(estimated_cycles(layer, plan.target.lanes) for layer in plan.layers)),
        inputs=slots_of(plan, graph.inputs.items()),
        outputs=slots_of(plan, graph.outputs.items()),
        states=slots_of(plan, ((state.current.name, state.current) for state in graph.states)),
        layers=list(map(summarize, plan.layers, plan.live_bytes)),
        calls=calls,
        executor=executor,
        entry=entry,
        routines=list(objects),
        objects=[np.frombuffer(code, np.uint8) for code in objects.values()],
        constants=constants,
        initial_states=[as_bytes(state.initial) for state in graph.states],
        words=[as_bytes(column) for column in np.array(tables.words, np.int64).reshape(-1, 2).T],
    )
