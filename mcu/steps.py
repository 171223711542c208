"""A plan's steps as a table, which keeps flash small however finely the planner cuts the layers.

Steps that call a kernel with the same constants share one function. A row of the table names that
function, and holds only the addresses and row ranges that differ between its steps.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.kernels.arguments import Address, Block, Varying, leaves
from runner.mcu.glue import ARENA, CONSTANTS, NUMBER, Column, Function, Restore, Source
from runner.planner.plan import Plan, Step
from runner.scheduler.native.routines import Routine, is_word, kernel_symbol
from runner.scheduler.program import as_bytes


class Constants:
    """Blocks side by side, each aligned for any load. Equal blocks are stored once."""

    ALIGNMENT = 4

    def __init__(self) -> None:
        self.data = bytearray()
        self._by_content: dict[bytes, int] = {}
        self._by_block: dict[Block, int] = {}

    def add(self, values: Array) -> int:
        content = as_bytes(values).tobytes()
        if content not in self._by_content:
            self.data += bytes(-len(self.data) % max(self.ALIGNMENT, values.itemsize))
            self._by_content[content] = len(self.data)
            self.data += content
        return self._by_content[content]

    def offset(self, block: Block) -> int:
        if block not in self._by_block:
            self._by_block[block] = self.add(block.data)
        return self._by_block[block]


class Tabulated(NamedTuple):
    source: Source
    routines: list[Routine]  # of each function
    first_layers: list[int]  # of each function


def tabulate(plan: Plan) -> Tabulated:
    constants = Constants()

    def word_of(step: Step, leaf: Address | int) -> tuple[str, int]:
        if not isinstance(leaf, Address):
            return NUMBER, int(leaf)
        if isinstance(leaf.owner, Block):
            return CONSTANTS, constants.offset(leaf.owner) + leaf.offset
        return ARENA, plan.arena_offset(step, leaf)

    alike: dict[tuple[Routine, tuple[str, ...]], dict[int, list[int]]] = defaultdict(dict)
    for number, step in enumerate(plan.steps):
        arguments = (*step.launch.arguments, Varying(step.first), Varying(step.last))
        words = [word_of(step, leaf) for leaf in leaves(arguments) if is_word(leaf)]
        regions = tuple(region for region, _ in words)
        alike[Routine.of(step.launch.function, arguments), regions][number] = [w for _, w in words]

    functions: list[Function] = []
    rows: dict[int, list[int]] = {}
    for (routine, regions), steps in alike.items():
        values = np.array(list(steps.values()))
        lowest, spans = values.min(0).tolist(), np.ptp(values, 0).tolist()
        columns = tuple(map(Column, regions, lowest, ((n > 0) + (n >= 2**16) for n in spans)))
        for number, row in steps.items():
            rows[number] = [len(functions), *_cells(columns, row)]
        functions.append(Function(kernel_symbol(routine.variant), routine.leaves, columns))
    table = np.array([cell for number in sorted(rows) for cell in rows[number]], "<u2")

    restores = []
    for state in plan.graph.states:
        initial = as_bytes(state.initial)
        stored = initial if len(np.unique(initial)) > 1 else initial[:1]
        start = constants.add(stored)
        restores.append(Restore(plan.offsets[state.current], start, len(stored), len(initial)))
    start = constants.add(table)
    return Tabulated(
        Source(functions, bytes(constants.data), start, len(plan.steps), restores),
        [routine for routine, _ in alike],
        [plan.steps[min(steps)].layer for steps in alike.values()],
    )


def _cells(columns: tuple[Column, ...], values: list[int]) -> list[int]:
    return [
        (value - column.lowest) >> 16 * cell & 0xFFFF
        for column, value in zip(columns, values, strict=True)
        for cell in range(column.cells)
    ]
