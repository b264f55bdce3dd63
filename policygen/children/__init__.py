"""Derives what the descendants of a program with `children` may execute, and which calls."""
