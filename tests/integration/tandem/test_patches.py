"""A patch that changes behaviour deviates, unless a rewrite rule accepts the change."""

import pytest

from tests.integration.tandem.pairs import PATCHES, assert_agree, build_both, deviation, tandem
from tests.support.results import assert_one_line

BUGS = {
    "overflow": ("alice", "x" * 16 + "admin", "welcome, admin"),
    "off_by_one": ("index", "12345678", "every page"),
    "format_string": ("a message", "%s", "the session's key"),
    "bad_index": ("1", "2", "the licence key"),
    "leak": ("6", "30", "correct horse"),
}


@pytest.mark.parametrize("name", BUGS)
def test_only_the_bugs_trigger_deviates(lab, name):
    ordinary, trigger, leaked = BUGS[name]
    old, new = build_both(lab, PATCHES / f"{name}.c")
    for live in ("old", "new"):
        assert_agree(lab, old, new, ordinary, flags=["--live", live], out=lab.check(old, ordinary))
    assert leaked in lab.check(old, trigger)

    found = deviation(lab, old, new, trigger)
    assert (found["old"]["call"], found["differences"][0]["argument"]) == ("write", 1)
    assert leaked in found["out"]
    assert (
        deviation(lab, old, new, trigger, flags=["--live", "new"])["out"]
        == lab.run(new, trigger).out
    )
    assert deviation(lab, old, new, trigger, flags=["--on-deviation", "stop"])["out"] == ""


def test_the_report(lab):
    old, new = build_both(lab, PATCHES / "bad_index.c")
    assert deviation(lab, old, new, "2")["err"].splitlines()[1:] == [
        '  old (live): write(1, "playing with the licence key\\n")',
        '  new:        write(1, "playing with pcm\\n")',
        "  argument 1, from byte 13:",
        '    old: "playing with the licence key\\n"',
        '    new: "playing with pcm\\n"',
        "  If that is intended, add under `rules:` in a file for --rules:",
        "    - {accept: write, argument: 1}",
    ]


@pytest.mark.parametrize("live", ["old", "new"])
@pytest.mark.parametrize("on_deviation", ["continue", "stop"])
@pytest.mark.parametrize("name", ["other_file", "chunks"])
def test_a_harmless_patch_passes_with_its_rules(lab, name, live, on_deviation):
    text = "".join(f"line {n}\n" for n in range(30_000 if name == "chunks" else 9))
    for file in ("fileA", "fileB"):
        lab.write(file, text)
    pair = build_both(lab, PATCHES / f"{name}.c")
    options = {
        "flags": ["--live", live, "--on-deviation", on_deviation],
        "input": text * (name == "chunks"),
    }
    assert deviation(lab, *pair, **options)["rules"]
    assert_agree(lab, *pair, rules=PATCHES / f"{name}.rules", out=text, **options)


@pytest.mark.parametrize("live", ["old", "new"])
@pytest.mark.parametrize("name", ["other_file", "chunks", "bad_index"])
def test_the_suggested_rules_lead_to_the_end(lab, name, live):
    for file in ("fileA", "fileB"):
        lab.write(file, "text")
    pair, rules = build_both(lab, PATCHES / f"{name}.c"), []
    options = {"flags": ["--live", live], "input": "x" * 9000}
    while found := tandem(lab, *pair, "2", rules=rules or None, **options)[1]["deviation"]:
        assert found["rules"]
        rules += found["rules"]
        assert len(rules) < 5
    assert rules


def build_variants(lab, old, new):
    source = f"""int main() {{ struct stat s = {{.st_size = 7}}; char b[99] = "";
        #ifdef PATCHED
        {new};
        #else
        {old};
        #endif
    }}"""
    return build_both(lab, source)


@pytest.mark.parametrize("live", ["old", "new"])
@pytest.mark.parametrize(
    ("old", "new", "rule", "too_narrow"),
    [
        (
            'stat(".", &s); access("/", R_OK); printf("%ld", s.st_ino)',
            'access("/", R_OK); stat(".", &s); printf("%ld", s.st_ino)',
            "{reorder: [stat, access]}",
            "{reorder: [stat, getpid]}",
        ),
        (
            'SAY("a")',
            'write(7, "debug", 5); SAY("a")',
            "{ignore: write, fd: 7}",
            "{ignore: write, fd: 7, in: old}",
        ),
        (
            'SAY("usage: a")',
            'SAY("usage: a [b]")',
            '{accept: write, argument: data, data: "usage:*"}',
            '{accept: write, argument: data, data: "error*"}',
        ),
        (
            "umask(022)",
            "umask(077)",
            "{accept: umask, argument: 0, old: 18, new: 0x3f}",
            "{accept: umask, argument: 0, old: 63, new: 18}",
        ),
        (
            'SAY("a"); getppid(); SAY("b")',
            'getppid(); SAY("a\\nb")',
            "{resize: write, fd: 1}",
            "{resize: write, fd: 2}",
        ),
        (
            "",
            'CHECK(access("x", F_OK) == -1 && errno == ENOENT)',
            "{ignore: access, path: x, result: ENOENT}",
            "{ignore: access, path: y}",
        ),
        ("", "signal(SIGINT, SIG_IGN)", "{ignore: rt_sigaction}", "{ignore: rt_sigprocmask}"),
    ],
    ids=["reorder", "ignore", "accept data", "accept a number", "merge", "result", "repeated"],
)
def test_a_rule_accepts_what_it_names(lab, live, old, new, rule, too_narrow):
    pair, flags = build_variants(lab, old, new), ["--live", live]
    deviation(lab, *pair, rules=[too_narrow], flags=flags)
    assert_agree(lab, *pair, rules=[rule], flags=flags)


