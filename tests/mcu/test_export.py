"""Exports, linked by GCC and booted in QEMU as a user's firmware would be."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import runner
from runner.mcu.machines import qemu
from tests.support import tflite_layers
from tests.support.commands import CALIBRATION, INPUT, MODEL, json_of, onnx_file, refusal
from tests.support.tflite_writer import Writer

GCC = "arm-none-eabi-gcc"
needs_toolchain = pytest.mark.skipif(
    not (shutil.which(GCC) and qemu.is_installed()), reason="needs GCC for Arm, and QEMU"
)

# The board, where it boots from, and its RAM.
BOARDS = {
    "cortex-m0plus": ("mps2-an385", 0, 0x2000_0000),
    "cortex-m4": ("mps2-an386", 0, 0x2000_0000),
    "cortex-m7": ("mps2-an500", 0, 0x2000_0000),
    "cortex-m33": ("mps2-an505", 0x1000_0000, 0x3800_0000),
    "cortex-m55": ("mps3-an547", 0, 0x2000_0000),
}


def boot(folder, target, x):
    board, flash, ram = BOARDS[target]
    (folder / "input.h").write_text(f"const uint8_t input[] = {{{str(list(x.tobytes()))[1:-1]}}};")
    sections = f"--section-start=.vectors={flash:#x},-Ttext={flash + 64:#x},-Tbss={ram:#x}"
    abi = "soft" if target == "cortex-m0plus" else "hard"
    flags = f"-mcpu={target} -mfloat-abi={abi} -O2 -Wall -Werror -ffreestanding -nostdlib -I."
    files = [Path(__file__).with_name("boot.c"), "first.o", "second.o"]
    link = f"-Wl,--fatal-warnings,-estart,{sections}"
    subprocess.run([GCC, *flags.split(), link, *files], cwd=folder, check=True)
    options = f"-M {board} -nodefaults -display none -semihosting -kernel a.out"
    return subprocess.run(
        [qemu.PROGRAM, *options.split()], cwd=folder, capture_output=True, text=True, timeout=60
    )


def stateful_model(folder):
    writer = Writer.seeded()
    tflite_layers.lstm(writer, writer.input((1, 2, 4), np.int8), 4)
    return writer.save(folder)


@pytest.mark.slow
@needs_toolchain
@pytest.mark.parametrize("target", BOARDS)
def test_two_models_link_into_one_program_and_give_the_hosts_output(target, tmp_path):
    digits = tmp_path / "digits.pb"
    runner.convert(MODEL, digits, precision="int8", calibrate=CALIBRATION)
    other = MODEL if target in ("cortex-m4", "cortex-m55") else stateful_model(tmp_path)
    for name, words in (("first", (digits, "--quantized-io")), ("second", (other,))):
        json_of("export", *words, "--target", target, "--name", name, "-o", tmp_path)
    x = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 1), np.int8)
    booted = boot(tmp_path, target, x)
    assert booted.returncode == 0, booted.stderr
    assert booted.stderr.endswith(runner.load(digits, quantized_io=True)(x).tobytes().hex())

    header = tmp_path / "second.h"
    wrong = re.sub(
        r"(test_output0\[\] = \{\n)\d+, \d+, \d+, \d+", r"\g<1>9, 9, 99, 64", header.read_text()
    )
    header.write_text(wrong)
    assert boot(tmp_path, target, x).returncode == 1


def test_names_from_the_file_stay_inert(tmp_path):
    name = 'x */\n#error "out"\n/* \\ ??/ é'
    model = onnx_file(tmp_path / "odd.onnx", "y = Neg(x)", {"x": np.ones(4, np.float32)})
    odd = onnx.load(model)
    odd.graph.input[0].name = odd.graph.node[0].input[0] = name
    onnx.save(odd, model)
    report = json_of("export", model, "--target", "cortex-m4", "-o", tmp_path / "new" / "folder")
    header = Path(report["files"][1]).read_text("ascii")
    assert '/* "x _/__error _out__/_ _ __/ _" float32 [4] */\n' in header
    assert f"#define MODEL_ARENA_BYTES {report['arena_bytes']}\n" in header


def test_refusals_write_nothing(tmp_path):
    words = ("export", MODEL, INPUT, "-o", tmp_path / "out")
    assert "needs a microcontroller" in refusal(*words)
    assert "C identifier" in refusal(*words, "--target", "cortex-m4", "--name", "../x")
    assert not list(tmp_path.iterdir())


def test_tflite_with_an_offline_plan(tmp_path):
    report = json_of("export", stateful_model(tmp_path), "--tflite", "-o", tmp_path / "out")
    assert b"OfflineMemoryAllocation" in Path(report["file"]).read_bytes()
