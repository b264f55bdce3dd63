"""`asc show` prints a hardened program's policy."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, json_option, print_json, print_lines
from asc.explain import reasons
from asc.explain.call_chains import Chains
from asc.explain.overview import describe, overview_lines, rule_lines, site_line
from asc.store.programs import read_hardened
from rewriter.hardened import Hardened


def _print_why(hardened: Hardened, call: str, as_json: bool) -> None:
    found, chains = reasons.answers(hardened, reasons.numbers_for(call)), Chains(hardened)
    if as_json:
        calls = [reasons.as_json(chains, answer) for answer in found]
        print_json({"file": str(hardened.elf.path), "why": call, "calls": calls})
    else:
        print_lines(*reasons.as_lines(chains, found))


@click.command("show", cls=Command)
@click.argument("file", type=FILE)
@click.option("--sites", "list_sites", is_flag=True, help="List each site's calls and arguments.")
@click.option(
    "--rules", "list_rules", is_flag=True, help="List all rules, including those for libc."
)
@click.option(
    "--why", metavar="CALL", help="Print the call chains that lead to a system call or a family."
)
@click.option("--html", type=FILE, metavar="OUT", help="Write a report, with call graphs, to OUT.")
@click.option("--meta-text", is_flag=True, help="Print the meta-policy, as it was when applied.")
@json_option
def command(
    file: Path,
    list_sites: bool,
    list_rules: bool,
    why: str | None,
    html: Path | None,
    meta_text: bool,
    as_json: bool,
) -> None:
    """Print the policy that a hardened FILE carries."""
    if sum((list_sites, list_rules, why is not None, html is not None, meta_text)) > 1:
        raise click.UsageError("give only one of --sites, --rules, --why, --html and --meta-text")
    if (html or meta_text) and as_json:
        raise click.UsageError(f"give either {'--html' if html else '--meta-text'} or --json")
    hardened = read_hardened(file)
    if why is not None:
        _print_why(hardened, why, as_json)
    elif html:
        # The template engine is slow to import, and only this option needs it.
        from asc.explain.report import write_report

        write_report(html, hardened, describe(hardened))
    elif meta_text:
        print_lines(*hardened.policy.recipe.meta_text.expandtabs().splitlines())
    elif as_json:
        print_json(describe(hardened))
    elif list_rules:
        print_lines(*rule_lines(hardened, shows_base=True))
    elif list_sites:
        print_lines(*map(site_line, describe(hardened)["sites"]))
    else:
        print_lines(*overview_lines(hardened, describe(hardened)))
