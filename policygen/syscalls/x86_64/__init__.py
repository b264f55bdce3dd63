"""The system calls of Linux on x86-64."""
