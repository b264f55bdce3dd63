"""A policy in the formats of other sandboxes, which see no sites."""
