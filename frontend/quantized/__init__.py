"""Integer arithmetic as TFLite Micro computes it, spelled as terms over stored values.

A function that makes a tensor takes the builder, its operands, and the `Encoding` of its result.
"""
