"""Reads the kernel's audit records, for the refusals that no part of asc sees as they happen."""
