"""The way of a model: file, graph, rewritten graph, plan. A warm start never imports this."""

from collections.abc import Hashable, Mapping, MutableMapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from runner.codegen.cores import usable_cores
from runner.frontend import limits
from runner.frontend.compose.counted import with_shape_outputs
from runner.frontend.errors import ModelError, OptionError
from runner.frontend.graph.batching import keeps_samples_apart
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Graph
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.tensor import Array, Shape, Tensor
from runner.frontend.rewrites import Rewritten, rewrite_graph
from runner.frontend.rewrites.camera_rows import with_row_reader
from runner.frontend.rewrites.quantized_io import drop_outer_conversions
from runner.frontend.source import Source
from runner.kernels.targets import find_target
from runner.options import Options
from runner.planner.budget import OverBudget
from runner.planner.device.goals import FlashBudget
from runner.planner.plan import Plan
from runner.planner.planning import make_plan
from runner.scheduler.evaluation import evaluate

if TYPE_CHECKING:
    from runner.mcu.firmware import Firmware


class Translated(NamedTuple):
    graph: Graph
    deciding_inputs: frozenset[str]


def translate(
    source: Source, options: Options, shapes: Mapping[str, Shape], values: Mapping[str, Array]
) -> Translated:
    """The file's graph for inputs of these shapes. `values` are those inputs, where known."""
    inputs = {
        port.name: Tensor(shapes[port.name], port.dtype, port.quantization, name=port.name)
        for port in source.inputs
    }
    build = Builder(inputs, evaluate, values)
    outputs = source.translate(build)
    in_order = {port.name: outputs[port.name] for port in source.outputs}
    build.source_tensors = with_shape_outputs(build, build.source_tensors)  # for a trace
    graph = build.finish(with_shape_outputs(build, in_order))
    if options.quantized_io:
        graph = drop_outer_conversions(graph, evaluate)
    return Translated(graph, frozenset(build.deciding_inputs))


def may_split(
    source: Source, options: Options, shapes: Mapping[str, Shape], values: Mapping[str, Array]
) -> bool:
    """See `Compiler.may_split`. All the shapes start with the number of samples."""

    def graph(count: int) -> Graph:
        batch = {name: (count, *shape[1:]) for name, shape in shapes.items()}
        read = translate(source, options, batch, {n: x[:count] for n, x in values.items()}).graph
        return rewrite_graph(read, evaluate, fuse=False).graph

    single = graph(1)
    largest = max(x.nbytes for x in (*single.inputs.values(), *single.producers))
    count = min(next(iter(shapes.values()))[0], limits.MAX_TENSOR_BYTES // max(largest, 1))
    try:
        return bool(single.states) or keeps_samples_apart(single, graph(count), count)
    except ModelError:
        return True


def sums_floats(graph: Graph) -> bool:
    """Whether some result may depend on the order in which a kernel adds."""
    in_one_order = Elementwise | Broadcast | Concat | Gather | Pad | Reshape | Slice | Transpose
    return any(
        node.input.is_float and not isinstance(node.op, in_one_order) for node in graph.nodes
    )


def rewrite(graph: Graph, source: Source, options: Options, fuse: bool = True) -> Rewritten:
    """Gives the graph that will run."""
    skip, is_device = frozenset(options.skip_rewrites), find_target(options.target).is_device
    result = rewrite_graph(
        graph,
        evaluate,
        fuse=fuse,
        skip=skip,
        saves_memory=options.saves_memory,
        has_one_size=all(x.shape is not None and None not in x.shape[1:] for x in source.inputs),
        for_cascades=options.saves_memory and is_device,
        for_host=not is_device,
    )
    if options.precision == "bf16" or source.stores_bfloat16:
        from runner.frontend.rewrites.bfloat16 import store_as_bfloat16

        truncate = not (options.precision or source.rounds_bfloat16)
        return result._replace(graph=store_as_bfloat16(result.graph, truncate=truncate))
    return result


def graph_to_plan(graph: Graph, source: Source, options: Options) -> Graph:
    return rewrite(with_row_reader(graph) if options.feed_rows else graph, source, options).graph


def plan_graph(
    graph: Graph,
    source: Source,
    options: Options,
    packed: MutableMapping[Hashable, Any] | None = None,
) -> Plan:
    """With `packed`, which the plans for other input sizes share, the plan is resizable."""
    banks, flash = options.budgets
    is_device = find_target(options.target).is_device
    if len(banks) > 1 and not is_device:
        raise OptionError("banks of RAM need a microcontroller as the target")
    if flash is not None and not is_device:
        raise OptionError("a flash budget needs a microcontroller as the target")
    try:
        return plan_rewritten(graph_to_plan(graph, source, options), options, packed)
    except OverBudget:
        if options.saves_memory:
            raise
    # The part's own RAM is too small for the graph as it is rewritten for speed.
    return plan_graph(graph, source, replace(options, ram=banks[0]), packed)


def plan_rewritten(
    graph: Graph, options: Options, packed: MutableMapping[Hashable, Any] | None
) -> Plan:
    threads = options.threads or (1 if options.saves_memory else usable_cores())  # they take more
    banks, flash = options.budgets
    return make_plan(
        graph,
        replace(find_target(options.target), resizable=packed is not None),
        options.kernels,
        options.optimize,
        banks,
        threads,
        only_useful_threads=not options.threads,
        packed=packed,
        flash=None if flash is None else FlashBudget(flash, _flash_bytes),
        stack_of=lambda plan: _firmware(plan).stack_bytes,
    )


def _flash_bytes(plan: Plan) -> int:
    return _firmware(plan).flash_bytes


def _firmware(plan: Plan) -> "Firmware":
    from runner.codegen.firmware.build import build_firmware
    from runner.mcu.firmware import Firmware

    return Firmware.of(build_firmware(plan))


def plan_trace(graph: Graph, source: Source, options: Options) -> Plan:
    """An unfused plan, whose outputs are all the tensors of the source model."""
    exposed = replace(graph, outputs={**graph.inputs, **graph.source_tensors, **graph.outputs})
    return make_plan(rewrite(exposed, source, options, fuse=False)[0], find_target("host"))
