"""What the benchmarks share: a workspace, servers to put under load, timing and statistics."""
