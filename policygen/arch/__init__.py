"""What the analysis needs to know about machine code.

`interface` leads to the instruction set. The other modules hold the records that cross that
interface. They load no decoder, so a command that only reads a policy starts quickly.
"""
