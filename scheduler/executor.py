"""The native loop that fires a program's steps. No Python runs between them."""

from runner.kernels.simd.types import Pointer, kernel
from runner.scheduler import job as fields
from runner.scheduler.native.system import call_address, copy_bytes, ticks, words_at


@kernel
def _fire_in_order(job: Pointer) -> int:
    steps, clock = words_at(job[fields.STEPS]), job[fields.CLOCK]
    for number in range(job[fields.STEP_COUNT]):
        start = ticks() if clock else 0
        if call_address(steps[2 * number], steps[2 * number + 1]):
            return number + 1
        if clock:
            words_at(clock)[number] = ticks() - start
    return 0


@kernel
def execute(job: Pointer) -> int:
    """0, or one more than the number of the step that found a fault."""
    if job[fields.CLOCK]:
        job[fields.NOW] = ticks()
    transfers = words_at(job[fields.TRANSFERS])
    inputs, outputs = job[fields.INPUT_COUNT], job[fields.OUTPUT_COUNT]
    for sample in range(job[fields.SAMPLES]):
        for number in range(inputs):
            inside, outside, size = (
                transfers[3 * number],
                transfers[3 * number + 1],
                transfers[3 * number + 2],
            )
            copy_bytes(inside, outside + sample * size, size)
        fault = _fire_in_order(job)
        if fault:
            return fault
        for number in range(inputs, inputs + outputs):
            inside, outside, size = (
                transfers[3 * number],
                transfers[3 * number + 1],
                transfers[3 * number + 2],
            )
            copy_bytes(outside + sample * size, inside, size)
    return 0
