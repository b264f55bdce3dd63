"""asc record."""

import os
from pathlib import Path

import click

from asc.comparison import engine
from asc.output import FILE, Command
from policygen.errors import AscError
from rewriter.files import staged


@click.command("record", cls=Command, context_settings={"allow_interspersed_args": False})
@click.option("-o", "output", type=FILE, metavar="TRACE", required=True, help="Write to TRACE.")
@engine.patience_option
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(output: Path, patience: float, words: tuple[str, ...]) -> None:
    """Run CMD, and write all that it gets from outside to a trace, for `asc replay`."""
    program = engine.find_program(words[0])
    if output.exists() and (not output.is_file() or output.samefile(program)):
        raise AscError(f"{output} is the program, or no regular file", "name another with -o")
    # It holds all that the program reads, secrets too.
    with staged(output, b"", 0o600) as temporary, temporary.open("wb") as trace:
        os.set_inheritable(trace.fileno(), True)
        options = ["-l", program, "-t", str(trace.fileno()), "-p", engine.milliseconds(patience)]
        engine.run_engine(options, words)
        temporary.replace(output)
