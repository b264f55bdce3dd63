"""A `protect` entry names variables in several ways, and asc-install warns of unsafe ones."""

import re

import pytest

from tests.integration.protect.guarded import assert_protects, build
from tests.support.results import assert_one_line, policy_of

FIELDS = r"""
    struct rule { char name[6]; short deny; unsigned flag : 1; };
    struct { long first; union { struct rule rules[2][3]; long all; }; struct rule *next; } config;
    const int constant = 1;
    __thread int own;
    static APART int decide(void) { return config.rules[1][2].deny; }
    MAIN {
        config.rules[1][2].deny = count > 0;
        config.first = own + constant;
        if (IS_ATTACKED) CORRUPT(config.rules[1][2].deny, 0);
        printf("%d\n", decide());
    }"""


@pytest.mark.parametrize(
    "build_with", [("gcc", "-g"), ("gcc", "-gdwarf-4"), ("clang", "-g")], ids=str
)
def test_a_field(lab, build_with):
    compiler, flag = build_with
    pair = build(lab, FIELDS, '"config.rules[1][2].deny"', flag, compiler=compiler)
    assert policy_of(pair[1])["protection"]["variables"][0]["size"] == 2
    assert_protects(lab, pair, "config.rules[1][2].deny was 0x1")


@pytest.mark.parametrize("name", ["config", '"config.rules[1]"'])
def test_names_from_a_separate_debug_file(lab, name):
    program = lab.compile(f'#include "guarded.h"\n{FIELDS}', "-g")
    lab.check("objcopy", "--only-keep-debug", program, "app.debug")
    lab.check("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", program)
    assert_protects(lab, (program, lab.harden(program, f"protect: [{name}]")), "+0x")


@pytest.fixture(scope="module")
def with_fields(shared_lab):
    return shared_lab.compile(f'#include "guarded.h"\n{FIELDS}', "-g")


@pytest.mark.parametrize(
    ("entry", "phrase"),
    [
        ("konfig", "did you mean `config`?"),
        ("function-pointer", "did you mean `function-pointers`?"),
        ("main", "has no variable `main`"),
        ("constant", "not in the program's writable data"),
        ("own", "thread-local"),
        ("config.frist", "did you mean `first`?"),
        ("nothing.first", "no global `nothing`"),
        ('"config.rules[2]"', "no element [2]"),
        ('"config.rules[0][0].flag"', "bit field"),
        ("config.next.deny", "through a pointer"),
        ("{address: 0x10, size: 4}", "not in the program's writable data"),
        ("{address: 0xffffffffffffffff, size: 0xffffffffffffffff}", "writable data"),
        ("{address: 0x4040}", "`size` is missing"),
        ("{address: -4, size: 4}", "no positive number"),
        ("{address: 0x4040, size: 0x0}", "no positive number"),
        pytest.param(f"{{loads: {'9' * 5000}, stores: 1}}", "is no site", id="endless"),
        ("{symbol: function-pointers, stores: 1}", "takes no other key"),
        ("{name: x}", "names no variable"),
        ("{loads: main+1x, stores: 1}", "is no site"),
        ("{loads: 1, stores: 1}", "no instruction starts at 0x1"),
        ("{loads: nowhere+0, stores: 1}", "0 functions called `nowhere`"),
        ("{loads: decide+0, stores: decide+0}", "is no store"),
        ("[config]", "expected one value"),
    ],
)
def test_a_bad_entry_is_explained(shared_lab, with_fields, entry, phrase):
    meta = shared_lab.meta(f"protect: [{entry}]")
    assert_one_line(
        shared_lab.asc("install", "--meta", meta, with_fields), 1, "meta.yaml:2", phrase
    )
    assert not (shared_lab / "app.asc").exists()


def test_a_call_that_the_recorder_needs_is_denied(shared_lab, with_fields):
    meta = shared_lab.meta("protect: [config]\ndeny: [getppid]")
    assert_one_line(shared_lab.asc("install", "--meta", meta, with_fields), 1, "denies getppid")


ACCESSORS = r"""
    __attribute__((noipa)) void set(int *p, int n) { *p = n; }
    __attribute__((noipa)) int get(int *p) { return *p; }
"""


def test_listed_sites_cover_the_heap(lab):
    source = rf"""{ACCESSORS}
        MAIN {{
            int *levels = malloc(4 * 1000), sum = 0;
            for (int i = 0; i < 1000; i++) set(&levels[i], i);
            if (IS_ATTACKED) CORRUPT(levels[500], 7);
            for (int i = 0; i < 1000; i++) sum += get(&levels[i]);
            printf("%d\n", sum);
        }}"""
    entry = "{name: a level, loads: [get+0], stores: [set+0]}"
    assert_protects(
        lab, build(lab, source, entry, "-fcf-protection=none"), "a level at 0x", "0x1f4"
    )


def test_a_listed_store_covers_an_escaped_address(lab):
    source = rf"""{ACCESSORS}
        int level, other;
        MAIN {{
            int *volatile pointers[] = {{&level, &other}};
            set(pointers[0], 1), set(pointers[1], 2);
            if (IS_ATTACKED) CORRUPT(level, 7);
            printf("%d\n", *(volatile int *)&level);
        }}"""
    _, hardened = build(lab, source, "level", "-fcf-protection=none")
    assert re.search(
        r"level is protected, but its address escapes at app\+0x\w+ \(main\)", lab.warnings
    )
    assert "level was 0x0" in lab.run(hardened).err
    pair = build(lab, source, "{symbol: level, stores: set+0}", "-fcf-protection=none")
    assert_protects(lab, pair, "level was 0x1")


def test_a_pointer_is_followed_into_a_function(lab):
    source = rf"""{ACCESSORS}
        int level, other;
        MAIN {{ set(&level, 1), set(&other, 2); printf("%d %d\n", get(&level), get(&other)); }}"""
    pair = build(lab, source, "level")
    assert lab.warnings == ""
    assert lab.same(*pair) == "1 2\n"
    (variable,) = policy_of(pair[1])["protection"]["variables"]
    assert (variable["loads"], variable["stores"]) == (1, 1)


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie")], ids=str)
def test_an_index_out_of_one_protected_array_into_the_next(lab, flags):
    source = r"""
        struct { volatile long scores[4], is_admin; } user;
        MAIN {
            for (int i = 0; i < 3 + count; i++) { __asm__("" : "+r"(i)); user.scores[i] = 1; }
            printf("%ld\n", user.is_admin);
        }"""
    pair = build(lab, source, "user.scores, user.is_admin", "-g", *flags)
    assert "user.is_admin is protected, but the address of user is indexed by" in lab.warnings
    assert_protects(lab, pair, "user.is_admin was 0x0")


def test_a_store_from_the_end_of_the_data_before_it_is_named(lab):
    source = r"""
        struct { char text[16]; int is_admin; } user;
        APART void align_right(const char *word, long room) {
            for (volatile char *p = user.text + sizeof user.text - room; *word;) *p++ = *word++;
        }
        MAIN { align_right("abc", count + 2); return user.is_admin; }"""
    lab.same(*build(lab, source, "user.is_admin", "-g"))
    assert "(align_right) runs from the address of user.is_admin" in lab.warnings
