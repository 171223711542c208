"""Turns a plan into a program."""

from collections.abc import Iterable

import numpy as np

from runner.frontend.graph.tensor import Tensor
from runner.kernels.arguments import Address, Block, Scratch, leaves
from runner.kernels.targets import host_target
from runner.planner.plan import BoundLayer, Plan
from runner.scheduler.executor import execute
from runner.scheduler.native.routines import Routine, compiled_routines, is_word, routine_symbol
from runner.scheduler.program import (
    ARENA,
    CONSTANTS,
    NOTHING,
    Call,
    LayerSummary,
    Program,
    Slot,
    as_bytes,
    packed_together,
)


def summarize(layer: BoundLayer, live_bytes: int) -> LayerSummary:
    node = layer.node
    ops = "+".join(dict.fromkeys(source.op for source in node.layers)) or type(node.op).__name__
    return LayerSummary(node.name, ops, layer.kernel, node.output.shape, node.macs, live_bytes)


def assemble(plan: Plan) -> Program:
    """A device's plan is compiled for the host too: its kernels and offsets, this CPU's code."""
    target = host_target() if plan.target.is_device else plan.target
    symbols: dict[Routine, str] = {}
    blocks: dict[Block, int] = {}
    words: list[tuple[int, int]] = []
    calls = []

    def symbol_of(routine: Routine) -> str:
        if routine not in symbols:
            symbols[routine] = routine_symbol(routine, target)
        return symbols[routine]

    for step in plan.steps:
        arguments = (*step.launch.arguments, step.first, step.last)
        routine = Routine.of(step.launch.function, arguments)
        calls.append(Call(symbol_of(routine), len(words), step.layer, step.launch.fault))
        for leaf in filter(is_word, leaves(arguments)):
            if not isinstance(leaf, Address):
                words.append((leaf, NOTHING))
            elif isinstance(leaf.owner, Block):
                words.append((leaf.offset, CONSTANTS + blocks.setdefault(leaf.owner, len(blocks))))
            else:
                words.append((plan.arena_offset(step, leaf), ARENA))
    executor = symbol_of(Routine.of(execute, (Address(Scratch(), "int64"),)))
    objects = compiled_routines({name: routine for routine, name in symbols.items()}, target)

    def slots(tensors: Iterable[tuple[str, Tensor]]) -> list[Slot]:
        return [Slot(name, plan.offsets[x], x.shape, x.dtype.name) for name, x in tensors]

    graph = plan.graph
    return Program(
        arena_bytes=plan.arena_bytes,
        inputs=slots(graph.inputs.items()),
        outputs=slots(graph.outputs.items()),
        states=slots((state.current.name, state.current) for state in graph.states),
        layers=list(map(summarize, plan.layers, plan.live_bytes)),
        calls=calls,
        executor=executor,
        routines=list(objects),
        objects=[np.frombuffer(code, np.uint8) for code in objects.values()],
        constants=packed_together([block.data for block in blocks]),
        initial_states=[as_bytes(state.initial) for state in graph.states],
        words=[as_bytes(column) for column in np.array(words, np.int64).reshape(-1, 2).T],
    )
