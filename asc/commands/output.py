"""Text for people and for programs. Much of it comes from files that others control."""

import json
from pathlib import Path
from typing import Any

import click

from policygen.errors import AscError, as_asc_error
from policygen.phrases import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
FILE = click.Path(path_type=Path, readable=False)
meta_option = click.option(
    "--meta", type=FILE, metavar="FILE", help="Apply this meta-policy, or a shipped one by name."
)
mode_option = click.option(
    "--mode",
    type=click.Choice(["enforce", "audit"]),
    help="Audit explains violations, and lets them run.",
)
_NEEDS_FILLING = 3


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def say_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def warn(text: str) -> None:
    click.echo(printable(f"asc: warning: {text}"), err=True)


def complain(error: AscError) -> None:
    click.echo(printable(f"asc: {error}"), err=True)


def conclude(results: list[dict[str, Any]], as_json: bool) -> None:
    """Ends a command that goes on past a file that fails."""
    if as_json:
        say_json(results)
    if failures := [result for result in results if "error" in result]:
        raise SystemExit(_NEEDS_FILLING if all("template" in f for f in failures) else 1)


class Command(click.Command):
    """Ends with one line and status 1 where there would be a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with as_asc_error():
                return super().invoke(ctx)
        except AscError as error:
            complain(error)
            ctx.exit(1)
