"""A policy and a key to a hardened ELF file."""
