"""One function per TFLite op, by family. Importing a family registers its ops."""

from runner.frontend.readers.tflite.ops import (  # noqa: F401
    arithmetic,
    conversions,
    linear,
    moves,
    reductions,
)
