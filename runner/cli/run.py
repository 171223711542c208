"""`runner MODEL INPUT...`"""

import argparse
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.cli import flags
from runner.cli.outputs import OutputReport, print_outputs
from runner.cli.report import Report
from runner.cli.trace import write_trace
from runner.codegen.progress import tracked
from runner.display.text import duration
from runner.frontend.graph.tensor import Array
from runner.inputs.array_files import check_destination, write_arrays
from runner.model import Model
from runner.results import Profile

# A first call is several times slower than the next, so a small model is repeated unasked.
_UNASKED_SECONDS, _UNASKED_REPEATS = 0.01, 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser)
    flags.add_output(parser)
    flags.add_class_names(parser)
    add = parser.add_argument
    add("--repeat", metavar="N", type=flags.positive, help="time N runs, and report the median")
    add("--profile", action="store_true", help="show each layer's kernel, time and memory")
    add("--trace", metavar="FILE", type=Path, help="write a timeline for Perfetto or Chrome")
    flags.add_options(parser)


def execute(args: argparse.Namespace) -> Report:
    model = flags.open_model(args, [args.output, args.trace])
    given, _, files = model.read(args.inputs)
    if args.output:
        check_destination(args.output, len(model.outputs))
    arrays, has_samples, _ = model.fit(given)
    feeds = {
        port.name: x.reshape(given[port.name].shape)
        for port, x in zip(model.inputs, arrays, strict=True)
    }
    report = OutputReport(model, feeds, files, args.class_names)

    outputs, times = _timed(model, feeds, args.repeat)
    summaries = report.summarize(outputs)
    if args.output:
        write_arrays(args.output, outputs)
    data: dict[str, Any] = {
        "format": model.format,
        "arithmetic": model.arithmetic,
        "target": model.compiler.options.target,
        "outputs": summaries,
        "samples": len(arrays[0]) if has_samples else 1,
        "runs": len(times),
        "seconds": sorted(times)[len(times) // 2],
    }
    if args.profile:
        measured = model.profile(feeds, args.repeat or _profile_repeats(data))
        data |= {"arena_bytes": measured.arena_bytes, "layers": measured.layers}
    if args.trace:
        write_trace(args.trace, model, feeds)

    def show() -> None:
        if args.profile:
            _show_profile(measured)
        print_outputs(summaries)
        print(_timing_text(data))

    return Report(data, show)


def _show_profile(profile: Profile) -> None:
    """Its imports load rich, which a plain run does without."""
    from runner.display.profile import profile_view
    from runner.display.tables import show

    show(profile_view(profile), "")


def _timed(
    model: Model, feeds: Mapping[str, Array], repeat: int | None
) -> tuple[dict[str, Array], list[float]]:
    """The first run's outputs, since a model with state gives others later, and each run's time."""
    model.prepare(feeds)
    first, times, limit = None, [], repeat or _UNASKED_REPEATS
    for _ in tracked(range(limit), "Repeating", repeat or 0):
        began = time.perf_counter()
        outputs = model.run(feeds)
        times.append(time.perf_counter() - began)
        first = first or outputs
        if not repeat and sum(times) > _UNASKED_SECONDS:
            break
    return first or {}, times


def _profile_repeats(data: Mapping[str, Any]) -> int:
    """As many as take a twentieth of a second."""
    return int(np.clip(0.05 * data["samples"] / data["seconds"], 3, 200))


def _timing_text(data: Mapping[str, Any]) -> str:
    text = duration(data["seconds"])
    if data["samples"] != 1:
        text += f" for {data['samples']:,} samples"
    text += f" (median of {data['runs']:,} runs)" if data["runs"] > 1 else " (one run)"
    plan = "" if data["target"] == "host" else f", the plan for {data['target']} on this host"
    return f"{text}, {data['arithmetic']} arithmetic{plan}"
