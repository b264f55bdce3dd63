"""Finds the instructions that access protected variables, and places their stubs and hooks."""
