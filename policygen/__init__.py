"""ELF files to facts, and facts to a policy."""
