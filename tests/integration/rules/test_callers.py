"""Constants and callers: what the analysis proves, and what the verifier finds on the stack."""

import re

import pytest

from asc.install.templates import TemplateWrittenError
from policygen.errors import AscError
from tests.support.paths import CHECKOUT
from tests.support.results import policy_of

TWO_READERS = """
#define APART __attribute__((noipa))
APART int wrapper(const char *path) { FILE *file = fopen(path, "r"); return file ? 0 : errno; }
APART int direct(const char *path) { return open(path, O_RDONLY) < 0 ? errno : 0; }
APART int jumping(const char *path) { return open(path, O_RDONLY); }
APART int wrapped(const char *path) { return wrapper(path) * 2 / 2 + (path == NULL); }
APART int listing(const char *path) { return opendir(path) || errno == ENOTDIR ? 0 : errno; }
int main(int count, char **arguments) {
    char *path = arguments[1];
    int jumped = jumping(path) < 0 ? errno : 0;
    printf("%d %d %d %d", direct(path), jumped, wrapped(path), wrapper(path));
}
"""
BY_CALLER = """
require: {open: [caller, path]}
allow:
  - {call: open, path: $LAB/a, caller: direct}
  - {call: open, path: $LAB/b, caller: jumping}
  - {call: open, path: $LAB/c, caller: wrapped}
  - {call: open, path: $LAB/d, caller: main}
"""


def outputs(lab, program):
    return [lab.run(program, lab.write(name, "")).out for name in "abcd"]


@pytest.mark.slow_cases("gcc-flags5")
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ()),
        ("gcc", ("-O0", "-no-pie", "-fno-pie")),
        ("gcc", ("-fno-plt", "-fno-asynchronous-unwind-tables")),
        ("musl-gcc", ()),
        ("musl-gcc", ("-static",)),
        ("gcc", ("-static",)),
    ],
)
def test_each_caller_gets_its_own_file(lab, compiler, flags):
    is_static = "-static" in flags
    # A static libc's own calls are holes like any other, so there none is required.
    meta = BY_CALLER.replace("require: {open: [caller, path]}", "") if is_static else BY_CALLER
    original, hardened = lab.pair(TWO_READERS, *flags, compiler=compiler, meta=meta)
    assert outputs(lab, original) == ["0 0 0 0"] * 4
    assert outputs(lab, hardened) == ["0 13 13 13", "13 0 13 13", "13 13 0 13", "13 13 13 0"]


def test_a_stripped_program_goes_by_the_templates_addresses(lab):
    original = lab.compile(TWO_READERS, "-s", "-Wl,--gc-sections", "-ffunction-sections")
    with pytest.raises(TemplateWrittenError) as caught:
        lab.harden(original, "require: {open: [caller, path]}")
    text, names = caught.value.template.read_text(), iter("abc")
    assert len(re.findall(r'FILL-IN, access: read, caller: "0x\w+"', text)) == 3
    filled = re.sub("FILL-IN", lambda _: f"$LAB/{next(names)}", text.removeprefix("version: 1"))
    results = outputs(lab, lab.harden(original, filled))
    assert sorted(results) == ["0 13 13 13", "13 0 13 13", "13 13 0 0", "13 13 13 13"]


@pytest.mark.slow
def test_cxx_streams(lab):
    source = """
    #include <fstream>
    extern "C" __attribute__((noipa)) int settings(const char *p) { return !std::ifstream(p); }
    extern "C" __attribute__((noipa)) int journal(const char *p) { return !std::ifstream(p); }
    int main(int, char **a) { printf("%d%d", settings(a[1]), journal(a[1])); }
    """
    meta = """
    allow:
      - {call: open, path: $LAB/a, caller: settings}
      - {call: open, path: $LAB/b, caller: journal}
    """
    original, hardened = lab.pair(source, compiler="g++", suffix=".cc", meta=meta)
    assert (outputs(lab, original), outputs(lab, hardened)) == (
        ["00"] * 4,
        ["01", "10", "11", "11"],
    )


def test_a_caller_is_found_through_a_library_that_is_loaded_later(lab):
    plugin = lab.library("plugin.so", 'int try(char *path) { return !fopen(path, "r"); }')
    source = """
    static int (*try)(char *);
    __attribute__((noipa)) int first(char *p) { return try(p) + !fopen(p, "r"); }
    __attribute__((noipa)) int second(char *p) { return try(p) * 3; }
    int main(int count, char **a) {
        try = dlsym(dlopen(PLUGIN, RTLD_NOW), "try");
        printf("%d%d", first(a[1]), second(a[1]));
    }"""
    meta = "allow: [{call: open, path: $LAB/a, caller: first}]"
    original, hardened = lab.pair(source, f'-DPLUGIN="{plugin}"', meta=meta)
    assert (outputs(lab, original), outputs(lab, hardened)) == (["00"] * 4, ["03", *["23"] * 3])


def test_the_caller_of_a_spawn_is_found_in_the_parent(lab):
    source = """
    __attribute__((noipa)) int helper(char **a) { return -posix_spawn(&(int){0}, *a, 0, 0, a, 0); }
    __attribute__((noipa)) int other(char **a) { return ~posix_spawn(&(int){0}, *a, 0, 0, a, 0); }
    int main(int count, char **a) { printf("%d %d", helper(a + 1), other(a + 1)); }
    """
    meta = """
    require: {exec: [caller, path]}
    allow: [{call: exec, path: /bin/true, caller: helper}, {call: exec, path: none, caller: other}]
    """
    assert [lab.run(p, "/bin/true").out for p in lab.pair(source, meta=meta)] == ["0 -1", "0 -14"]


