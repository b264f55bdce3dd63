"""From what a program did to entries of its meta-policy."""
