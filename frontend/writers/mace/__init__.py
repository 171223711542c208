"""Writes a graph as a MACE model: `lowering` gives layers, and `serialize` gives the file."""
