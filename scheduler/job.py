"""The fields of a job: the array of int64 through which Python instructs the executor."""

SELF = 0  # the job's own address, which makes the job the executor's words too
STEPS = 1  # address of (routine, its words) for each step
STEP_COUNT = 2
CLOCK = 3  # address for each step's ticks, or 0
SAMPLES = 4
TRANSFERS = 5  # address of (place in the arena, first sample, bytes) for each input, then output
INPUT_COUNT = 6
OUTPUT_COUNT = 7
NOW = 8  # the executor writes the ticks here as a job with a clock starts
SIZE = 9
