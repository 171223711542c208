"""`emulate` and `export`: a model as machine code for a microcontroller."""

import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from runner.arguments import checked
from runner.codegen.progress import tracked
from runner.compiler import Compiler, Signature
from runner.counted_outputs import stacked, trimmed
from runner.frontend.errors import (
    BudgetError,
    FirmwareError,
    InputError,
    OptionError,
    UnsupportedError,
)
from runner.frontend.graph.tensor import Array, Shape, is_float, value_range
from runner.frontend.source import Port
from runner.inputs.feeds import Call, one_by_one
from runner.kernels.targets import MICROCONTROLLERS
from runner.kernels.targets.devices import Device
from runner.kernels.targets.target import Target
from runner.mcu.assembly import assembly_text
from runner.mcu.cmake import cmake_text, models_in
from runner.mcu.debug_header import debug_header_text
from runner.mcu.emulator import Emulator, can_emulate, tolerance
from runner.mcu.firmware import Firmware
from runner.mcu.header import header_text
from runner.model import Feeds, Model, as_model
from runner.model_file import ModelLike
from runner.output_files import check_outputs, write_files
from runner.planner.summary import LayerSummary

ModelOrPath = Model | ModelLike


@dataclass(frozen=True)
class EmulatedLayer(LayerSummary):
    instructions: int
    estimated_cycles: int
    waiting_cycles: int  # those of the estimated cycles that go to waiting for flash
    flash_bytes: int  # of the code and constants that no earlier layer uses


@dataclass(frozen=True)
class Emulation:
    """The figures are those of one run, on the first sample."""

    target: str
    outputs: dict[str, Array]
    differing_outputs: tuple[str, ...]  # from the host's
    samples: int
    instructions: int
    estimated_cycles: int
    waiting_cycles: int
    checked_against_board: bool  # whether this part's estimates have been
    megahertz: float
    estimated_seconds: float
    arena_bytes: int
    bank_bytes: tuple[int, ...]  # which add up to that
    stack_bytes: int
    flash_bytes: int
    layers: tuple[EmulatedLayer, ...]


@dataclass(frozen=True)
class Export:
    target: str
    files: tuple[Path, ...]
    arena_bytes: int
    bank_bytes: tuple[int, ...]  # which add up to that
    stack_bytes: int
    flash_bytes: int


@checked
def emulate(
    model: ModelOrPath,
    feeds: Feeds,
    *,
    target: str | None = None,
    flash: str | int | None = None,
    megahertz: float | None = None,
    pixels: str | None = None,
) -> Emulation:
    """Runs the model's firmware from fresh state. Several samples are consecutive calls."""
    model = _retargeted(as_model(model, pixels), target, flash)
    device = _device_of(model)
    megahertz = device.megahertz if megahertz is None else megahertz
    if not 0 < megahertz < math.inf:
        raise OptionError(f"the clock cannot be {megahertz} MHz")
    feeds = model.read(feeds).arrays
    arrays, has_samples, _ = model.fit(feeds)
    samples = one_by_one(arrays, "emulate") if has_samples else [tuple(arrays)]
    firmware = firmware_of(model.compiler, model.signature(samples[0]))
    with closing(Emulator(firmware)) as emulator:
        measured = emulator.measure(samples[0])
        _require_one_signature(model, samples)
        later = tracked(map(emulator.run, samples[1:]), "Emulating samples", len(samples) - 1)
        results = [measured.outputs, *later]
    expected = _reference(model, firmware).run(feeds)
    outputs = {
        name: y.reshape(expected[name].shape) if y.size == expected[name].size else y
        for name, y in _stacked_outputs(model, firmware, results).items()
    }
    layers = tuple(
        EmulatedLayer(
            **vars(layer.as_run(measured.turns.get(number))),
            instructions=cost.instructions,
            estimated_cycles=round(cost.cycles),
            waiting_cycles=cost.waiting,
            flash_bytes=firmware.layer_flash_bytes[number],
        )
        for number, (layer, cost) in enumerate(zip(firmware.layers, measured.layers, strict=True))
    )
    cycles = sum(layer.estimated_cycles for layer in layers)
    return Emulation(
        target=device.name,
        outputs=outputs,
        differing_outputs=tuple(n for n, y in outputs.items() if not _agrees(y, expected[n])),
        samples=len(samples),
        instructions=sum(layer.instructions for layer in layers),
        estimated_cycles=cycles,
        waiting_cycles=sum(layer.waiting_cycles for layer in layers),
        checked_against_board=device.is_checked,
        megahertz=megahertz,
        estimated_seconds=cycles / megahertz / 1e6,
        arena_bytes=sum(firmware.bank_bytes),
        bank_bytes=firmware.bank_bytes,
        stack_bytes=firmware.stack_bytes,
        flash_bytes=firmware.flash_bytes,
        layers=layers,
    )


