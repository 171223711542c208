"""Targets, the SIMD vocabulary, and the Numba kernels with their registry."""
