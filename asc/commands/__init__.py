"""One module for each subcommand. They parse arguments and print, and do nothing else."""
