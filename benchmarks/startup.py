"""Times the whole process of `python -m runner MODEL INPUT`, with three kinds of cache.

"first ever" has an empty cache. "new model" has what the other models given have left in theirs,
so it needs two or more. "warm" is the median of runs on the model's own cache.
"""

import os
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import cases, results
from benchmarks.timing import seconds_per_call
from runner.inputs.array_files import write_arrays
from runner.model import Model

WARM_RUNS = 9


def process_seconds(case: cases.Case, inputs: Path, cache: Path) -> float:
    flags = [f"--{name}={value}" for name, value in case.options.items()]
    command = [sys.executable, "-m", "runner", str(case.path), str(inputs), *flags]
    environment = os.environ | {"RUNNER_CACHE_DIR": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    run = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
    return seconds_per_call(run)


def measure(chosen: list[cases.Case], folder: Path) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {}
    caches = {case.name: folder / str(number) for number, case in enumerate(chosen)}
    for case in chosen:
        inputs, cache = caches[case.name].with_suffix(".npz"), caches[case.name]
        write_arrays(inputs, case.feeds(Model(case.path)))
        first, *warm = (process_seconds(case, inputs, cache) for _ in range(1 + WARM_RUNS))
        times[case.name] = {"first ever": first, "warm": statistics.median(warm)}
    for case in chosen if len(chosen) > 1 else ():
        with TemporaryDirectory() as merged:
            for other in times.keys() - {case.name}:
                shutil.copytree(caches[other], merged, dirs_exist_ok=True)
            inputs = caches[case.name].with_suffix(".npz")
            times[case.name]["new model"] = process_seconds(case, inputs, Path(merged))
    return times


def main() -> None:
    args = cases.parser_for("startup", __doc__).parse_args()
    with TemporaryDirectory() as folder:
        times = measure(cases.chosen(args), Path(folder))
    kinds = ("warm", "new model", "first ever")
    rows = [[name, *(f"{t[k]:.2f}" if k in t else "" for k in kinds)] for name, t in times.items()]
    results.print_results(args.format, ["model", *kinds], rows, times, ["Times are seconds."])


if __name__ == "__main__":
    main()
