"""What `asc show` makes of a policy."""