@checked
def export(
    model: ModelOrPath,
    folder: str | os.PathLike[str],
    feeds: Feeds | None = None,
    *,
    target: str | None = None,
    name: str = "model",
    flash: str | int | None = None,
    pixels: str | None = None,
) -> Export:
    """Writes the files of `exported_paths`, and a CMakeLists.txt. `feeds` settle open shapes, and
    are the self-test's inputs. A host must be named as the `target` here."""
    model = _for_export(as_model(model, pixels), target, flash)
    processor, cmake_path = model.compiler.target, Path(folder, "CMakeLists.txt")
    paths = exported_paths(folder, name, processor)
    check_outputs(paths, model.compiler.files.values(), makes_folders=True)
    signature = model.signature(feeds)
    arrays = [
        signature.values[port.name] if feeds is not None else _test_input(port, shape)
        for port, shape in zip(model.inputs, signature.shapes.values(), strict=True)
    ]
    firmware, measured = firmware_of(model.compiler, signature, name), None
    if isinstance(processor, Device) and can_emulate(processor):
        with closing(Emulator(firmware)) as emulator:
            measured = emulator.measure(arrays)
    expected = _reference(model, firmware).run_padded(tuple(arrays))
    if measured and not all(map(_agrees, measured.outputs, expected)):
        raise FirmwareError("the firmware's outputs differ from the host's, so nothing was written")

    vector = (*arrays, *(measured.outputs if measured else expected))
    added = firmware.outputs[len(model.outputs) :]  # which give the shapes of other outputs
    shapes = (Port(y.name, y.shape, np.dtype(y.dtype)) for y in added)
    texts = [header_text(firmware, processor, (*model.inputs, *model.outputs, *shapes), vector)]
    if isinstance(processor, Device):
        texts += [assembly_text(firmware, processor), debug_header_text(firmware)]
    contents = dict(zip(paths, (firmware.code, *map(str.encode, texts)), strict=True))
    if (listed := _listed_models(cmake_path)) is not None:
        contents[cmake_path] = cmake_text(sorted({*listed, name})).encode()
    write_files(contents, makes_folders=True)
    return Export(
        model.compiler.options.target,
        tuple(contents),
        sum(firmware.bank_bytes),
        firmware.bank_bytes,
        firmware.stack_bytes,
        firmware.flash_bytes,
    )


def exported_paths(folder: str | os.PathLike[str], name: str, target: Target) -> list[Path]:
    """The object and its header. For a device, also an assembly source and a debugging header."""
    endings = (".o", ".h", ".S", "_debug.h") if target.is_device else (".o", ".h")
    return [Path(folder, checked_name(name) + ending) for ending in endings]


def _listed_models(cmake_path: Path) -> list[str] | None:
    """Those of earlier exports that are still there, or None if the file is not ours to replace."""
    if not os.path.lexists(cmake_path):
        return []
    is_ours = cmake_path.is_file() and os.access(cmake_path, os.R_OK | os.W_OK)
    names = models_in(cmake_path.read_text("utf-8", "replace")) if is_ours else None
    return names and [name for name in names if cmake_path.with_name(f"{name}.o").exists()]


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise OptionError(f"the name {name!r} must be a C identifier that starts with a letter")
    return name


