"""Reading ELF files, and finding them as the dynamic loader does."""
