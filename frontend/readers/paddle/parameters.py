"""Maps a model's parameter files.

A stored tensor is a version (uint32), a count of offset levels (uint64), each level as a byte
count (uint64) and its bytes, another version (uint32), a header's length (int32), the header, and
the elements. A combined file holds every parameter in the order of their names, and no names.
"""

import math
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

from runner.frontend.errors import ModelError, require
from runner.frontend.graph.tensor import Array, Shape, Tensor, constant
from runner.frontend.readers import weight_files
from runner.frontend.readers.paddle.program import element_type
from runner.proto import paddle_pb2 as pb


def read_parameters(
    program: Path, shapes: Mapping[str, Shape]
) -> tuple[dict[str, Tensor], list[Path]]:
    """The parameters by name, and the files that hold them."""
    parameters = {}
    files = _find_files(program, sorted(shapes)) if shapes else {}
    for file, names in files.items():
        stream = _Stream(file)
        parameters.update({name: stream.tensor(name, shapes[name]) for name in names})
        require(not stream.rest.size, f"{file} holds more than the model's parameters")
    return parameters, list(files)


def _find_files(program: Path, names: list[str]) -> dict[Path, list[str]]:
    folder, usual = program.parent, program.with_suffix(".pdiparams")
    for combined in (usual, folder / "__params__", folder / "params"):
        if combined.is_file() and combined.name not in names:
            return {combined: names}
    files = {weight_files.named_by(program, name): [name] for name in names}
    for file, (name,) in files.items():
        missing = f"neither {usual.name} nor a file for parameter {name!r} is in {folder}"
        require(file.is_file(), f"the weights are missing: {missing}")
    return files


class _Stream:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.rest = weight_files.mapped(file)

    def take(self, count: int) -> Array:
        require(count <= self.rest.size, f"{self.file} is cut short")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size).tobytes(), "little")

    def header(self) -> pb.TensorHeader:
        foreign = f"{self.file} is damaged, or is not a Paddle inference parameter file"
        require(self.integer(4) == 0, foreign)
        levels = self.integer(8)
        require(levels < 8, foreign)
        for _ in range(levels):
            self.take(self.integer(8))
        require(self.integer(4) == 0, foreign)
        try:
            return pb.TensorHeader.FromString(self.take(self.integer(4)).tobytes())
        except DecodeError:
            raise ModelError(foreign) from None

    def tensor(self, name: str, declared: Shape) -> Tensor:
        """The file has the true type: a quantized model's program declares float32 for int8."""
        header = self.header()
        shape, dtype = tuple(header.shape), element_type(header.element_type)
        same = [n for n in shape if n != 1] == [n for n in declared if n != 1]
        fits = min(shape, default=0) >= 0 and (same or -1 in declared)
        require(fits, f"{self.file} holds a tensor of {shape}, but {name!r} is {declared}")
        data = self.take(math.prod(shape) * dtype.itemsize)
        return constant(data.view(dtype).reshape(shape), name=name)
