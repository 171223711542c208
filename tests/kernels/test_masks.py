"""Masks that vary are slow before AVX-512, so a line of a known length should need none."""

import re

import numpy as np
import pytest

from runner.codegen import glue, linking
from runner.codegen.constants import ConstantPool
from runner.codegen.routines import lowered_kernels
from runner.codegen.table import tabulate
from runner.frontend.compose import reductions, shapes
from runner.frontend.graph.ops.axes import ArgReduce, Softmax
from runner.planner.planning import make_plan
from tests.support.graphs import HOST_TARGETS, build_graph

LAYERS = {
    "softmax": lambda build, x: build.add(Softmax(), x),
    "argmax": lambda build, x: build.add(ArgReduce("max", 2), x),
    "sum": lambda build, x: reductions.reduce(build, "sum", x, [1]),
    "transpose": lambda build, x: shapes.transpose(build, x, (0, 2, 1)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_whole_vectors_are_not_masked(name, monkeypatch):
    shape = (3, 203, 64) if name == "transpose" else (3, 5, 203)
    graph, target = build_graph(LAYERS[name], {"x": np.zeros(shape, np.float32)}), HOST_TARGETS[0]
    routines = tabulate(make_plan(graph, target), target, ConstantPool(target.alignment)).routines
    monkeypatch.setattr(linking, "loadable_object", lambda module, target: str(module))
    assert routines
    for symbol, routine in routines.items():
        (bitcode,) = lowered_kernels([routine.variant]).values()
        optimized = glue.compile_routine(symbol, routine.kernel_call, bitcode, target)
        kinds = "store" if name == "transpose" else "load|store"  # its last strip may be narrow
        assert not re.search(rf"call .*@llvm\.masked\.({kinds}).* x i1> %", optimized)
