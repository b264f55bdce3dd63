"""The list of subcommands."""

from click.testing import CliRunner

from asc.commands import main, status


def test_help_prints_each_summary_whole():
    text = CliRunner().invoke(main.command, ["--help"], terminal_width=60).stdout
    assert f"status {status.command.help}" in " ".join(text.split())
