"""Turns a plan into a program."""

import hashlib
from collections.abc import Iterable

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
from runner.scheduler.tasks import cut_into_tasks, predecessors


def summarize(layer: BoundLayer, live_bytes: int) -> LayerSummary:
    node = layer.node
    shape = node.output.shape
    return LayerSummary(node.name, layer.ops, layer.kernel, shape, node.macs, live_bytes)


def slots_of(plan: Plan, tensors: Iterable[tuple[str, Tensor]]) -> list[Slot]:
    return [Slot(name, plan.offsets[x], x.shape, x.dtype.name) for name, x in tensors]


def assemble(plan: Plan) -> Program:
    """A device's plan is compiled for the host too: its kernels and offsets, this CPU's code."""
    target = host_target() if plan.target.is_device else plan.target
    tasks = cut_into_tasks(plan)
    threads = 1 + max((task.thread for task in tasks), default=0)
    successors: list[list[int]] = [[] for _ in tasks]
    for number, earlier in enumerate(predecessors(plan, tasks) if threads > 1 else ()):
        for predecessor in earlier:
            successors[predecessor].append(number)

    symbols: dict[Routine, str] = {}
    blocks: dict[Block, int] = {}
    constants: dict[bytes, tuple[int, Array]] = {}  # by digest: unrolled cells repeat their weights
    words: list[tuple[int, int]] = []
    calls = []

    def symbol_of(routine: Routine) -> str:
        if routine not in symbols:
            symbols[routine] = routine_symbol(routine, target)
        return symbols[routine]

    def word_of(step: Step, leaf: Address | int) -> tuple[int, int]:
        if not isinstance(leaf, Address):
            return leaf, NOTHING
        if isinstance(leaf.owner, Block):
            if leaf.owner not in blocks:
                data = as_bytes(leaf.owner.data)
                digest = hashlib.sha256(data.data).digest()
                blocks[leaf.owner] = constants.setdefault(digest, (len(constants), data))[0]
            return leaf.offset, CONSTANTS + blocks[leaf.owner]
        if isinstance(leaf.owner, Scratch) and threads > 1:
            return leaf.offset, SCRATCH
        return plan.arena_offset(step, leaf), ARENA

    for (step, thread), waiting in zip(tasks, successors, strict=True):
        launch, rows = step.launch, (step.first, step.last)
        arguments = (*launch.arguments, *map(Extent if rows == (0, launch.rows) else Varying, rows))
        if target.resizable:
            arguments = with_varying_extents(arguments)
        symbol = symbol_of(Routine.of(launch.function, arguments))
        calls.append(Call(symbol, len(words), step.layer, launch.fault, thread, tuple(waiting)))
        words += [word_of(step, leaf) for leaf in leaves(arguments) if is_word(leaf)]
    executor = symbol_of(Routine.of(execute, (Address(Scratch(), "int64"),)))
    entry = symbol_of(Routine.of(enter, (Parameter(), Parameter())))
    objects = compiled_routines({name: routine for routine, name in symbols.items()}, target)

    graph, distinct = plan.graph, {digest: data for digest, (_, data) in constants.items()}
    # Threads cannot share the plan's scratch, so each has its own at the end of the arena.
    scratch_bytes = max(layer.scratch_bytes for layer in plan.layers) if threads > 1 else 0
    return Program(
        arena_bytes=aligned(plan.arena_bytes) + threads * scratch_bytes
        if scratch_bytes
        else plan.arena_bytes,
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
        constants=shared_copies(distinct)
        if target.resizable
        else packed_together(list(distinct.values())),
        initial_states=[as_bytes(state.initial) for state in graph.states],
        words=[as_bytes(column) for column in np.array(words, np.int64).reshape(-1, 2).T],
    )
