"""Paddle's ops, one function each, by family. Importing a module registers its ops."""

from runner.frontend.readers.paddle.ops import (  # noqa: F401
    binary,
    creation,
    images,
    linear,
    moves,
    normalization,
    quantized,
    recurrent,
    reductions,
    sequences,
    unary,
)
from runner.frontend.readers.paddle.registry import OPS

__all__ = ["OPS"]
