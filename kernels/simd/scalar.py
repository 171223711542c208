"""Words for cores with 32-bit registers and few of them."""

from typing import Any

from runner.kernels.simd.ir import Form
from runner.kernels.simd.operators import as_vector
from runner.kernels.simd.types import element_of
from runner.kernels.simd.words import Word, word


@word
def scalar(number: Any, like: Any) -> Word:
    """A number as a vector of one lane, whose arithmetic then keeps to the type of `like`."""
    form = Form(element_of(like), 1)
    return Word(form, lambda build, value, _: as_vector(build, value, number, form))
