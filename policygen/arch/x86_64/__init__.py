"""What the analysis knows about x86-64."""
