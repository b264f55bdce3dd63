"""What the work with Ghidra has to know about x86-64."""
