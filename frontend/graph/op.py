"""What every op provides."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from runner.frontend.errors import require
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor


class Op:
    """An op is a frozen dataclass of static attributes. Axes are never negative."""

    @abstractmethod
    def infer(self, *inputs: Any, **unused: Any) -> Tensor | tuple[Tensor, ...]:
        """New output tensors. Raises ModelError for inputs that a kernel could not take safely."""

    def fold(self, *arrays: Array) -> Array | None:
        """The result in NumPy, for ops that only move data or do shape arithmetic."""
        return None

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return 0


@recordable
def folded(op: Op, *arrays: Array) -> Array | None:
    return op.fold(*arrays)


def require_axis(axis: int, tensor: Tensor) -> None:
    require(0 <= axis < tensor.rank, f"axis {axis} is outside the shape {tensor.shape}")


def normalize_axis(axis: int, rank: int) -> int:
    """An axis as files write it, which may count from the end."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank
