"""Converts a policy into the formats of other sandboxes, which can't check call sites."""
