"""Generates the stubs' machine code for x86-64."""
