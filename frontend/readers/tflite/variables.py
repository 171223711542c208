"""Memory between calls: variable tensors, and resource variables, which go by name."""

import numpy as np

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.tensor import Array, Tensor

Key = Tensor | str


class Variables:
    def __init__(self) -> None:
        self.values: dict[Key, Tensor] = {}  # as far as the call has come
        self._at_start: dict[Key, Tensor] = {}
        self._initial: dict[Key, Array] = {}

    def read(self, key: Key, declared: Tensor) -> Tensor:
        """Only a variable that is read before it is assigned needs to be kept."""
        if key not in self.values:
            zeros = np.broadcast_to(np.array(declared.zero_point, declared.dtype), declared.shape)
            initial = self._initial.setdefault(key, zeros)
            kept = Tensor(initial.shape, initial.dtype, declared.quantization)
            self.values[key] = self._at_start[key] = kept
        return self.values[key]

    def start_from_assigned(self) -> None:
        """Makes what was assigned so far the initial values."""
        for key in self.values.keys() - self._at_start.keys():
            value = self.values.pop(key)
            if not value.is_constant:
                raise UnsupportedError("a variable's initial value is not a constant")
            self._initial[key] = value.values

    def keep(self, build: Builder) -> None:
        for key, kept in self._at_start.items():
            build.keep_state(kept, self.values[key], self._initial[key])
