"""Hardens programs, and keeps them hardened: install, learn, seal, refresh, forget and undo."""
