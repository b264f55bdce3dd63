"""What the cost model knows about x86-64 instructions."""
