"""asc install, which is also asc-install."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import click

from asc.commands.output import (
    FILE,
    Command,
    complain,
    conclude,
    json_option,
    meta_option,
    mode_option,
    say,
    warn,
)
from asc.commands.progress import analysis_progress
from asc.commands.store_key import store_with_key
from asc.explain import encryption, protection
from asc.install.program import Settings, install, install_unsealed
from asc.install.unsealed import build_cache, staged_programs
from asc.store.atomic_files import replace_with_link
from asc.store.locations import SYSTEM_STORE
from asc.store.store import Store
from policygen.elf.staging import staging
from policygen.errors import AscError, as_asc_error
from policygen.ghidra.cache import DEFAULT_TIME_LIMIT, GhidraSettings
from policygen.ghidra.locate import locate
from policygen.ghidra.maven import MEGABYTES
from policygen.limits import MIN_RESIDENT_PAGES
from policygen.metapolicy.language import MetaPolicy, read_meta_policy
from policygen.policy import Policy
from policygen.policy.encryption import Encryption
from policygen.policy.summary import enforcement, site_count, tracer_reasons
from rewriter.recipients import from_text

Installer: TypeAlias = Callable[..., Policy]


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


def _check_packaging(
    programs: tuple[Path, ...],
    output: Path | None,
    unsealed: bool,
    roots: tuple[Path, ...],
    store: Path | None,
    excluded: tuple[str, ...],
) -> None:
    mistakes = {
        "Missing argument 'APP...'.": not programs and (output or not roots),
        "--root and --store are for a package's build, and need --unsealed; to seal programs in "
        "an image, run asc inside it": (roots or store) and not unsealed,
        "--exclude needs --root and no APP": excluded and programs,
        "--store takes an absolute path": store
        and (not store.is_absolute() or ".." in store.parts),
    }
    _refuse(mistakes)


def _check_encryption(
    encrypt: bool,
    has_limit: bool,
    has_recipient: bool,
    unsealed: bool,
    in_place: bool,
    ghidra: bool,
) -> None:
    _refuse(
        {
            "--resident-pages needs --encrypt or --recipient": has_limit and not encrypt,
            "--unsealed uses no key of this host's; name the other host's with --recipient": encrypt
            and unsealed
            and not has_recipient,
            "only the recipient could undo --in-place, or --root without a program, so the "
            "original would be lost here; name the program, and use -o": has_recipient and in_place,
            "Ghidra writes the plain program to its project, so --ghidra can't go with "
            "encryption": encrypt and ghidra,
        }
    )


def _refuse(mistakes: Mapping[str, object]) -> None:
    for mistake, is_made in mistakes.items():
        if is_made:
            raise click.UsageError(mistake)


def _install_one(
    work: Installer, program: Path, output: Path | None, links: Sequence[Path]
) -> dict[str, Any]:
    try:
        with as_asc_error(), analysis_progress() as progress:
            policy = work(program, output, progress=progress)
            for link in links:
                replace_with_link(link, program)
    except AscError as error:
        complain(error)
        return {"input": str(program), **error.as_json()}
    for warning in policy.warnings:
        warn(f"{program.name}: {warning}")
    return {
        "input": str(program),
        "output": str(output or program),
        "links": list(map(str, links)),
        "syscalls": policy.allowed_calls(),
        "site_count": site_count(policy),
        "tracer": tracer_reasons(policy, policy.recipe.audit),
        "protection": policy.protection and protection.describe(policy.protection),
        "encryption": policy.encryption and encryption.describe(policy.encryption),
        "warnings": list(policy.warnings),
    }


def _summary(result: dict[str, Any]) -> Iterator[str]:
    calls = f"{result['output']}: {len(result['syscalls'])} system calls"
    if result["site_count"]:
        yield f"{calls} from {result['site_count']} sites, {enforcement(result['tracer'])}"
    else:
        yield f"{calls}, to be sealed on its host"
    if result["protection"]:
        yield f"{result['output']}: {protection.headline(result['protection'])}"
    if result["encryption"]:
        yield f"{result['output']}: {encryption.headline(result['encryption'])}"


@click.command("install", cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("programs", metavar="APP...", nargs=-1, type=FILE)
@meta_option
@click.option("-o", "--output", type=FILE, metavar="OUT", help="Write here, not to ./APP.asc.")
@click.option("--in-place", is_flag=True, help="Replace APP. `asc undo` restores it.")
@mode_option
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
@click.option("--encrypt", is_flag=True, help="Encrypt its code and read-only data.")
@click.option(
    "--recipient",
    metavar="PUBLIC_KEY",
    help="Encrypt for the host whose `asc key` this is. It implies --unsealed.",
)
@click.option(
    "--resident-pages",
    type=click.IntRange(min=MIN_RESIDENT_PAGES, max=1 << 20),
    metavar="N",
    help="Decrypt code as it is touched, and keep at most N pages of it plain.",
)
@click.option(
    "--unsealed", is_flag=True, help="For a package: use no key, and give the same bytes each time."
)
@click.option(
    "--root",
    "roots",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="Look for libraries in this package's tree first. With no APP, harden all programs in "
    "the first DIR, in place.",
)
@click.option(
    "--store",
    type=FILE,
    metavar="DIR",
    help=f"The store on the package's hosts, if not {SYSTEM_STORE}.",
)
@click.option(
    "--exclude",
    "excluded",
    multiple=True,
    metavar="TEXT",
    help="Leave out the programs whose paths have TEXT.",
)
@json_option
@click.version_option(package_name="asc")
def command(
    programs: tuple[Path, ...],
    meta: Path | None,
    output: Path | None,
    in_place: bool,
    mode: str | None,
    ghidra: bool,
    fetch_ghidra: bool,
    ghidra_timeout: int | None,
    encrypt: bool,
    recipient: str | None,
    resident_pages: int | None,
    unsealed: bool,
    roots: tuple[Path, ...],
    store: Path | None,
    excluded: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a copy of APP that can make only its own system calls."""
    is_foreign = recipient is not None
    encrypt, unsealed = encrypt or is_foreign, unsealed or is_foreign
    _check_encryption(
        encrypt,
        bool(resident_pages),
        is_foreign,
        unsealed,
        in_place or not programs,
        ghidra or fetch_ghidra,
    )
    _check_packaging(programs, output, unsealed, roots, store, excluded)
    if unsealed and (ghidra or fetch_ghidra):
        raise click.UsageError("--unsealed keeps no sites, so --ghidra would add nothing")
    outputs = _outputs(programs, output, in_place)
    with ExitStack() as stack:
        stack.enter_context(staging(roots))
        rules = read_meta_policy(meta) if meta else MetaPolicy()
        home = Store.default() if unsealed else store_with_key()
        engine = _ghidra(home, ghidra, fetch_ghidra, ghidra_timeout)
        settings = Settings(
            rules,
            home,
            mode == "audit",
            engine,
            encryption=Encryption(resident_pages or 0) if encrypt else None,
            recipient=None if recipient is None else from_text(recipient),
        )
        work: Installer = partial(install, settings=settings)
        if unsealed:
            settings = replace(settings, store=Store(store or SYSTEM_STORE))
            settings.store.check_length()
            facts = stack.enter_context(build_cache())
            work = partial(install_unsealed, settings=settings, facts=facts)

        links = {} if programs else staged_programs(roots[0], excluded, warn)
        targets = [*zip(programs, outputs, strict=True), *((program, None) for program in links)]
        # The analysis makes millions of objects that stay alive, and collecting would scan them.
        gc.disable()
        results = []
        for program, target in targets:
            results.append(_install_one(work, program, target, links.get(program, ())))
            if "output" in results[-1] and not as_json:
                say(*_summary(results[-1]))
            if len(targets) > 1:
                gc.collect()
    conclude(results, as_json)
