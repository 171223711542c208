"""Layers that several formats have, composed from the graph's ops. Each takes the builder first."""
