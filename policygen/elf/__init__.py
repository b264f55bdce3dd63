"""Reads ELF files, and finds them as the dynamic loader does."""
