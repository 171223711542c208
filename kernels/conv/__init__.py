"""Convolutions, which also run dense layers: the loop nests, their packing, and one epilogue."""