@pytest.mark.parametrize("live", ["old", "new"])
@pytest.mark.parametrize(
    ("old", "new", "rule", "reason"),
    [
        ('SAY("a"); SAY("b")', 'SAY("a\\nc")', "{resize: write}", "what they write there differs"),
        ('SAY("a"); SAY("b")', 'SAY("a")', "{resize: write}", "after 2 bytes in common"),
        ("getppid(); getuid(); umask(0)", "getuid(); umask(0)", "{reorder: [getppid, getuid]}", ""),
    ],
)
def test_a_rule_hides_no_more(lab, live, old, new, rule, reason):
    assert (
        reason
        in deviation(lab, *build_variants(lab, old, new), rules=[rule], flags=["--live", live])[
            "reason"
        ]
    )


@pytest.mark.parametrize(
    ("new", "phrase"),
    [
        ("*(volatile int *)0 = 0", "fault(SIGSEGV)"),
        ("for (;;) {}", "not come to a call in time"),
        ("return 3", "exit_group(3)"),
    ],
)
def test_a_patch_that_breaks_the_program(lab, new, phrase):
    found = deviation(lab, *build_variants(lab, "", new), flags=["--timeout", "0.5"])
    assert phrase in found["err"]


def test_a_patched_library(lab):
    for name, word in (("old", "same"), ("new", "same"), ("worse", "other")):
        (lab / f"{name}.d").mkdir()
        lab.library(
            f"{name}.d/libword.so",
            f'char pad[{len(name) * 9999}] = "{name}"; char *word() {{ return "{word}"; }}',
        )
        lab.compile(
            "char *word(); int main() { puts(word()); }",
            f"-L{name}.d",
            "-lword",
            f"-Wl,-rpath,{lab / name}.d",
            name=name,
        )
    assert_agree(lab, lab / "old", lab / "new", out="same\n")
    assert deviation(lab, lab / "old", lab / "worse")["new"]["text"] == 'write(1, "other\\n")'


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("rules: [{ignor: stat}]", "did you mean `ignore`"),
        ("rules: [{ignore: stat, accept: stat}]", "exactly one of"),
        ("rules: [stat]", "exactly one of"),
        ("rules: [{ignore: fsat}]", "did you mean `fstat`"),
        ("rules: [{ignore: brk}]", "never compared"),
        ("rules: [{ignore: clone}]", "doesn't apply to clone"),
        ("rules: [{resize: open}]", "doesn't apply to open"),
        ("rules: [{ignore: stat, in: both}]", "`old` or `new`"),
        ("rules: [{ignore: getpid, fd: 1}]", "has no argument `fd`"),
        ("rules: [{ignore: write, fd: one}]", "is not a number"),
        ("rules: [{accept: write}]", "`argument` is missing"),
        ("rules: [{accept: write, argument: 9}]", "has no argument `9`"),
        ("rules: [{accept: openat, argument: [1, 2], old: a}]", "for one argument"),
        ("rules: [{resize: read, result: 0}]", "no key"),
        ("{version: 2, rules: []}", "version is unknown"),
        ("rules: [{", "not valid YAML"),
    ],
)
def test_a_bad_rule_file(lab, text, phrase):
    result = lab.asc("tandem", "--rules", lab.write("r.yaml", text), "mkdir", "mkdir", "--", "made")
    assert_one_line(result, 1, "r.yaml:1", phrase)
    assert not (lab / "made").exists()


@pytest.mark.slow
def test_a_mapping_that_only_the_live_side_makes_before_long_work(lab):
    work = "for (volatile long i = 0; i < 1L << 31; i++) {}"
    pair = build_variants(
        lab, f"mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); {work}", work
    )
    assert_agree(lab, *pair, flags=["--timeout", "0.5"])
