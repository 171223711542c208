"""Everything that a user can cause raises one of these, with a message that names the cause."""

from collections.abc import Iterable


class RunnerError(Exception):
    """The base of all of Runner's errors."""


class ModelError(RunnerError):
    """A model file is missing, damaged, inconsistent or past a limit."""


class UnsupportedError(ModelError):
    """A valid model needs something that Runner lacks."""

    @classmethod
    def listing(cls, ops: Iterable[str]) -> "UnsupportedError":
        return cls(f"the model uses unsupported ops: {', '.join(sorted(set(ops)))}")


class InputError(RunnerError):
    """The arrays given do not suit the model."""


class OptionError(RunnerError):
    """A keyword or flag has a value that cannot be used."""


class BudgetError(RunnerError):
    """The model does not fit the memory that it was given."""


class FirmwareError(RunnerError):
    """Firmware strayed from its memory, or gave other outputs than the host."""


def require(condition: object, problem: str) -> None:
    """Refuses a model that breaks a rule. Kernels use raw pointers and rely on these checks."""
    if not condition:
        raise ModelError(problem)
