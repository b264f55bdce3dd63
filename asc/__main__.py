"""Makes `python -m asc` run the `asc` command."""

from asc.commands.main import command

command(prog_name="asc")