class EmulatedModel:
    """A model's `run_batch` and `reset`, in the emulator, with nothing measured."""

    def __init__(self, model: Model) -> None:
        _device_of(model)
        self._model = model
        self._emulators: dict[object, Emulator] = {}

    def run_batch(self, feeds: Feeds) -> dict[str, Array]:
        model, compiler = self._model, self._model.compiler
        samples = one_by_one(model.reader.read_samples(feeds), "emulate")
        signature = model.signature(samples[0])
        if (key := compiler.key(signature)) not in self._emulators:
            self._emulators[key] = Emulator(firmware_of(compiler, signature))
        _require_one_signature(model, samples)
        emulator = self._emulators[key]
        return _stacked_outputs(model, emulator.firmware, map(emulator.run, samples))

    def reset(self) -> None:
        for emulator in self._emulators.values():
            emulator.reset()


def _retargeted(model: Model, target: str | None, flash: str | int | None, **changes: Any) -> Model:
    if target:
        changes["target"] = target
    if flash is not None:
        changes["flash"] = flash
    options = replace(model.compiler.options, **changes)
    return Model(model.compiler.path, options) if changes else model


def _device_of(model: Model) -> Device:
    if not isinstance(model.compiler.target, Device):
        known = ", ".join(MICROCONTROLLERS)
        raise OptionError(f"firmware needs a microcontroller as its target: {known}")
    return model.compiler.target


def _for_export(model: Model, target: str | None, flash: str | int | None) -> Model:
    name = target or model.compiler.options.target
    if name in MICROCONTROLLERS:
        return _retargeted(model, target, flash)
    if name == "host" and not target:
        known = ", ".join(MICROCONTROLLERS)
        raise OptionError(
            f"export needs a microcontroller as its target, or host or linux-aarch64: {known}"
        )
    if name == "host" and sys.platform != "linux":
        raise UnsupportedError("export writes ELF objects, so the host must run Linux")
    if (model.compiler.options.threads or 1) > 1:
        raise OptionError("an exported model runs on the thread that calls it: leave out `threads`")
    return _retargeted(model, target, flash, threads=1)


def _stacked_outputs(
    model: Model, firmware: Firmware, runs: Iterable[list[Array]]
) -> dict[str, Array]:
    results = stacked(trimmed(firmware, outputs).values() for outputs in runs)
    return {port.name: y for port, y in zip(model.outputs, results, strict=True)}


def _require_one_signature(model: Model, samples: Sequence[Call]) -> None:
    names = model.compiler.index.deciding_inputs
    if names and len({model.compiler.key(model.signature(each)) for each in samples}) > 1:
        raise InputError(f"firmware has the values of {list(names)} built in: they cannot vary")


def _test_input(port: Port, shape: Shape) -> Array:
    """Integers without a scale may be indices, for which only 0 is safe."""
    random = np.random.default_rng(0)
    if is_float(port.dtype):
        return random.random(shape).astype(port.dtype)
    low, high = value_range(port.dtype) if port.quantization else (0, 0)
    return random.integers(int(low), int(high) + 1, shape).astype(port.dtype)


def firmware_of(compiler: Compiler, signature: Signature, name: str = "model") -> Firmware:
    firmware = Firmware.of(compiler.firmware(signature, name))
    # Where there seemed to be ample room, the planner has only estimated these.
    banks, flash = compiler.options.budgets
    stack_bytes = firmware.stack_bytes if compiler.target.is_device else 0
    for memory, size, limit in (
        ("RAM", firmware.bank_bytes[0] + stack_bytes, banks[0] if banks else None),
        ("flash", firmware.flash_bytes, flash),
    ):
        if limit is not None and size > limit:
            raise BudgetError(
                f"the model needs {size:,} bytes of {memory} on {firmware.target}, "
                f"and the budget is {limit:,}"
            )
    return firmware


def _reference(model: Model, firmware: Firmware) -> Model:
    """The host's own kernels for an integer model. With floats it is the device's plan on the host:
    a sum taken in another order could tip a later rounding, and so pass for a fault."""
    options = model.compiler.options
    if not firmware.has_floats:
        options = replace(
            options, target="host", optimize="speed", ram=None, flash=None, kernels={}
        )
    return Model(model.compiler.path, replace(options, threads=1))


def _agrees(y: Array, expected: Array) -> bool:
    if not is_float(y.dtype) or y.shape != expected.shape:
        return np.array_equal(y, expected)
    return np.allclose(y.astype(float), expected.astype(float), 0, tolerance(expected), True)
