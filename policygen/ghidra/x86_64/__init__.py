"""The parts of the Ghidra pass that are specific to x86-64."""
