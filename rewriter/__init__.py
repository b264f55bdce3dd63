"""Writes a policy into an ELF file as a sealed table, and reads such a file back."""
