"""Primitives for Cortex-M cores with the DSP instructions, and for Helium."""
