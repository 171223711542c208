"""Races `run_batch` on all cores against a Python loop of single calls."""

import numpy as np

from benchmarks import cases, results
from benchmarks.timing import in_turns


def measure(case: cases.Case, samples: int, seconds: float) -> dict[str, float]:
    model = case.load()
    batch = {name: np.stack([x] * samples) for name, x in case.feeds(model).items()}
    singles = list(zip(*([x[i, ...] for i in range(samples)] for x in batch.values()), strict=True))
    calls = {
        "loop": lambda: [model(*arrays) for arrays in singles],
        "run_batch": lambda: model.run_batch(batch),
    }
    return {name: t / samples for name, t in in_turns(calls, seconds, threaded=False).items()}


def main() -> None:
    parser = cases.parser_for("batch", __doc__)
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=1.0, help="spent timing each model")
    args = parser.parse_args()
    times = {case.name: measure(case, args.samples, args.seconds) for case in cases.chosen(args)}
    rows = [
        [name, *map(results.microseconds, t.values()), f"{t['loop'] / t['run_batch']:.2f}"]
        for name, t in times.items()
    ]
    titles = ["model", "loop", "run_batch", "ratio"]
    results.print_results(args.format, titles, rows, times, ["Times are microseconds a sample."])


if __name__ == "__main__":
    main()
