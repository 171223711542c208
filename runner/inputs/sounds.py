"""WAV files, as one array along time. A model does not say its sample rate, so none is changed."""

from pathlib import Path

import numpy as np
import soundfile

from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array, is_float
from runner.frontend.source import Port
from runner.inputs.decoding import Decoded, InputFile, along_time, blaming
from runner.inputs.feeds import real_range

_FULL_SCALE = 2**15  # of 16-bit samples
# A program that records into a pipe cannot know the length, and writes one above this.
_UNKNOWN_LENGTH = 0x7FFF0000
# A quantized input's range as a share of full scale. Calibration on quiet sounds makes it small.
_QUIETEST, _LOUDEST = 1 / 16, 1.1


def read_sound(file: InputFile, port: Port) -> Decoded:
    path = file.path
    file.require_within_limit()
    # The library takes what there is of a file that is cut short.
    if file.start.startswith(b"RIFF"):
        declared = int.from_bytes(file.start[4:8], "little")
        # It may lack the byte that pads an odd length, or count the first 8 bytes by mistake.
        if file.size + 1 < declared + 8 < _UNKNOWN_LENGTH and declared != file.size:
            raise InputError(f"{path} is cut short: it has {file.size:,} of {declared + 8:,} bytes")
    with blaming(path), soundfile.SoundFile(path) as sound:
        frames = sound.read(sound.frames, "float32", always_2d=True)
        rate, steps = sound.samplerate, [f"WAV of {sound.subtype} at {sound.samplerate:,} Hz"]
    if not len(frames):
        raise InputError(f"{path} holds no sound")
    x = _in_channels(path, port, frames, steps)
    return Decoded(_on_scale(path, port, x, steps), tuple(steps), rate)


def _in_channels(path: Path, port: Port, frames: Array, steps: list[str]) -> Array:
    channels = frames.shape[1]
    if (x := along_time(port, frames)) is not None:
        return x
    takes = f"input {port.name!r} takes {shape_text(port.shape)}"
    if (x := along_time(port, frames[:, :1])) is None:
        raise InputError(
            f"{path} has {channels} channel(s) of sound, but {takes}, which is not sound: "
            "the model may take features, such as a spectrogram"
        )
    if (frames != frames[:, :1]).any():
        raise InputError(
            f"{path} has {channels} channels that differ, but {takes}, which is one: "
            "save the channel or the mix that you mean as mono"
        )
    steps.append(f"one of {channels} equal channels")
    return x


def _on_scale(path: Path, port: Port, x: Array, steps: list[str]) -> Array:
    """`x` has full scale at 1. Floats stay real values, for `fit` to quantize."""
    if not np.abs(x).max() <= 2:  # a mix may overshoot a little
        raise InputError(f"{path} has samples far outside -1 to 1, so their scale is unknown")
    peak = 1 if is_float(port.dtype) else max(map(abs, real_range(port)))
    if is_float(port.dtype) or (port.quantization and _QUIETEST <= peak <= _LOUDEST):
        steps.append("samples as -1 to 1")
        return x
    if _QUIETEST <= peak / _FULL_SCALE <= _LOUDEST and real_range(port)[0] < 0:
        steps.append("samples as -32768 to 32767")
        counts = np.rint(x * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1)
        return counts if port.quantization else counts.astype(port.dtype)
    low, high = real_range(port)
    raise InputError(
        f"{path} is sound, but input {port.name!r} takes {port.dtype} for {low:.6g} to {high:.6g}, "
        "which is the scale of neither -1 to 1 nor 16-bit samples"
    )
