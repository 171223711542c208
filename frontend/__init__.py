"""From a model file to a small, format-free graph."""
