"""Turns what a program did in an audited run into entries of its meta-policy."""
