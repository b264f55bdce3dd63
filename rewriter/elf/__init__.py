"""Adds a segment to an ELF file, and leaves its code and data at their addresses."""
