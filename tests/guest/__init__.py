"""Runs commands in a QEMU guest, the only place where the tests attach eBPF programs."""
