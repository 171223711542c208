"""Races models against one another in Runner, such as one network in two formats."""

from functools import partial

from benchmarks import cases, results
from benchmarks.timing import in_turns


def main() -> None:
    parser = cases.parser_for("versus", __doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2.0, help="spent timing them all")
    args = parser.parse_args()
    calls = {}
    for case in cases.chosen(args):
        model = case.load(threads=args.threads)
        calls[case.name] = partial(model, *case.feeds(model).values())
    times = in_turns(calls, args.seconds, threaded=args.threads > 1)
    best = min(times.values())
    rows = [[name, results.microseconds(t), f"{t / best:.2f}"] for name, t in times.items()]
    results.print_results(args.format, ["model", "microseconds", "over the fastest"], rows, times)


if __name__ == "__main__":
    main()
