"""Puts policies, refusals and the state of this host into words, for people and as JSON."""
