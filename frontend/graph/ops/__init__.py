"""The graph's ops. The set is small on purpose: readers compose everything else from it."""
