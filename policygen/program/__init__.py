"""Combines the facts of a program's files into the system calls that each site may make."""
