"""Every link and source path in the manual, and every page that the source names, exists."""

import fnmatch
import functools
import re
import subprocess
from pathlib import PurePath

import pytest

from tests.support.paths import CHECKOUT

SOURCE_SUFFIXES = {".c", ".cc", ".h", ".S", ".ld", ".mk", ".py", ".java", ".txt"}
BUILD_OUTPUTS = {"rewriter/bin"}


def tracked(*patterns):
    names = subprocess.check_output(["git", "ls-files", "-z", *patterns], cwd=CHECKOUT, text=True)
    return [CHECKOUT / name for name in names.split("\0") if name]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    links = re.findall(r"\]\(([^()\s]+)\)", prose_of(page))
    return [link for link in links if "://" not in link]


def resolves(link, source, directory):
    path, _, anchor = link.partition("#")
    target = directory / path if path else source
    return target.exists() and (not anchor or anchor in anchors_of(target))


@functools.cache
def paths_in_repository():
    """Returns each file and directory, as if the checkout were the root directory."""
    files = ["/" / file.relative_to(CHECKOUT) for file in tracked()]
    return {str(path) for file in files for path in (file, *file.parents)}


def missing_source_paths(text):
    """Returns the source paths in backticks that match nothing in the repository.

    A path that starts with a top-level directory must be complete. Any other path of a source file
    may leave out leading directories. Both kinds may contain a `*`.
    """
    paths = paths_in_repository()
    missing = []
    for name in re.findall(r"`([\w.*][\w.*/-]*)`", text):
        top, slash, _ = name.partition("/")
        if slash and f"/{top}" in paths:
            pattern = f"/{name.rstrip('/')}"
        elif PurePath(name).suffix in SOURCE_SUFFIXES:
            pattern = f"*/{name}"
        else:
            continue
        if not fnmatch.filter(paths, pattern) and name not in BUILD_OUTPUTS:
            missing.append(name)
    return missing


def test_each_source_path_exists():
    missing = {page: missing_source_paths(prose_of(page)) for page in tracked("*.md")}
    assert missing
    assert {page: names for page, names in missing.items() if names} == {}


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("monitor/tracer/", "monitor/gone/"),
        ("monitor/base/list.h", "monitor/list.h"),
        ("core/check.c", "lsm/check.c"),
        ("test_link*.py", "test_gone*.py"),
        (".ci/run", ".ci/gone"),
    ],
)
def test_a_wrong_source_path_is_noticed(right, wrong):
    assert missing_source_paths(f"`{right}`, `{wrong}` and `/etc/gone.c`") == [wrong]


def test_each_link_resolves():
    links = [(page, link) for page in tracked("*.md") for link in links_of(page)]
    assert links
    assert [(page, link) for page, link in links if not resolves(link, page, page.parent)] == []


def test_each_page_that_the_source_names_exists():
    names = [
        (file, name)
        for file in tracked()
        for name in re.findall(
            r"(?<![\w/])docs/[\w/-]+\.(?:md|svg)(?:#[\w-]+)?", file.read_text(errors="replace")
        )
    ]
    assert names
    assert [(file, name) for file, name in names if not resolves(name, file, CHECKOUT)] == []


def test_the_index_lists_each_page():
    index = CHECKOUT / "docs/README.md"
    listed = {(index.parent / link).resolve() for link in links_of(index)}
    assert listed == {*tracked("docs/*/*.md"), CHECKOUT / "CONTRIBUTING.md"}
