"""How variables are named, and what install says about them."""

import re

import pytest

from tests.protect.guarded import assert_protects, build
from tests.support import assert_one_line, policy_of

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
        ("{name: x}", "names no variable"),
        ("{loads: main+1x, stores: 1}", "is no site"),
        ("{loads: 1, stores: 1}", "no instruction starts at 0x1"),
        ("{loads: nowhere+0, stores: 1}", "0 functions called `nowhere`"),
        ("{loads: decide+0, stores: decide+0}", "is no store"),
        ("[config]", "expected one value"),
    ],
)
def test_a_bad_entry(shared_lab, with_fields, entry, phrase):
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


def test_a_listed_store_mends_an_escape(lab):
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


POINTERS = r"""
    typedef int (*action)(const char *);
    action initialised = puts, assigned, only_passed, never_loaded = puts, *holder;
    action given_away, in_data, *volatile points_at = &in_data, for_library;
    struct { char text[8]; action field; } with_buffer;
    action table[4];
    char *not_code = "text";
    void set_from_library(void);
    __attribute__((noipa)) void run(action one) { one("run"); }
    MAIN {
        assigned = only_passed = with_buffer.field = puts;
        holder = &given_away;
        __asm__("" ::: "memory");
        *holder = *points_at = table[count] = puts;
        sscanf("ab", "%s", with_buffer.text);
        set_from_library();
        __asm__("" ::: "memory");
        initialised(not_code), assigned("b"), given_away("c"), in_data("d"), for_library("e");
        with_buffer.field("f"), table[1]("g"), run(only_passed);
    }"""


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie"), ("-fPIC",)], ids=str)
def test_function_pointers_are_taken_only_where_that_is_sound(lab, flags):
    library = "extern void *for_library; void set_from_library(void) { for_library = puts; }"
    flags = (*flags, lab.library("libown.so", library))
    pair = build(lab, POINTERS, "function-pointers", *flags)
    lab.same(*pair)
    report = policy_of(pair[1])["protection"]
    names = {variable["name"] for variable in report["variables"]}
    assert {"initialised", "assigned"} <= names <= {"initialised", "assigned", "only_passed"}
    assert report["left_out"]["a library may write it"] == 1
    assert report["left_out"]["its address escapes"] == 4
    shown = lab.asc("show", pair[1]).out
    assert f"{sum(report['left_out'].values())} function pointers left out" in shown


def test_a_stripped_program_with_nothing_to_cover(lab):
    source = "int (*f)(const char *) = puts; char text[9] = {1}; MAIN { gets(text); f(text); }"
    pair = build(lab, source, "function-pointers", "-s")
    assert "nothing is protected" in lab.warnings
    lab.same(*pair, input="hello")
