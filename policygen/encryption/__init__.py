"""Which bytes of a program can be encrypted."""
