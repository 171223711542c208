import numpy as np

from runner.frontend.compose import activations, shapes
from runner.frontend.graph.terms import apply, maximum, term
from tests.frontend.rewrites.cases.shared import IMAGE, case


@case("remove_copy", "")
def copy(build):
    return build.elementwise(term(build.input(6)))


@case("absorb_broadcast", "Elementwise")
def sum_with_broadcast(build):
    rows = shapes.broadcast(build, build.input(3), (2, 3))
    return build.elementwise(term(rows) + build.input(2, 3))


@case("fold_constant_steps", "Conv")
def scale_computed_from_constants(build):
    deviation = apply("sqrt", term(np.arange(4, dtype=np.float32)) + 0.5)
    return build.elementwise(term(build.conv(build.input(*IMAGE))) / deviation)


@case("remove_neutral_steps", "")
def neutral_steps(build):
    return build.elementwise(maximum((term(build.input(6)) - 0) * 1, -np.inf))


@case("fold_integer_times_zero", "")
def input_kept_alive(build):
    zero = build.elementwise(term(build.input(dtype=np.int32)) * 0, np.float32)
    return build.elementwise(term(build.input(6)) - zero)


@case("multiply_inside_erf", "Elementwise")
def erf_as_in_gelu(build):
    return build.elementwise(apply("erf", term(build.input(6)) / 2**0.5))


@case("divide_by_power_of_two", "Elementwise")
def quarter(build):
    return build.elementwise(term(build.input(6)) / -4)


def round_trip(build, dtype, zero_point):
    rounded = apply("round_even", term(build.input(40)) * 3e4)
    stored = (rounded + zero_point if zero_point else rounded).cast(dtype).cast(np.float32)
    return build.elementwise((stored - zero_point) * 0.3)


@case("round_within_floats", "Elementwise")
def unsigned_round_trip(build):
    return round_trip(build, np.uint16, 35894)


@case("round_within_floats", "Elementwise")
def signed_round_trip(build):
    return round_trip(build, np.int16, 0)


@case("remove_idle_casts", "Conv")
def half_precision_relu(build):
    y = build.conv(build.input(*IMAGE, dtype=np.float16))
    return build.elementwise(activations.relu(y), np.float16)


@case("maximum_to_leaky_relu", "Elementwise")
def maximum_with_a_fraction(build):
    x = build.input(6)
    return build.elementwise(maximum(build.elementwise(0.2 * term(x)), x))


@case("maximum_to_leaky_relu", "Elementwise")
def maximum_with_the_negative(build):
    x = term(build.input(6))
    return build.elementwise(maximum(x, x * -1))
