"""Sets a board's log against the same firmware in the emulator."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from runner.codegen.program import Probe
from runner.commands.comparison.difference import LayerDifference, Tally, Traced
from runner.commands.firmware import firmware_of
from runner.frontend.errors import InputError, OptionError
from runner.frontend.graph.tensor import Array, named_dtype
from runner.mcu.board_log import LoggedRun, identity_of, read_runs
from runner.mcu.emulator import Emulator
from runner.mcu.firmware import Firmware
from runner.model import Feeds, Model
from runner.results import LayerProfile, Profile

_SAME_FLAGS = "give the model and the flags that `export` was given"


@dataclass(frozen=True)
class BoardRun:
    """What a log says besides its tensors."""

    lost_bytes: int  # of tensors, in lines that were damaged or are missing
    stopped_in: str | None  # the first layer that is not all there, if the log breaks off
    profile: Profile | None  # if it has times


class LogComparison(NamedTuple):
    layers: tuple[LayerDifference, ...]
    first_divergent: str | None
    unpaired: tuple[str, ...]
    board: BoardRun


def runs_in(path: Path) -> list[LoggedRun]:
    """Empty if the file is something else, such as a model."""
    try:
        log = path.read_bytes()
    except OSError:  # whatever reads it as a model says what is wrong
        return []
    runs = read_runs(log)
    if not runs and path.suffix.lower() == ".log":
        raise InputError(f"{path} has no intact line from model_print_tensors or model_print_times")
    return runs


def compare_log(
    model: Model, runs: Sequence[LoggedRun], feeds: Feeds | None, tolerance: float | None
) -> LogComparison:
    if not model.compiler.target.is_device:
        raise OptionError(f"to read a board's log, {_SAME_FLAGS}, --target among them")
    signature = model.signature(feeds)
    firmware = firmware_of(model.compiler, signature)
    tensors, times = _last([x for x in runs if x.data]), _last([x for x in runs if x.ticks])
    if not (tensors or times):
        raise InputError("the log ends before its first tensor")
    identities = {run.identity for run in (tensors, times) if run} - {None}
    if identities - {identity_of(firmware)}:
        raise InputError(f"the log is of another plan: {_SAME_FLAGS}, or export it again")
    if not identities:
        raise InputError("the log has neither the first line of a run nor the last")
    profile = _profile(firmware, times) if times else None
    if tensors is None:
        return LogComparison((), None, (), BoardRun(0, None, profile))

    arrays = list(signature.values.values()) or _logged_inputs(firmware, tensors)
    with closing(Emulator(firmware)) as emulator:
        probed = list(emulator.probe(arrays))
    result = _differences(firmware, probed, tensors, tolerance)
    return result._replace(board=replace(result.board, profile=profile))


def _last(runs: Sequence[LoggedRun]) -> LoggedRun | None:
    """The capture may have been stopped in the middle of a later run."""
    return max(reversed(runs), key=lambda run: run.has_ended, default=None)


def _laid_out(run: LoggedRun, size: int) -> tuple[Array, Array]:
    """The first `size` bytes of a run, and which of them the log has."""
    data, known = np.zeros(size, np.uint8), np.zeros(size, bool)
    for position, line in run.data.items():
        place = slice(position, position + len(line))
        data[place], known[place] = np.frombuffer(line, np.uint8)[: len(data[place])], True
    return data, known


def _logged_inputs(firmware: Firmware, run: LoggedRun) -> list[Array]:
    sizes = [slot.nbytes for slot in firmware.inputs]
    data, known = _laid_out(run, sum(sizes))
    if firmware.fed_input or not known.all():
        raise InputError("the log does not have all of the model's input: give that as a file")
    parts = zip(np.split(data, np.cumsum(sizes)[:-1]), firmware.inputs, strict=False)
    return [x.view(named_dtype(slot.dtype)).reshape(slot.shape) for x, slot in parts]


def _differences(
    firmware: Firmware,
    probed: Sequence[tuple[Probe, bytes]],
    run: LoggedRun,
    tolerance: float | None,
) -> LogComparison:
    ours = np.frombuffer(b"".join(data for _, data in probed), np.uint8)
    theirs, known = _laid_out(run, len(ours))
    spans: dict[int, list[Array]] = defaultdict(list)  # by tensor: its positions in the run
    end = 0
    for probe, data in probed:
        start, end = end, end + len(data)
        spans[probe.tensor].append(np.arange(start, end))

    layers, unpaired = [], []
    # By where each first differs: in a loop, later layers come first.
    divergent: dict[int, str] = {}
    for number, parts in sorted(spans.items()):
        name, shape, stored, quantization = firmware.probed[number]
        dtype = named_dtype(stored)
        elements = np.concatenate(parts).reshape(-1, dtype.itemsize)
        if not (positions := elements[known[elements].all(1)].ravel()).size:
            unpaired.append(name)
            continue
        uniform = quantization if quantization and quantization.axis is None else None
        tally = Tally()
        tally.add(*(Traced(x[positions].view(dtype), uniform) for x in (ours, theirs)))
        layers.append(replace(tally.difference(name, tolerance), shape=shape))
        if layers[-1].diverges:
            divergent[int(positions[np.argmax(ours[positions] != theirs[positions])])] = name

    reached = len(ours) if run.has_ended else max(at + len(x) for at, x in run.data.items())
    cut_short = (n for n, parts in spans.items() for x in parts if x[0] <= reached <= x[-1])
    stopped_in = next((firmware.probed[number].name for number in cut_short), None)
    board = BoardRun(int(np.count_nonzero(~known[:reached])), stopped_in, None)
    first = divergent[min(divergent)] if divergent else None
    return LogComparison(tuple(layers), first, tuple(unpaired), board)


def _profile(firmware: Firmware, run: LoggedRun) -> Profile:
    """Layers whose lines are lost are left out."""
    if not run.ticks_per_second:
        raise InputError("the log's times have no clock rate: give model_print_times one above 0")
    layers = (
        LayerProfile(**vars(layer), seconds=run.ticks[number] / run.ticks_per_second)
        for number, layer in enumerate(firmware.layers)
        if number in run.ticks
    )
    return Profile(tuple(layers), sum(firmware.bank_bytes))
