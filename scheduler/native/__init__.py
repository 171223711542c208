"""From kernels to machine code: Numba types each once, and LLVM specialises it for each layer."""
