"""Whatever happens to the cache, a run gives the right answer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import runner
from runner.codegen import cache
from tests.support.platforms import IS_WINDOWS

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
SAMPLE = np.load(EXAMPLES / "input.npy")
PRINT_RESULT = """
import sys, numpy, runner
y = runner.load(sys.argv[1])(numpy.load(sys.argv[2]))
print(y.tobytes().hex(), "numba" in sys.modules)
"""


@pytest.fixture(scope="module")
def expected():
    return runner.load(EXAMPLES / "model.pb")(SAMPLE)


@pytest.fixture
def folder(tmp_path, monkeypatch, expected):
    """An empty cache."""
    monkeypatch.setenv("RUNNER_CACHE_DIR", str(tmp_path / "cache"))
    return cache.directory()


@pytest.fixture
def model(tmp_path):
    for name in ("model.pb", "model.data"):
        shutil.copy(EXAMPLES / name, tmp_path)
    return tmp_path / "model.pb"


def start(model, cwd=ROOT):
    command = [sys.executable, "-c", PRINT_RESULT, model, EXAMPLES / "input.npy"]
    return subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True)


def finish(process):
    result, used_numba = process.communicate()[0].split()
    return np.frombuffer(bytes.fromhex(result), np.float32)[None], used_numba == "True"


def test_a_warm_start_does_not_load_the_compiler(expected):
    result, used_numba = finish(start(EXAMPLES / "model.pb"))
    np.testing.assert_array_equal(result, expected)
    assert not used_numba


@pytest.mark.parametrize("name", ["model.pb", "model.onnx"])
def test_a_model_without_bfloat16_does_not_wait_for_its_package(name):
    script = (
        "import runner, sys\nrunner.load(sys.argv[1]).plan()\nprint('ml_dtypes' in sys.modules)"
    )
    command = [sys.executable, "-c", script, EXAMPLES / name]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == "False"


@pytest.mark.parametrize("damage", ["truncate", "flip", "swap"])
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.write("a", b"first entry")
    cache.write("b", b"other entry")
    whole = (folder / "a").read_bytes()
    assert cache.read("a") == b"first entry"
    damaged = {
        "truncate": whole[:-1],
        "flip": whole[:-1] + b"?",
        "swap": (folder / "b").read_bytes(),
    }
    (folder / "a").write_bytes(damaged[damage])
    assert cache.read("a") is None


def test_a_failed_write_leaves_nothing(folder, monkeypatch):
    def disk_full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", disk_full)
    cache.write("a", b"entry")
    assert not list(folder.iterdir())


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    for age, key in enumerate("abc"):
        cache.write(key, bytes(1000))
        os.utime(folder / key, (age, age))
    cache.read("a")
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache.write("d", bytes(1000))
    assert sorted(path.name for path in folder.iterdir()) == ["a", "d"]


def test_changed_weights_are_noticed(model, expected):
    np.testing.assert_array_equal(runner.load(model)(SAMPLE), expected)
    weights = model.with_suffix(".data")
    stamp = weights.stat()
    weights.write_bytes(bytes(stamp.st_size))
    os.utime(weights, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    np.testing.assert_allclose(runner.load(model)(SAMPLE), 0.1)


def test_a_loaded_model_outlives_its_files(model, expected, folder):
    loaded = runner.load(model)
    model.with_suffix(".data").write_bytes(b"")
    np.testing.assert_array_equal(loaded(SAMPLE), expected)
    if IS_WINDOWS:  # the model has a copy
        traced = loaded.trace(SAMPLE)[loaded.outputs[0].name]
        np.testing.assert_allclose(traced, expected, rtol=1e-4)
    else:
        with pytest.raises(runner.ModelError, match="changed since it was loaded"):
            loaded.trace(SAMPLE)


@pytest.mark.slow
def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch, expected):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RUNNER_CACHE_DIR", str(tmp_path / "file" / "cache"))
    np.testing.assert_array_equal(runner.load(EXAMPLES / "model.pb")(SAMPLE), expected)


@pytest.mark.slow
def test_compiling_together_after_a_kill_and_then_damage(folder, model, expected):
    killed = start(model)
    while killed.poll() is None and not (folder.exists() and len(list(folder.iterdir())) > 2):
        pass
    killed.kill()
    killed.communicate()
    for process in [start(model), start(model)]:
        np.testing.assert_array_equal(finish(process)[0], expected)
    for entry in folder.iterdir():
        entry.write_bytes(entry.read_bytes()[:-7])
    np.testing.assert_array_equal(finish(start(model))[0], expected)


@pytest.mark.slow
def test_a_changed_kernel_helper_never_runs_stale_code(tmp_path, expected):
    shutil.copytree(ROOT / "runner", tmp_path / "runner")
    np.testing.assert_array_equal(finish(start(EXAMPLES / "model.pb", tmp_path))[0], expected)
    helper = tmp_path / "runner" / "kernels" / "elementwise" / "transcendental.py"
    helper.write_text(helper.read_text().replace("maximum(x, -104.0)", "maximum(x, 0.0)"))
    np.testing.assert_allclose(finish(start(EXAMPLES / "model.pb", tmp_path))[0], 0.1)