def test_the_sample_with_a_corrupted_path(lab):
    sample = CHECKOUT / "samples/rules/corrupted_path.c"
    original, config = lab.use_own_store().compile(sample), lab.write("service/config", "")
    lab.check(original, config.parent, "--exploit")
    assert "mallory" in config.read_text()

    assert lab.asc("install", "--meta", sample.with_suffix(".yaml"), original).status == 0
    lab.check(lab / "app.asc", config.parent, "alice")
    assert lab.run(lab / "app.asc", config.parent, "--exploit").status == 1
    assert (config.read_text(), (lab / "service/log").read_text()) == ("admin=root\n", "alice\n")
    assert "asked by:  write_log" in lab.asc("why").out


CONSTANTS = """
__attribute__((noipa)) FILE *open_for_reading(const char *path) { return fopen(path, "r"); }
int main(int count, char **arguments) {
    CHECK(open_for_reading(LAB "/a") && open_for_reading(count > 5 ? "relative" : LAB "/b"));
    int fd = open(LAB "/new.tmp", O_WRONLY | O_CREAT, 0600);
    CHECK(fd >= 0 && fchmod(fd, 0644) == 0 && rename(LAB "/new.tmp", LAB "/b") == 0);
    CHECK(system("exit 0") == 0);
    if (count > 1) {
        /* The same pointer, to other content. */
        char *text = LAB "/a";
        CHECK(mprotect((void *)((long)text & -4096), 4096, PROT_READ | PROT_WRITE) == 0);
        *(volatile char *)(text + strlen(text) - 1) = arguments[1][0];
        return !open_for_reading(LAB "/a");
    }
}
"""


@pytest.mark.quick_cases("flags0")
@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie"), ("-O0",)])
def test_constants_need_no_rule_and_are_checked_by_content(lab, flags):
    for name in "abc":
        lab.write(name, "")
    meta = "require: {open: [caller, path], exec: [path]}"
    original, hardened = lab.pair(CONSTANTS, f'-DLAB="{lab.directory}"', *flags, meta=meta)
    lab.same(original, hardened)
    assert (lab.run(original, "c").status, lab.run(hardened, "c").status) == (0, 1)
    constants = {
        (rule["call"], rule["target"].rpartition("/")[2], rule["access"])
        for rule in policy_of(hardened)["rules"]
        if rule["kind"] == "constant"
    }
    assert {
        ("open", "a", "read"),
        ("open", "new.tmp", "write"),
        ("exec", "sh", "execute"),
    } < constants
    assert "relative without a directory" in lab.warnings


def test_a_constant_gives_only_its_own_access_and_follows_no_planted_link(lab):
    source = """
    int main(int count, char **a) {
        if (count > 2) CHECK(symlink(a[1], a[2]) == 0);
        printf("%d %d", open(LAB "/w/const", O_RDONLY) >= 0, open(LAB "/ro", O_RDONLY) >= 0);
        printf(" %d", open(a[1], O_WRONLY) >= 0);
    }"""
    lab.write("ro", ""), lab.write("secret", ""), lab.write("w/other", "")
    meta = 'allow: [{call: open, path: "$LAB/w/*", access: write}]'
    original, hardened = lab.pair(source, f'-DLAB="{lab.directory}"', meta=meta)
    assert [lab.run(p, lab / "ro").out for p in (original, hardened)] == ["0 1 1", "0 1 0"]
    assert lab.run(hardened, lab / "secret", lab / "w/const").out == "0 1 0"
    assert lab.run(original, lab / "secret").out == "1 1 1"


def test_a_constant_follows_no_descriptor_and_no_other_root(lab):
    source = """
    #include <linux/openat2.h>
    int main(int count, char **a) {
        struct open_how how = {.resolve = RESOLVE_IN_ROOT};
        printf("%d", open("/dev/stdin", O_RDONLY) >= 0 && open("/etc/shells", O_RDONLY) >= 0);
        printf("%d", syscall(SYS_openat2, open(a[1], O_PATH), a[3], &how, sizeof how) >= 0);
        dup2(open(a[2], O_PATH), 0);
        printf("%d", open("/dev/stdin", O_RDONLY) >= 0);
    }"""
    arguments = [lab / "private", lab.write("private/etc/shells", ""), "/etc/shells"]
    programs = lab.pair(source, meta="allow: [{call: open, path: none}]")
    assert [lab.run(program, *arguments).out for program in programs] == ["111", "100"]


@pytest.mark.parametrize(
    ("caller", "phrases"),
    [
        ("dirct", ["has no function `dirct`", "did you mean `direct`?"]),
        ("listing", ["can never match", "nothing reachable calls listing"]),
        ("0x3", ["no reachable call or function at 0x3", "new template"]),
        ("pure", ["can never match", "the callers are", "direct"]),
    ],
)
def test_a_caller_that_can_never_match(lab, caller, phrases):
    pure = "APART int pure(void) { return 1; }\nint main(int count, char **arguments) { pure();"
    program = lab.compile(TWO_READERS.replace("int main(int count, char **arguments) {", pure))
    with pytest.raises(AscError) as caught:
        lab.harden(program, f"allow:\n- {{call: open, path: /a, caller: {caller}}}")
    for phrase in ["meta.yaml:3:", *phrases]:
        assert phrase in str(caught.value)
