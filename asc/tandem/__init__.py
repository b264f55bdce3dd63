"""Runs a program against the recorded or live calls of another, and reports where they differ."""
