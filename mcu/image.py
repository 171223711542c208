"""Firmware: a model as one object file, and what is needed to call it. The cache holds this."""

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from runner.scheduler.program import LayerSummary, Slot, records_from_json

FUNCTION_PREFIX = "layer_kind_"


class Entries(NamedTuple):
    """The only global symbols."""

    reset: str
    run: str
    try_run: str
    step: str

    @classmethod
    def named(cls, name: str) -> "Entries":
        return cls(*(f"{name}_{field}" for field in cls._fields))


class StepSummary(NamedTuple):
    layer: int
    fault: str


@dataclass(frozen=True)
class Firmware:
    name: str
    target: str
    arena_bytes: int
    flash_bytes: int
    has_floats: bool
    inputs: list[Slot]
    outputs: list[Slot]
    layers: list[LayerSummary]
    steps: list[StepSummary]
    code: bytes  # a relocatable ELF object

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self) | {"code": None}).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, data: memoryview) -> "Firmware":
        text, _, code = bytes(data).partition(b"\n")
        header = json.loads(text)
        return cls(**header | records_from_json(header, _RECORDS) | {"code": code})


_RECORDS: dict[str, Any] = {
    "inputs": Slot,
    "outputs": Slot,
    "layers": LayerSummary,
    "steps": StepSummary,
}
