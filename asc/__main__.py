from asc.commands.main import command

command(prog_name="asc")
