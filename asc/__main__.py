from asc.main import command

command(prog_name="asc")
