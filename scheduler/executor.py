"""The native loops that fire a program's tasks. No Python runs between them.

On one thread the tasks fire in the plan's order. On several, a task is ready when the count of its
unfinished predecessors reaches zero. Each thread takes its own tasks in order, and while it has to
wait, any other that is ready. So a run never depends on a worker turning up.
"""

from runner.kernels.simd.types import Pointer, kernel
from runner.scheduler import job as field
from runner.scheduler.native.system import (
    atomic_add,
    atomic_load,
    atomic_store,
    call_address,
    compare_and_swap,
    copy_bytes,
    pause,
    ticks,
    words_at,
)

PATIENCE = 16  # pauses between two looks at the other threads' tasks
NO_TASK = -1
LOOKAHEAD = 32  # tasks per thread that are searched for a ready one
PAUSES_BEFORE_SLEEP = 10_000  # enough to stay awake between back-to-back calls


@kernel
def _task(job: Pointer, number: int) -> Pointer:
    return words_at(job[field.TASKS]) + number * field.TASK_SIZE


@kernel
def _fire(job: Pointer, number: int, thread: int) -> int:
    task = _task(job, number)
    start = ticks() if job[field.CLOCK] else 0
    fault = call_address(task[field.ROUTINE], task[field.WORDS] + thread * job[field.WORDS_APART])
    if job[field.CLOCK]:
        record = words_at(job[field.CLOCK]) + 3 * number
        record[0], record[1], record[2] = start, ticks(), thread
    return number + 1 if fault else 0


@kernel
def _wait(team: Pointer, waited: int) -> int:
    """Yields now and then, in case the thread that is waited for needs this core."""
    pause()
    if waited % (4 * PATIENCE) == 4 * PATIENCE - 1:
        call_address(team[field.YIELD], 0)
    return waited + 1


@kernel
def _claim_and_fire(job: Pointer, number: int, thread: int) -> bool:
    task = _task(job, number)
    if atomic_load(task + field.WAITING) != 0 or not compare_and_swap(
        task + field.WAITING, 0, field.CLAIMED
    ):
        return False
    fault = atomic_load(job + field.FAULT) or _fire(job, number, thread)
    if fault:
        compare_and_swap(job + field.FAULT, 0, fault)
    for index in range(task[field.SUCCESSOR_COUNT]):
        atomic_add(_task(job, words_at(task[field.SUCCESSORS])[index]) + field.WAITING, -1)
    return True


@kernel
def _is_claimed(job: Pointer, number: int) -> bool:
    return atomic_load(_task(job, number) + field.WAITING) == field.CLAIMED


@kernel
def _first_ready(job: Pointer, oldest: int) -> int:
    for number in range(
        oldest, min(job[field.TASK_COUNT], oldest + LOOKAHEAD * job[field.THREADS])
    ):
        if atomic_load(_task(job, number) + field.WAITING) == 0:
            return number
    return NO_TASK


@kernel
def _share_tasks(job: Pointer, thread: int) -> None:
    """Returns when every task has been claimed by some thread.

    Another's task is taken only once it has lain ready for a while: its inputs are in that cache.
    """
    count, own, oldest, waited = job[field.TASK_COUNT], 0, 0, 0
    seen_ready = NO_TASK
    while oldest < count:
        while own < count and (_task(job, own)[field.THREAD] != thread or _is_claimed(job, own)):
            own += 1
        if own < count and _claim_and_fire(job, own, thread):
            waited = 0
            continue
        waited = _wait(words_at(job[field.TEAM]), waited)
        if waited % PATIENCE == 0:
            while oldest < count and _is_claimed(job, oldest):
                oldest += 1
            ready = _first_ready(job, oldest)
            if ready != NO_TASK and ready == seen_ready:
                _claim_and_fire(job, ready, thread)
            seen_ready = ready


@kernel
def _fire_with_team(job: Pointer, team: Pointer) -> int:
    threads = job[field.THREADS]  # read once: another Python thread may change it for later runs
    job[field.FAULT] = 0
    for number in range(job[field.TASK_COUNT]):
        _task(job, number)[field.WAITING] = _task(job, number)[field.PREDECESSORS]
    for thread in range(1, threads):
        atomic_store(team + thread * field.LINE, job[field.SELF])
    _share_tasks(job, 0)
    for thread in range(1, threads):
        mailbox, waited = team + thread * field.LINE, 0
        compare_and_swap(mailbox, job[field.SELF], field.IDLE)  # withdrawn, if it was never taken
        while atomic_load(mailbox) != field.IDLE:
            waited = _wait(team, waited)
    return job[field.FAULT]


@kernel
def _fire_all(job: Pointer) -> int:
    team = words_at(job[field.TEAM])
    if job[field.THREADS] > 1 and compare_and_swap(team, field.IDLE, field.WORKING):
        fault = _fire_with_team(job, team)
        atomic_store(team, field.IDLE)
        return fault
    for number in range(job[field.TASK_COUNT]):
        fault = _fire(job, number, 0)
        if fault:
            return fault
    return 0


@kernel
def _serve(team: Pointer, thread: int) -> None:
    mailbox, waited = team + thread * field.LINE, 0
    while waited < PAUSES_BEFORE_SLEEP:
        offer = atomic_load(mailbox)
        if offer != field.IDLE and compare_and_swap(mailbox, offer, field.WORKING):
            _share_tasks(words_at(offer), thread)
            atomic_store(mailbox, field.IDLE)
            waited = 0
        waited = _wait(team, waited)


@kernel
def execute(job: Pointer) -> int:
    """0, or one more than the number of the task that found a fault."""
    if job[field.SERVES_AS]:
        _serve(words_at(job[field.TEAM]), job[field.SERVES_AS])
    if job[field.CLOCK]:
        job[field.NOW] = ticks()
    inputs, outputs = job[field.INPUT_COUNT], job[field.OUTPUT_COUNT]
    for sample in range(job[field.SAMPLES]):
        for number in range(inputs):
            transfer = words_at(job[field.TRANSFERS]) + 3 * number
            copy_bytes(transfer[0], transfer[1] + sample * transfer[2], transfer[2])
        fault = _fire_all(job)
        if fault:
            return fault
        for number in range(inputs, inputs + outputs):
            transfer = words_at(job[field.TRANSFERS]) + 3 * number
            copy_bytes(transfer[1] + sample * transfer[2], transfer[0], transfer[2])
    return 0
