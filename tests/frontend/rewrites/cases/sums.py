import numpy as np

from runner.frontend.graph.tensor import Quantization
from runner.frontend.quantized import arithmetic
from runner.frontend.quantized.encoding import Encoding
from tests.frontend.rewrites.cases.shared import case


@case("fit_planes", "Elementwise")
def quantized_sum(build):
    a = build.input(32, 32, dtype=np.int8, quantization=Quantization.per_tensor(0.0371, -9))
    return arithmetic.add(build, a, build.quantized_input(32), Encoding(a.dtype, 0.0613, 4))
