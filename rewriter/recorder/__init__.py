"""Writes the stubs and records that a program with protected variables needs."""
