"""Installs the package as users would, in an environment that has nothing else."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support.commands import INPUT, MODEL, ROOT

pytestmark = pytest.mark.slow

_OWN_FILES = "from importlib.metadata import files; print(*files('arena-runner'), sep='\\n')"


def output_of(*words, folder):
    return subprocess.check_output(words, cwd=folder, text=True)


@pytest.fixture
def sources(tmp_path):
    """A wheel, an sdist and a git URL, each of the files that git would commit."""
    clone = tmp_path / "clone"
    untracked = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".git", *untracked))
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        output_of("git", *words, folder=clone)
    output_of(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", folder=clone)
    return [*tmp_path.glob("dist/*.whl"), *tmp_path.glob("dist/*.tar.gz"), f"git+{clone.as_uri()}"]


def test_each_kind_of_install_runs_anywhere_and_adds_one_name(sources, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python, pip, script = (tmp_path / "env" / "bin" / name for name in ("python", "pip", "runner"))
    modules = {
        f"runner/{path.relative_to(ROOT / 'runner')}"
        for part in (ROOT / "runner").iterdir()
        for path in (part.rglob("*.py") if part.is_dir() else [part])
    }
    assert len(sources) == 3
    for source in sources:
        output_of(pip, "install", source, folder=tmp_path)
        installed = set(output_of(python, "-c", _OWN_FILES, folder=tmp_path).splitlines())
        assert modules <= installed
        names = {path.split("/")[0] for path in installed if ".dist-info/" not in path}
        assert names == {"runner", ".."}  # ".." leads to the script
        for program in ([script], [python, "-m", "runner"]):
            result = json.loads(output_of(*program, MODEL, INPUT, "--json", folder=tmp_path))
            assert result["outputs"][0]["top"][0]["index"] == [0, 6]
        output_of(pip, "uninstall", "--yes", "arena-runner", folder=tmp_path)
