"""The ways in which a plan can be wrong."""

from enum import Enum


class Failure(Enum):
    OUTSIDE_ARENA = "touches bytes outside the arena"
    MISALIGNED = "is given a misaligned address"
    MISSING_ROWS = "does not compute each of its rows once, in order"
    UNWRITTEN = "reads bytes that were never written there"
    OVERWRITTEN = "needs bytes that have been overwritten"
    UNSAFE_OVERLAP = "writes over its own input in a way that its kernel does not allow"
    SCRATCH_CLASH = "has scratch on top of one of its own tensors"
    WRONG_VIEW = "is a view of the wrong bytes"
    STATE_MISPLACED = "is not where the next call will look for it"


class PlanError(AssertionError):
    """The planner has a bug. Running the plan could give wrong results."""

    def __init__(self, failure: Failure, subject: str, detail: str = "") -> None:
        super().__init__(f"{subject} {failure.value}{detail}")
        self.failure = failure
