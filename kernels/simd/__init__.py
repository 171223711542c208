"""The SIMD vocabulary: all that a kernel may use besides Python's integers and control flow.

Vectors have Python's arithmetic, bitwise and comparison operators. These never widen, and a scalar
operand takes the vector's type. A vector of one lane is a plain scalar, so the same kernel serves
a microcontroller. Pointers have `+` (in elements) and `[]`.

It is split by what needs Numba: `types`, `operators`, `memory`, `loops` and `lanewise` teach Numba
the vocabulary, and `ir` and `primitives` are plain LLVM IR, which the linker also uses.
"""
