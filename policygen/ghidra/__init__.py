"""A second opinion from headless Ghidra, for `asc-install --ghidra`."""
