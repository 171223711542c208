from functools import partial

import numpy as np

from runner.frontend.compose import control, linear, recurrent, shapes
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import term
from tests.frontend.rewrites.cases.shared import case


def recurrence(build, x, project=lambda row: row):
    weights = constant(build.random(6, 6) / 3)

    def turn(number, carried):
        state = recurrent.Rnn(build, weights)(project(control.row_of(build, x, number)), carried)
        return control.Turn(state, state)

    return control.repeat(build, turn, [constant(np.zeros((2, 6), np.float32))], x.shape[0])


def projected_recurrence(build, channels):
    weights = constant(build.random(6, channels) / channels)
    project = partial(linear.dense, build, Conv(), weights=weights)
    return recurrence(build, build.input(5, 2, channels), project).stacks[0]


@case("hoist_projections", "Conv Loop")
def dense_layer_on_each_turn(build):
    return projected_recurrence(build, 32)


@case("sink_projections", "Loop", saves_memory=True)
def dense_layer_before_a_loop(build):
    projected = linear.dense(build, Conv(), build.input(5, 2, 3), constant(build.random(6, 3)))
    return recurrence(build, projected).stacks[0]


@case("keep_last_rows", "Loop")
def last_output_of_a_loop(build):
    return shapes.index(build, recurrence(build, build.input(5, 2, 6)).stacks[0], [-1])


@case("replace_counters", "Loop")
def loop_that_counts_for_itself(build):
    x = build.input(7, 3)

    def turn(number, carried):
        count, total = carried
        after = build.elementwise(term(count) + 1)
        total = build.elementwise(term(total) + shapes.gather(build, x, count, 0))
        return control.Turn([after, total], proceed=build.elementwise(term(after) < 5))

    return control.loop(build, turn, [constant(0, np.int32), build.input(3)]).carried[1]
