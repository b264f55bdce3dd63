"""`asc learn` adds rules to a meta-policy by watching a program run."""

import difflib
from pathlib import Path

import click

from asc.commands.output import FILE, Command, print_lines, warn
from asc.commands.progress import analysis_progress
from asc.commands.store_key import store_with_key
from asc.install.learn import learn
from policygen.phrases import printable


def _show_difference(path: Path, old: str, new: str) -> None:
    lines = difflib.unified_diff(
        old.splitlines(), new.splitlines(), str(path), str(path), lineterm="", n=1
    )
    for line in lines:
        click.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[0]))


@click.command("learn", cls=Command, context_settings={"allow_interspersed_args": False})
@click.option(
    "--meta",
    "path",
    type=FILE,
    metavar="FILE",
    required=True,
    help="The meta-policy or template to update.",
)
@click.argument("arguments", metavar="-- CMD...", nargs=-1, required=True)
def command(path: Path, arguments: tuple[str, ...]) -> None:
    """Run CMD unconfined, and add the paths and addresses that it uses to a meta-policy."""
    learned = learn(path, arguments, store_with_key, analysis_progress, warn)
    if learned.new_text == learned.old_text:
        print_lines(f"{path}: nothing new")
    else:
        _show_difference(path, learned.old_text, learned.new_text)
    for warning in learned.warnings:
        warn(warning)
