"""Prepares programs for packages, which must hold no secret and no path of the build host."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from asc.store.file_metadata import refuse_privileged
from asc.store.locations import UNSTAGED_POLICIES
from asc.store.store import Store, make_directories
from policygen.elf.file import read_elf
from policygen.elf.linkage import read_linkage
from policygen.elf.staging import installed_path
from policygen.errors import AscError
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.libraries import Scope
from policygen.policy import Grant, Policy
from policygen.policy.recipe import Recipe
from policygen.program.modules import is_program
from rewriter.hardened import is_hardened


def packaged_recipe(recipe: Recipe) -> Recipe:
    """Replaces the build's paths in a recipe with those that they will have once installed."""
    meta = Path(recipe.meta_path)
    place = installed_path(meta.parent.resolve() / meta.name) or UNSTAGED_POLICIES / meta.name
    # Directories outside the package's tree are dropped. They come from build tools such as
    # fakeroot.
    directories = (
        installed_path(Path(directory)) for directory in recipe.library_path.split(":") if directory
    )
    return replace(
        recipe,
        meta_path=recipe.meta_text and str(place),
        library_path=":".join(str(directory) for directory in directories if directory),
        libraries=tuple(str(installed_path(Path(path)) or path) for path in recipe.libraries),
    )


def for_any_host(meta: MetaPolicy) -> MetaPolicy:
    """Allows any plug-in until the first seal, which finds those that its host has installed.

    The build host's plug-ins say nothing about them, and would make the file irreproducible.
    """
    if meta.libraries.scope == Scope.LISTED:
        return meta
    return replace(meta, libraries=replace(meta.libraries, scope=Scope.ANY))


def without_rules(meta: MetaPolicy, recipe: Recipe) -> MetaPolicy:
    """Drops the rules, which depend on a host's symlinks and name servers, until the first seal."""
    return MetaPolicy(
        denied={
            number: f"{recipe.meta_path}:{source.rpartition(':')[2]}"
            for number, source in meta.denied.items()
        },
        kills_denied=meta.kills_denied,
        libraries=meta.libraries,
        symbols=meta.symbols,
        name_services=meta.name_services,
        numbers_when_stale=meta.numbers_when_stale,
        io_uring=meta.io_uring,
    )


def require_unprotected(policy: Policy) -> None:
    if policy.protection and policy.protection.plan:
        raise AscError(
            "protected variables bind a program to the libraries of one host",
            "package the original, and harden it where it runs",
        )


def numbers_only(policy: Policy, recipe: Recipe) -> Policy:
    """Reduces a policy to its call numbers, since the target's libraries will have other sites."""
    require_unprotected(policy)
    policy = policy.without_detours(*(["it is not sealed yet"] if policy.has_detours else []))
    numbers = sorted(policy.numbers(), key=lambda number: (number is None, number))
    program = replace(policy.objects[0], grants=tuple(Grant(0, number) for number in numbers))
    # Only a tracer can tell a library that is loaded later from injected code.
    reason = "it can load libraries later, with sites of their own"
    late = (reason,) if policy.late_libraries_with_sites() else ()
    return replace(
        policy,
        objects=(program,),
        tracer_reasons=(*policy.tracer_reasons, *late),
        tracer_reasons_beside_kernel=(*policy.tracer_reasons_beside_kernel, *late),
        children=None,
        plugins=(),
        open_cause="its plug-ins are not known before its first seal" if policy.open_cause else "",
        load_checks=None,
        links=(),
        warnings=(),
        recipe=recipe,
        surroundings="",
        plugin_search=None,
    )


@contextmanager
def build_cache() -> Iterator[Path]:
    """Yields the analysis cache for a package's build. It is temporary unless ASC_HOME is set."""
    if os.environ.get("ASC_HOME"):
        store = Store.default()
        store.check_trust()
        make_directories(store.path)
        yield store.facts
    else:
        with tempfile.TemporaryDirectory(prefix="asc-facts-") as directory:
            yield Path(directory)


def _is_unhardened_program(path: Path, warn: Callable[[str], None]) -> bool:
    if path.is_symlink() or not path.is_file() or not path.stat().st_mode & 0o111:
        return False
    try:
        elf = read_elf(path)
    except AscError:
        return False
    if is_hardened(elf) or not is_program(elf, read_linkage(elf).dependencies):
        return False
    try:
        refuse_privileged(path)
    except AscError as error:
        warn(f"{error.cause}, so it is left as it is")
        return False
    return True


def staged_programs(
    root: Path, excluded: Sequence[str], warn: Callable[[str], None]
) -> dict[Path, list[Path]]:
    """Maps each program in a package's tree that can be hardened to its other hard links."""
    names: dict[int, list[Path]] = {}
    for path in sorted(root.rglob("*")):
        is_excluded = any(text in f"/{path.relative_to(root)}" for text in excluded)
        if not is_excluded and _is_unhardened_program(path, warn):
            names.setdefault(path.stat().st_ino, []).append(path)
    return {first: others for first, *others in names.values()}
