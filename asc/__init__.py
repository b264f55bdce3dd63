"""The `asc` command: its subcommands, and one package for each job that they do."""
