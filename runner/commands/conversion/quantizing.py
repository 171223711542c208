"""Quantizes a model, measures the file that results, and widens layers until it is good enough."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from runner.codegen.host import build_program
from runner.commands.conversion.formats import Format, Original, Written
from runner.commands.conversion.quality import Quality, decibels, measured
from runner.commands.conversion.samples import Samples
from runner.frontend.errors import BudgetError, OptionError, suggestion
from runner.frontend.graph.graph import Graph
from runner.frontend.graph.tensor import Array, Tensor
from runner.frontend.quantizer.calibration import Quantizer
from runner.frontend.quantizer.real_form import real_form
from runner.frontend.quantizer.storage import (
    CONVERT,
    FLOAT32,
    INT8,
    INT16,
    MOVES,
    require_float_filters,
)
from runner.frontend.rewrites import rewrite_graph
from runner.inputs.feeds import real_values
from runner.kernels.targets.hosts import host_target
from runner.model import Model
from runner.output_files import write_files
from runner.planner.planning import make_plan
from runner.scheduler.evaluation import evaluate
from runner.scheduler.instance import Instance

INTEGER_PRECISIONS = {"int8": INT8, "int16x8": INT16}
_WIDER_TYPES = {"int16": INT16, "float32": FLOAT32}
# The multiply-adds that may go into ranking the layers: for the report, and for a search.
_REPORT_EFFORT, _SEARCH_EFFORT = 1e11, 1e12


def quantized(
    model: Model,
    samples: Samples,
    form: Format,
    file_name: str,
    precision: str,
    quantized_io: bool,
    keep: Sequence[str],
    min_snr: float | None,
) -> tuple[Written, Quality]:
    if min_snr is not None and not math.isfinite(min_snr):
        raise OptionError(f"min_snr cannot be {min_snr}; give decibels, such as 20")
    dtype = INTEGER_PRECISIONS[precision]
    next_wider = INT16 if dtype == INT8 else FLOAT32
    source = Original(model.compiler.source, samples.shapes).flat()
    require_float_filters(rewrite_graph(source, evaluate, fuse=False).graph, precision)
    real = real_form(source, evaluate)
    graph = form.layers(real.graph)
    kept = _kept(graph, keep, next_wider)
    batches = (
        [
            real_values(x, p.quantization).astype(FLOAT32) if p.quantization else x
            for x, p in zip(batch, model.inputs, strict=True)
        ]
        for batch in samples.batches("Calibrating")
    )
    quantizer = Quantizer(graph, form.support, dtype, batches, _compiled)
    noise = quantizer.noise_by_layer(kept, _REPORT_EFFORT if min_snr is None else _SEARCH_EFFORT)
    declared = {**graph.inputs, **graph.outputs}
    ports = dict.fromkeys(declared if quantized_io else (), dtype) | dict(real.ports)

    @cache
    def attempt(count: int) -> tuple[Written, Quality]:
        """With this many more layers wide: those that lose most."""
        widened = list(noise)[:count]
        wider = {node.output: next_wider for node in graph.nodes if node.name in widened}
        stored = quantizer.stored_graph(wider | kept, ports)
        written = form.from_stored(stored)
        with TemporaryDirectory(prefix="runner-") as folder:
            paths = form.paths(Path(folder, file_name), ())
            write_files(dict(zip(paths, written.contents, strict=True)))
            figures = measured(model, Model(paths[0]), samples.batches("Measuring"))
        losses = {name: decibels(share) for name, share in list(noise.items())[count:]}
        return written, Quality(*figures, losses, _wider_layers(stored, dtype))

    def snr(count: int) -> float:
        return min(output.snr_db for output in attempt(count)[1].outputs)

    if min_snr is None or snr(0) >= min_snr:
        return attempt(0)
    most = len(noise) if dtype == INT8 else max(0, len(noise) - 1)
    if not snr(most) >= min_snr:
        limit = "every layer in int16" if dtype == INT8 else "all but one layer in float32"
        advice = ". With precision int16x8, layers are widened to float32" if dtype == INT8 else ""
        raise BudgetError(
            f"the outputs reach {snr(most):.1f} dB with {limit}, and not {min_snr:g}{advice}"
        )
    return attempt(bisect_left(range(most), True, 1, key=lambda count: snr(count) >= min_snr))


def _kept(graph: Graph, keep: Sequence[str], usual: np.dtype) -> dict[Tensor, np.dtype]:
    """The results of the layers that `keep` names, and their types."""
    results: dict[str, list[Tensor]] = {name: [x] for name, x in graph.inputs.items()}
    for node in graph.nodes:
        for name in {node.name, *(layer.name for layer in node.layers)}:
            results.setdefault(name, []).append(node.output)
    for name, x in graph.source_tensors.items():
        results.setdefault(name, [x])
    kept = {}
    for item in keep:
        pattern, _, type_name = item.rpartition("=")
        if item in results or not pattern:
            pattern, type_name = item, usual.name
        if type_name not in _WIDER_TYPES:
            raise OptionError(f"a layer can be kept as int16 or float32, unlike in {item!r}")
        names = [pattern] if pattern in results else [n for n in results if fnmatchcase(n, pattern)]
        if not names:
            raise OptionError(f"the model has no layer {pattern!r}{suggestion(pattern, results)}")
        kept.update({x: _WIDER_TYPES[type_name] for name in names for x in results[name]})
    return kept


def _wider_layers(stored: Graph, usual: np.dtype) -> dict[str, str]:
    working = (n for n in stored.nodes if n.op != CONVERT and not isinstance(n.op, MOVES))
    types = ((node.name, node.output.dtype) for node in working)
    return {
        name: dtype.name for name, dtype in types if dtype != usual and dtype in (INT16, FLOAT32)
    }


def _compiled(graph: Graph) -> Callable[[Sequence[Array]], list[Array]]:
    instance = Instance(build_program(make_plan(graph, host_target())))

    def run(arrays: Sequence[Array]) -> list[Array]:
        results = [np.empty((len(arrays[0]), *y.shape), y.dtype) for y in instance.outputs]
        instance.run_samples(list(map(np.ascontiguousarray, arrays)), results, alone=True)
        return results

    return run
