"""Every link in the manual, and every page that the source names, leads somewhere."""

import re
import subprocess

from tests.support.paths import CHECKOUT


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
    assert {index.parent / link for link in links_of(index)} == set(tracked("docs/*/*.md"))
