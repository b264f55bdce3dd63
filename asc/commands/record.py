"""asc record."""

import os
from pathlib import Path

import click

from asc.commands.output import FILE, Command
from asc.store.atomic_files import staged
from asc.store.replaceable import check_replaceable, has_mark
from asc.tandem import engine


@click.command("record", cls=Command, context_settings={"allow_interspersed_args": False})
@click.option("-o", "output", type=FILE, metavar="TRACE", required=True, help="Write to TRACE.")
@engine.patience_option
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(output: Path, patience: float, words: tuple[str, ...]) -> None:
    """Run CMD, and write all that it gets from outside to a trace, for `asc replay`."""
    program = engine.find_program(words[0])
    check_replaceable(output, "trace", has_mark(b"asc-trace\0"), "-o")
    # It holds all that the program reads, secrets too.
    with staged(output, b"", 0o600) as file, file.path.open("wb") as trace:
        os.set_inheritable(trace.fileno(), True)
        options = ["-l", program, "-t", str(trace.fileno()), "-p", engine.milliseconds(patience)]
        engine.run_engine(options, words)
        file.publish()
