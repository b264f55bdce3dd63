"""asc show --html."""

import os
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest

from tests.support.results import assert_one_line

SOURCE = """
#define STEP __attribute__((noipa)) long
STEP removes(void) { return RAW_CALL(SYS_unlink, 0, 0); }
STEP clears(void) { return RAW_CALL(SYS_rmdir, 0, 0); }
STEP tidies(void) { return removes() + clears(); }
STEP odd(void) { return RAW_CALL(SYS_socket, 2, 1); }
int main(void) { return tidies() + odd(); }
"""
MARKUP = "<img src=x onerror=\"alert('&')\">"


class Page(HTMLParser):
    """Fails on a tag that is not closed in order."""

    def __init__(self, path):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(path.read_text())
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        if tag in ("meta", "wbr"):
            self._builder.end(tag)

    def handle_endtag(self, tag):
        assert self._builder.end(tag).tag == tag

    def handle_data(self, data):
        self._builder.data(data)

    def graph(self, ability):
        return self.root.find(f".//summary/span[@id='{ability}']/../../div/ul")


def branches(tree, above=()):
    """Yields the names on each path from a root to a call."""
    for item in tree:
        rows = item.find("ol")
        names = (*above, *(row.findtext("code") for row in rows if row.get("class") != "site"))
        yield from ((*names, call.text) for call in rows.iter("b"))
        yield from branches(item.findall("ul/li"), names)


@pytest.fixture(scope="module")
def hardened(shared_lab):
    program = shared_lab.compile(SOURCE, name=MARKUP)
    name = os.fsdecode(MARKUP.encode() + b"\xff\x1b")
    shared_lab.check("objcopy", "--redefine-sym", f"odd={name.replace('=', ':')}", program)
    rules = 'allow: [{call: bind, address: "@<script>"}]'
    return shared_lab.harden(program, rules)


@pytest.fixture(scope="module")
def page(shared_lab, hardened):
    assert shared_lab.asc("show", "--html", "report.html", hardened).status == 0
    return Page(shared_lab / "report.html")


def test_a_graph_merges_the_chains_to_its_calls(page):
    graph = page.graph("remove_files")
    assert set(branches(graph)) >= {
        ("_start", "main", "tidies", "removes", "unlink"),
        ("_start", "main", "tidies", "clears", "rmdir"),
    }
    assert [code.text for code in graph.iter("code")].count("tidies") == 1
    assert "arg0 = AF_INET" in "".join(page.graph("internet_sockets").itertext())
    assert page.graph("kernel_code") is None


def test_it_loads_nothing_and_each_link_leads_into_it(page):
    elements = list(page.root.iter())
    assert not {e.tag for e in elements} & {"script", "img", "link", "iframe", "object"}
    assert not re.search(r"url\(|@import", page.root.findtext("head/style"))
    links = {e.get("href") for e in elements if "href" in e.attrib}
    assert "#remove_files" in links
    assert links <= {f"#{e.get('id')}" for e in elements}


def test_names_from_the_binary_are_only_text(page):
    assert page.root.findtext(".//h1") == f"{MARKUP}.asc"
    (branch,) = (b for b in branches(page.graph("internet_sockets")) if "<" in b[-2])
    assert branch[-2].startswith(MARKUP.replace("=", ":"))
    assert branch[-2].isprintable()
    assert "@<script>" in [code.text for code in page.root.iter("code")]


def test_a_very_deep_graph_is_cut_into_several(lab):
    count = 40
    rung = "__attribute__((noipa)) long f{0}(void) {{ return RAW_CALL(SYS_rmdir, 0, 0) + f{1}(); }}"
    rungs = [rung.format(n, n + 1) for n in reversed(range(count))]
    source = "\n".join([f"long f{count}(void) {{ return 0; }}", *rungs, "int main() { f0(); }"])
    lab.asc("show", "--html", "report.html", lab.pair(source)[1])
    graph = Page(lab / "report.html").graph("remove_files")
    chains = [("_start", "main", *(f"f{n}" for n in range(k + 1)), "rmdir") for k in range(count)]
    assert (len(graph) > 1, set(branches(graph)) >= set(chains)) == (True, True)


def test_it_never_replaces_a_program(lab, hardened):
    before = hardened.read_bytes()
    (lab / "link").symlink_to(hardened)
    for output in (hardened, "link"):
        assert_one_line(lab.asc("show", "--html", output, hardened), 1, "is not a report")
    assert hardened.read_bytes() == before


def test_an_output_that_cannot_be_written(lab, hardened):
    assert_one_line(lab.asc("show", "--html", "none/out", hardened), 1, "create its directory")
    assert_one_line(lab.asc("show", "--html", ".", hardened), 1, "not a regular file")
    assert lab.asc("show", "--html", "out", "--json", hardened).status == 2
    assert list(lab.directory.iterdir()) == []
