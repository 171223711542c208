"""A plan as a table of calls, which is what the host and a device both run."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from runner.codegen.constants import ConstantPool
from runner.codegen.memory import CACHE_LINE, as_bytes
from runner.codegen.program import BANKS, NUMBER, OPERAND, SCRATCH, Call, Program, Slot
from runner.codegen.routines import Routine, routine_symbol
from runner.frontend.graph.ops.camera import row_reader
from runner.frontend.graph.tensor import Tensor
from runner.frontend.integers import round_up
from runner.kernels.arguments import Address, Block, Scratch, Varying
from runner.kernels.layer import Launch
from runner.kernels.targets.target import Target
from runner.planner.plan import Plan, Step
from runner.planner.tasks import cut_into_tasks, first_state_write, jump_targets, successors


class Table(NamedTuple):
    program: Program  # with no objects yet
    routines: dict[str, Routine]


def tabulate(plan: Plan, target: Target, pool: ConstantPool) -> Table:
    """`target` is what the code is for. The host can run a device's plan too."""
    graph, tasks = plan.graph, cut_into_tasks(plan)
    threads = 1 + max((task.thread for task in tasks), default=0)

    def locate(step: Step, address: Address) -> tuple[int, int]:
        """As a region and an offset."""
        if isinstance(address.owner, Block):
            region, start = pool.add(address.owner)
            return region, start + address.offset
        if isinstance(address.owner, Scratch) and threads > 1:
            return SCRATCH, address.offset
        bank, offset = plan.place_in_bank(step, address)
        return BANKS[bank], offset

    @cache
    def callee(launch: Launch, has_fixed_rows: bool) -> tuple[str, list[Address | int]]:
        """A routine's symbol, and its operands but for the rows. A launch's tasks share them."""
        row = int if has_fixed_rows else Varying
        arguments = (*launch.arguments, row(0), row(launch.rows))
        routine, leaves = Routine.with_operands(launch.function, arguments, target.resizable)
        symbol = routine_symbol(routine, target)
        routines[symbol] = routine
        return symbol, leaves if has_fixed_rows else leaves[:-2]

    calls: list[Call] = []
    operands: list[int] = []  # the two fields of each OPERAND in turn
    shared: list[int] = []  # those that all the parts of a step have
    routines: dict[str, Routine] = {}
    stoppable = first_state_write(plan, tasks)
    later = successors(plan, tasks) if threads > 1 else [()] * len(tasks)
    jumps = jump_targets(plan, tasks)
    for number, (step, thread, cycles, leader, part) in enumerate(tasks):
        has_fixed_rows = _has_fixed_rows(step, target)
        symbol, leaves = callee(step.launch, has_fixed_rows)
        call = Call(
            routine=symbol,
            operands=len(operands) // 2,
            layer=step.layer,
            fault=step.launch.fault,
            jump=jumps.get(number),
            cycles=cycles if number < stoppable else 0,
            thread=thread,
            leader=leader,
            successors=later[number],
        )
        calls.append(call)
        if not part:
            shared = []
            for leaf in leaves:
                shared += locate(step, leaf) if isinstance(leaf, Address) else (NUMBER, leaf)
        operands += shared
        if not has_fixed_rows:
            operands += (NUMBER, step.first, NUMBER, step.last)

    arena_bytes, scratch_bytes = plan.arena_bytes, 0
    if threads > 1:  # they cannot share the plan's scratch
        scratch_bytes = max(layer.scratch_bytes for layer in plan.layers)
        arena_bytes = round_up(arena_bytes, CACHE_LINE) + threads * scratch_bytes
    tensors = (x for node in graph.nodes for x in (*node.inputs, *node.outputs))
    program = Program(
        target=target.name,
        arena_bytes=arena_bytes,
        inputs=_slots(plan, graph.inputs.items()),
        outputs=_slots(plan, graph.outputs.items()),
        states=_slots(plan, ((state.current.name, state.current) for state in graph.states)),
        layers=plan.summaries(),
        calls=calls,
        has_floats=any(x.is_float for x in tensors),
        cycles=1 + sum(task.cycles * (plan.layers[task.step.layer].turns or 1) for task in tasks),
        threads=threads,
        scratch_bytes=scratch_bytes,
        objects={},
        operands=np.fromiter(operands, "<i8").view(OPERAND).tobytes(),
        initial_state=_initial_state(plan),
        constants=pool.regions(),
    )
    return Table(program, routines)


def _has_fixed_rows(step: Step, target: Target) -> bool:
    """The host compiles a whole launch's rows in. A device shares code instead, to save flash."""
    is_whole = (step.first, step.last) == (0, step.launch.rows)
    return is_whole and not (target.is_device or target.resizable)


def _slots(plan: Plan, tensors: Iterable[tuple[str, Tensor]]) -> list[Slot]:
    node = row_reader(plan.graph)
    return [
        Slot(name, plan.offsets[x], node.op.image.shape, node.output.dtype.name, node.op.height)
        if node and x is node.input
        else Slot(name, plan.offsets[x], x.shape, x.dtype.name)
        for name, x in tensors
    ]


def _initial_state(plan: Plan) -> bytes:
    initial = np.zeros(plan.state_bytes, np.uint8)
    for state in plan.graph.states:
        initial[plan.offsets[state.current] :][: state.current.nbytes] = as_bytes(state.initial)
    return initial.tobytes()
