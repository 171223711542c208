"""Cuts a plan's steps into (op, row range) tasks, and finds which must wait for which.

A task waits for every earlier one that touches the same bytes of the arena, unless both only read.
That covers the flow of data and the arena's reuse of bytes alike. Each output row is computed the
same way whoever computes it, so results do not depend on the number of threads.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.jumps import Jump
from runner.frontend.graph.tensor import Shape, Tensor, dense_strides
from runner.planner.plan import Plan, Step
from runner.planner.threads import SMALLEST_TASK, estimated_cycles

# A layer this large is shared however little it computes, since each thread has its rows in cache.
SMALLEST_SHARE_OF_BYTES = 8192


# A longer call is cut, since a run can be stopped only between calls.
LONGEST_TASK = 200_000_000


class Task(NamedTuple):
    step: Step
    thread: int  # the one that is asked first: it has the same rows of earlier layers in cache
    cycles: int  # roughly, on the host
    # The task that starts the outermost loop or branch around it, or else itself. The tasks of
    # one leader all run on the calling thread, in order.
    leader: int
    part: int  # of the plan's step, from 0


def cut_into_tasks(plan: Plan) -> list[Task]:
    tasks: list[Task] = []
    led_until = -1
    for step in plan.steps:
        op, is_led = plan.layers[step.layer].node.op, step.layer <= led_until
        if isinstance(op, Jump) and not step.is_slide:
            led_until = max(led_until, step.layer + op.distance)
        threads = 1 if step.layer <= led_until else plan.threads
        layer, launch, rows = plan.layers[step.layer], step.launch, step.last - step.first
        cycles = estimated_cycles(layer, plan.target.lanes) / len(layer.launches)
        cycles *= rows / max(launch.rows, 1)
        size = sum(x.nbytes for x in launch.bands if not x.is_constant)
        shares = max(int(cycles // SMALLEST_TASK), size // SMALLEST_SHARE_OF_BYTES)
        pieces = 1 if plan.target.is_device else 1 + int(cycles // (threads * LONGEST_TASK))
        parts = max(1, min(threads * pieces, rows // launch.grain, shares))
        bounds = (step.first + rows * part // parts for part in range(parts + 1))
        for part, (first, last) in enumerate(pairwise(bounds)):
            own = Step(step.layer, launch, first, last, step.origins)
            leader = tasks[-1].leader if is_led else len(tasks)
            tasks.append(Task(own, part * threads // parts, 1 + int(cycles / parts), leader, part))
    return tasks


def jump_targets(plan: Plan, tasks: Sequence[Task]) -> dict[int, int]:
    """For each task that may jump, the task that it goes on with."""
    jumps = {
        task.step.layer: number
        for number, task in enumerate(tasks)
        if isinstance(plan.layers[task.step.layer].node.op, Jump) and not task.step.is_slide
    }
    return {n: jumps[layer + plan.layers[layer].node.op.distance] + 1 for layer, n in jumps.items()}


def first_state_write(plan: Plan, tasks: Sequence[Task]) -> int:
    """The number of the first task that changes state, or else the count of tasks."""
    outputs = (plan.layers[task.step.layer].node.output for task in tasks)
    writers = (n for n, y in enumerate(outputs) if y.size and plan.offsets[y] < plan.state_bytes)
    return next(writers, len(tasks))


def _bytes_touched(plan: Plan, step: Step, tensor: Tensor) -> tuple[int, int]:
    """The span of the arena that holds the step's part of a tensor."""
    band = step.launch.bands.get(tensor)
    rows, row_size = (
        (band.touched(step.first, step.last), tensor.size // band.rows)
        if band
        else (range(1), tensor.size)
    )
    if not rows or not tensor.size:
        return 0, 0
    low, high = rows.start * row_size, rows.stop * row_size - 1
    if (view := plan.views.get(tensor)) and view.strides != dense_strides(tensor.shape):
        low, high = _strided_span(tensor.shape, view.strides, low, high)
    start, width = plan.offsets[tensor], tensor.dtype.itemsize
    return start + low * width, start + (high + 1) * width


def _strided_span(shape: Shape, strides: Shape, first: int, last: int) -> tuple[int, int]:
    """The lowest and highest offsets that the elements from `first` to `last` may have."""
    axes = [(n, stride) for n, stride in zip(shape, strides, strict=True) if n > 1]
    if all(outer >= n * inner for (_, outer), (n, inner) in pairwise([*axes, (1, 1)])):
        low, high = np.dot(strides, np.unravel_index([first, last], shape)).tolist()
        return low, high
    reaches = [(n - 1) * stride for n, stride in axes]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)


def successors(plan: Plan, tasks: Sequence[Task]) -> list[tuple[int, ...]]:
    """For each task, those that must wait for it. A leader stands for the tasks that it leads."""
    later: list[list[int]] = [[] for _ in tasks]
    # A run that fails or is stopped must not have changed the state yet.
    barrier = first_state_write(plan, tasks)
    for number, earlier in enumerate(_predecessors(plan, tasks)):
        if number >= barrier:
            earlier.update(range(barrier) if number == barrier else [barrier])
        for leader in {tasks[predecessor].leader for predecessor in earlier}:
            later[leader].append(tasks[number].leader)
    return [tuple(sorted(set(waiting) - {number})) for number, waiting in enumerate(later)]


def _predecessors(plan: Plan, tasks: Sequence[Task]) -> list[set[int]]:
    accesses = []
    for task in tasks:
        step, node = task.step, plan.layers[task.step.layer].node
        tensors = [(x, False) for x in node.inputs if not x.is_constant]
        tensors += [(y, True) for y in node.outputs]
        accesses.append([(*_bytes_touched(plan, step, x), writes) for x, writes in tensors])
    edges = sorted(
        {edge for spans in accesses for start, stop, _ in spans for edge in (start, stop)}
    )
    segment_at = {edge: number for number, edge in enumerate(edges)}
    # For each segment between two edges: its last writer, then its readers since.
    users: list[list[int]] = [[-1] for _ in edges]
    result = []
    for number, spans in enumerate(accesses):
        earlier: set[int] = set()
        for start, stop, writes in spans:
            for segment in users[segment_at[start] : segment_at[stop]]:
                earlier.update(segment if writes else segment[:1])
                if writes:
                    segment.clear()
                segment.append(number)
        result.append(earlier - {-1, number})
    return result
