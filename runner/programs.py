"""The programs that a loaded model keeps in memory, one for each input signature."""

from collections import Counter
from collections.abc import Hashable
from random import Random

from runner.codegen.program import Program

# Beside the newest program, others may hold this much, or as much as its weights if that is more.
# The rest come back from the disk cache.
MAX_BYTES = 32 * 2**20
_BYTES_PER_RECORD = 600  # of a call or a layer, as Python holds and binds it


class KeptPrograms:
    """Those that go are picked by chance, and large ones sooner. If the oldest went, a round of
    slightly too many sizes would find none of them here."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, Program] = {}
        self._holders: Counter[str] = Counter()  # of each region of constants
        self._chance = Random(0)
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._by_key)

    def all(self) -> set[Program]:
        return set(self._by_key.values())

    def get(self, key: Hashable) -> Program | None:
        return self._by_key.get(key)

    def add(self, key: Hashable, program: Program) -> bool:
        """Tells whether others had to go."""
        self._holders.update(program.constants.keys())
        self.nbytes += self._own_bytes(program)
        weights = sum(map(len, program.constants.values()))
        limit = _table_bytes(program) + weights + max(MAX_BYTES, weights)
        was_full = self.nbytes > limit
        while self.nbytes > limit:
            self._drop_one()
        self._by_key[key] = program
        return was_full

    def _drop_one(self) -> None:
        sizes = list(map(self._own_bytes, self._by_key.values()))
        (key,) = self._chance.choices(list(self._by_key), sizes)
        dropped = self._by_key.pop(key)
        self.nbytes -= self._own_bytes(dropped)
        self._holders -= Counter(dropped.constants.keys())

    def _own_bytes(self, program: Program) -> int:
        """Those that no other program shares."""
        own = (len(x) for name, x in program.constants.items() if self._holders[name] == 1)
        return _table_bytes(program) + sum(own)


def _table_bytes(program: Program) -> int:
    """Each thread has the operands' addresses, which are half as large as the operands."""
    records = len(program.calls) + len(program.layers)
    return _BYTES_PER_RECORD * records + (2 + program.threads) * len(program.operands) // 2
