"""The arrays of int64 through which Python instructs the native executor, field by field."""

# A job.
SELF = 0  # its own address, which makes it the executor's words too
TASKS = 1  # address of the tasks
TASK_COUNT = 2
SAMPLES = 3
TRANSFERS = 4  # address of (place in the arena, first sample, bytes) for each input, then output
INPUT_COUNT = 5
OUTPUT_COUNT = 6
CLOCK = 7  # address for (start, end, thread) of each task, or 0
NOW = 8  # the executor writes the ticks here as a job with a clock starts
THREADS = 9
TEAM = 10  # address of the team
WORDS_APART = 11  # bytes from one thread's copy of the words to the next's
SERVES_AS = 12  # if not 0, the job is to be this member of the team until there is no work
FAULT = 13
JOB_SIZE = 14

# A task. Each fills a cache line, since threads count down WAITING.
ROUTINE = 0
WORDS = 1
THREAD = 2
PREDECESSORS = 3  # how many
SUCCESSORS = 4  # address of their numbers
SUCCESSOR_COUNT = 5
WAITING = 6  # the predecessors that have not finished, or CLAIMED
TASK_SIZE = 8
CLAIMED = -1

# The team has a cache line for each thread. Line 0, the caller's, says whether the team is in use;
# the others start with a mailbox, which holds a job's address or one of these.
LINE = 8
IDLE = 0
WORKING = 1
YIELD = 1  # in line 0: address of the system's function that gives up the core

# A door: what the native entry needs to run one instance.
IN_USE = 0
RESERVED = 1  # by Python, which is using the instance or waiting to
EXECUTOR = 2
JOB = 3
RELEASE_GIL = 4  # addresses of three of Python's own functions
ACQUIRE_GIL = 5
CALL_OBJECT = 6
COLLECT = 7  # Python callables: one copies the outputs, and one gives None
DECLINE = 8
DOOR_INPUT_COUNT = 9
DOOR_INPUTS = 10  # from here on, (the array in the arena, its bytes) for each input
