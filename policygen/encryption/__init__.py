"""Decides which bytes of a program can be encrypted."""
