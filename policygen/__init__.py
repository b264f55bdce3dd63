"""The analysis, which turns ELF files into facts, and facts into a policy."""
