"""Compiles a meta-policy's deep rules, which cover paths, addresses, callers and state."""
