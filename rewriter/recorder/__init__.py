"""The stubs and records that a program with protected variables gets."""
