"""The graph: tensors, ops, nodes, and the builder that infers shapes."""
