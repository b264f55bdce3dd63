"""Gets a second opinion on system calls from headless Ghidra, for `asc-install --ghidra`."""
