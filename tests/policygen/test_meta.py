import pytest

from policygen.errors import AscError
from policygen.meta import read_meta_policy
from policygen.x86_64.syscalls import name_of

CLEAN = "version: 1\ndeny: [ptrace, sync]\non_violation: kill\nlibraries: [plug ins/*é.so]\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("ptrace", "PTrace").replace("kill", "'Kill' # comment").encode(),
        ("---\n" + CLEAN.replace("1", '"1"')).encode(),
    ],
)
def test_spellings_that_mean_the_same(lab, content):
    plug_in = lab.write("plug ins/café.so", "")
    (lab / "meta.yaml").write_bytes(content)
    meta = read_meta_policy(lab / "meta.yaml")
    assert {"ptrace", "process_vm_writev", "sync"} <= set(map(name_of, meta.denied))
    assert (meta.kills_denied, meta.libraries) == (True, (str(plug_in),))


def test_an_empty_list_of_libraries_differs_from_none(lab):
    assert read_meta_policy(lab.meta("libraries: []")).libraries == ()
    assert read_meta_policy(lab.meta("deny: []")).libraries is None
    assert "matches no file" in read_meta_policy(lab.meta("libraries: [/no/*.so]")).warnings[0]


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("", ["is empty"]),
        ("deny: []", [":1:", "`version` is missing"]),
        ("version: 2", [":1:", "upgrade asc"]),
        ("version: 1\ndenny: []", [":2:", "did you mean `deny`?"]),
        ("version: 1\ndeny: []\ndeny: []", [":3:", "twice"]),
        ("version: 1\ndeny:\n  - ptrcae", [":3:", "- ptrcae", "did you mean `ptrace`?"]),
        ("version: 1\ndeny:\n\t- mount", [":3:", "tabs"]),
        ("version: 1\ndeny: mount", [":2:", "expected a list"]),
        ("version: 1\nlibraries:", [":2:", "[]"]),
        ("version: 1\nlibraries: [/no/such.so]", [":2:", "is no file"]),
        ("version: 1\non_violation: warn", [":2:", "`errno` or `kill`"]),
        ("version: 1\n---\nversion: 1", [":2:", "not valid YAML"]),
        ("version: 1\ndeny: " + "[" * 5000, ["nested too deeply"]),
        ("version: 1\ndeny: &a [*a, *a]", [":2:", "expected one value"]),
        ("version: 1\n\x00", ["control characters"]),
        pytest.param("#" * 300000, ["limit"], id="huge"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_mistakes_name_their_line_and_remedy(lab, text, phrases):
    with pytest.raises(AscError) as caught:
        read_meta_policy(lab.write("meta.yaml", text))
    for phrase in ["meta.yaml", *phrases]:
        assert phrase in str(caught.value)
