"""What `asc tandem`, `asc record` and `asc replay` share."""
