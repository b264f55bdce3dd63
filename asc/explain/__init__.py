"""Describes policies, refusals and the state of this host, as text and as JSON."""
