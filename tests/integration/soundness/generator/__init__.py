"""Small programs from a seed, built to mislead an analysis that prunes too much.

A program is a tree of routines, each a C function `long f(long v)`. The leaves make system calls.
The others choose among their children, or pass a value down, each in one of many ways.
"""
