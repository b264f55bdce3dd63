"""What the analysis needs to know about machine code."""
