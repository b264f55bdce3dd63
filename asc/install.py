"""asc install, which is also asc-install."""

import gc
from pathlib import Path
from typing import Any

import click

from asc.explain import protection
from asc.output import FILE, Command, as_asc_error, complain, json_option, say, say_json, warn
from asc.progress import analysis_progress
from asc.summary import allowed_calls, enforcement, site_count, tracer_reasons
from policygen.errors import AscError
from policygen.ghidra.cache import DEFAULT_TIME_LIMIT, GhidraSettings
from policygen.ghidra.locate import locate
from policygen.ghidra.maven import MEGABYTES
from policygen.meta import MetaPolicy, read_meta_policy
from rewriter.install import Settings, install
from rewriter.store import Store
from rewriter.templates import TemplateWrittenError

_NEEDS_FILLING = 3


def _outputs(programs: tuple[Path, ...], output: Path | None, in_place: bool) -> list[Path | None]:
    if output and in_place:
        raise click.UsageError("give either -o or --in-place")
    if output and len(programs) > 1:
        raise click.UsageError("-o names one file, so it takes one program")
    if in_place:
        return [None] * len(programs)
    outputs: list[Path | None] = [output or Path(f"{program.name}.asc") for program in programs]
    if len(set(outputs)) < len(outputs):
        raise click.UsageError("two programs have the same name; install them one by one with -o")
    return outputs


def _ghidra(store: Store, wanted: bool, fetch: bool, seconds: int | None) -> GhidraSettings | None:
    if not (wanted or fetch):
        if seconds:
            raise click.UsageError("--ghidra-timeout needs --ghidra")
        return None
    if fetch:
        store.prepare()
    with analysis_progress("fetching Ghidra" if fetch else "looking for Ghidra"):
        return GhidraSettings(locate(store.ghidra, fetch), seconds or DEFAULT_TIME_LIMIT)


def _install_one(program: Path, output: Path | None, settings: Settings) -> dict[str, Any]:
    with as_asc_error(), analysis_progress() as progress:
        policy = install(program, output, settings, progress)
    for warning in policy.warnings:
        warn(f"{program.name}: {warning}")
    return {
        "input": str(program),
        "output": str(output or program),
        "syscalls": allowed_calls(policy),
        "site_count": site_count(policy),
        "tracer": tracer_reasons(policy, settings.audit),
        "protection": policy.protection and protection.describe(policy.protection),
        "warnings": list(policy.warnings),
    }


@click.command("install", cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("programs", metavar="APP...", nargs=-1, required=True, type=FILE)
@click.option(
    "--meta", type=FILE, metavar="FILE", help="Apply this meta-policy, or a shipped one by name."
)
@click.option("-o", "--output", type=FILE, metavar="OUT", help="Write here, not to ./APP.asc.")
@click.option("--in-place", is_flag=True, help="Replace APP. `asc undo` restores it.")
@click.option(
    "--mode",
    type=click.Choice(["enforce", "audit"]),
    default="enforce",
    help="Audit explains violations, and lets them run.",
)
@click.option("--ghidra", is_flag=True, help="Analyse with headless Ghidra too. It is slower.")
@click.option(
    "--fetch-ghidra",
    is_flag=True,
    help=f"As --ghidra, but download it ({MEGABYTES} MB) if there is none.",
)
@click.option(
    "--ghidra-timeout",
    type=click.IntRange(min=1, max=1_000_000),
    metavar="SECONDS",
    help=f"Fail if Ghidra needs longer for one file. The default is {DEFAULT_TIME_LIMIT}.",
)
@json_option
@click.version_option(package_name="asc")
def command(
    programs: tuple[Path, ...],
    meta: Path | None,
    output: Path | None,
    in_place: bool,
    mode: str,
    ghidra: bool,
    fetch_ghidra: bool,
    ghidra_timeout: int | None,
    as_json: bool,
) -> None:
    """Write a copy of APP that can make only its own system calls."""
    outputs = _outputs(programs, output, in_place)
    rules, store = read_meta_policy(meta) if meta else MetaPolicy(), Store.default()
    settings = Settings(
        rules, store, mode == "audit", _ghidra(store, ghidra, fetch_ghidra, ghidra_timeout)
    )
    # The analysis makes millions of objects that all stay alive, and collecting would scan them.
    gc.disable()
    results: list[dict[str, Any]] = []
    for program, target in zip(programs, outputs, strict=True):
        try:
            results.append(result := _install_one(program, target, settings))
        except AscError as error:
            complain(error)
            results.append({"input": str(program), "error": error.cause, "remedy": error.remedy})
            if isinstance(error, TemplateWrittenError):
                results[-1] |= {"template": str(error.template), "holes": error.holes}
            continue
        finally:
            if len(programs) > 1:
                gc.collect()
        if not as_json:
            say(
                f"{result['output']}: {len(result['syscalls'])} system calls from "
                f"{result['site_count']} sites, {enforcement(result['tracer'])}"
            )
        if not as_json and result["protection"]:
            say(f"{result['output']}: {protection.headline(result['protection'])}")
    if as_json:
        say_json(results)
    if failures := [result for result in results if "error" in result]:
        raise SystemExit(_NEEDS_FILLING if all("template" in f for f in failures) else 1)
