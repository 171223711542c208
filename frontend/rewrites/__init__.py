"""Rewrites that make a graph cheaper to run. docs/rewrites.md says what they keep exact."""

from collections import Counter
from collections.abc import Callable, Set
from dataclasses import replace
from typing import NamedTuple

from runner.frontend.errors import OptionError
from runner.frontend.graph.graph import Evaluate, Graph
from runner.frontend.rewrites import (
    attention,
    borders,
    chains,
    convolutions,
    embeddings,
    epilogues,
    finishing,
    moves,
    norms,
    pools,
    prologues,
    quantization,
    steps,
    transposes,
)
from runner.frontend.rewrites.activations import fuse_activation
from runner.frontend.rewrites.constant_channels import fold_constant_channels
from runner.frontend.rewrites.constants import check_folded_indices, fold_constants
from runner.frontend.rewrites.control import dequantize_in_bodies, trim_bodies, with_bodies
from runner.frontend.rewrites.driver import apply_rules
from runner.frontend.rewrites.duplicates import merge_duplicates
from runner.frontend.rewrites.equal_steps import merge_equal_steps
from runner.frontend.rewrites.loops import (
    hoist_projections,
    keep_last_rows,
    replace_counters,
    sink_projections,
)
from runner.frontend.rewrites.rule import Rule, rules_in
from runner.frontend.rewrites.shifts import shift_states
from runner.frontend.rewrites.sliding import REUSE_ROWS, slide_windows
from runner.frontend.rewrites.sums import fit_planes
from runner.frontend.rewrites.tables import tabulate
from runner.frontend.rewrites.upright import turn_time_into_rows

# A stage is one sweep with a set of rules, or a function that needs to see the whole graph.
Stage = tuple[Rule, ...] | Callable[[Graph, Evaluate, Counter[str]], Graph]

# Of a sweep's rules the first that applies is taken. Looking into steps costs most, so it is last.
_FUSION = (
    quantization.fuse_quantization,  # where it had to wait for a batch norm to be folded
    *rules_in(moves, borders, convolutions, prologues, epilogues, chains),
    transposes.sink_transpose_through_elementwise,
)
_STAGES: tuple[Stage, ...] = (
    rules_in(moves, transposes),
    merge_duplicates,
    _FUSION + rules_in(pools, steps),
    tabulate,
    fit_planes,
    _FUSION + rules_in(attention, norms, embeddings, finishing, steps),
    tabulate,  # again, where branches from one 8-bit tensor have only now become one expression
    (merge_equal_steps,),
    fold_constants,
    fold_constant_channels,
)
# These come before constants are folded, while quantized weights are still integers.
_ON_CONVERSIONS = rules_in(quantization)
# These come next, while loops are as the reader left them. Of the last two, only one runs.
_ON_LOOPS = (replace_counters, keep_last_rows, hoist_projections, sink_projections)


# Devices and other formats lack the layers that these make, or gain nothing by them.
_FOR_HOST = {
    quantization.multiply_wide_integers.name,
    attention.fuse_attention.name,
    norms.fuse_norm.name,
    pools.separate_max_pool.name,
    merge_equal_steps.name,
    fuse_activation.name,
    finishing.reshape_before_slicing.name,
}

_NAMES = frozenset(
    name
    for stage in (_ON_CONVERSIONS, dequantize_in_bodies, *_ON_LOOPS, *_STAGES)
    for name in ([rule.name for rule in stage] if isinstance(stage, tuple) else [stage.__name__])
)
# What `skip` may name.
_LAST = {REUSE_ROWS, shift_states.__name__, turn_time_into_rows.name, fuse_activation.name}
REWRITE_NAMES = (_NAMES | _LAST) - {fold_constants.__name__}


class Rewritten(NamedTuple):
    graph: Graph
    fired: Counter[str]  # how often each rewrite applied, by name


def rewrite_graph(
    graph: Graph,
    evaluate: Evaluate,
    *,
    fuse: bool = True,
    skip: Set[str] = frozenset(),
    saves_memory: bool = False,
    has_one_size: bool = False,
    for_cascades: bool = False,
    for_host: bool = False,
) -> Rewritten:
    """`skip` names rewrites to leave out. Without `fuse`, dead and constant nodes go, and quantized
    layers run on integers, even if their floats are wanted too: that decides how they round.
    Only if the model `has_one_size` may state change its shape, since all sizes share that.

    `evaluate` is given graphs of constant nodes, and must run them as they are.
    """
    if unknown := skip - REWRITE_NAMES:
        raise OptionError(f"{min(unknown)!r} is not a rewrite that can be skipped")
    skip = skip if for_host else {*skip, *_FOR_HOST}
    live = replace(graph.without_dead_nodes(), source_tensors={})
    dead = len(graph.nodes) - len(live.nodes)
    fired: Counter[str] = Counter(remove_dead_nodes=dead) if dead else Counter()
    if quantization.has_conversions(live):
        rules = [rule for rule in _ON_CONVERSIONS if rule.name not in skip]
        live = apply_rules(live, rules, evaluate, fired, may_repeat_work=not fuse)
        if dequantize_in_bodies.__name__ not in skip:
            live = dequantize_in_bodies(live, evaluate, fired)
    graph = trim_bodies(fold_constants(trim_bodies(live), evaluate, fired))
    unwanted = hoist_projections if saves_memory else sink_projections
    for rewrite in _ON_LOOPS:
        if fuse and rewrite is not unwanted and rewrite.__name__ not in skip:
            graph = trim_bodies(rewrite(graph, evaluate, fired))

    def rewrite_body(body: Graph) -> Graph:
        inner = rewrite_graph(
            body, evaluate, fuse=fuse, skip=skip, saves_memory=saves_memory, for_host=for_host
        )
        fired.update(inner.fired)
        return inner.graph

    graph = trim_bodies(with_bodies(graph, rewrite_body))
    stages = _STAGES if fuse else ()
    for stage in stages:
        if isinstance(stage, tuple):
            rules = [rule for rule in stage if rule.name not in skip]
            graph = apply_rules(graph, rules, evaluate, fired)
        elif stage.__name__ not in skip:
            graph = stage(graph, evaluate, fired)
    graph = slide_windows(graph, evaluate, fired, reuses_rows=fuse and REUSE_ROWS not in skip)
    if fuse and has_one_size and shift_states.__name__ not in skip:
        graph = shift_states(graph, fired)
    if fuse and for_cascades and turn_time_into_rows.name not in skip:
        graph = apply_rules(graph, [turn_time_into_rows, moves.merge_reshapes], evaluate, fired)
    if fuse and fuse_activation.name not in skip:
        graph = apply_rules(graph, [fuse_activation], evaluate, fired)
    check_folded_indices(graph, evaluate)
    return Rewritten(graph, fired)
