"""Programs protect their data with the loads and stores of asc_trace.h."""

import pytest

from tests.integration.protect.guarded import assert_caught, assert_protects, build
from tests.support.results import KILLED, policy_of

HEAP = r"""
    #include <asc_trace.h>
    struct __attribute__((packed)) user {
        char name[7]; uint8_t a; uint16_t b; uint32_t c; uint64_t d;
    };
    MAIN {
        struct user *user = (struct user *)malloc(sizeof *user);
        asc_store8(&user->a, 8), asc_store16(&user->b, 16);
        asc_store32(&user->c, 32), asc_store64(&user->d, 64);
        if (IS_ATTACKED) ((volatile char *)user)[atoi(arguments[1])] = 1;
        int sum = asc_load8(&user->a) + asc_load16(&user->b) + asc_load32(&user->c);
        printf("%lu\n", sum + asc_load64(&user->d));
    }"""


@pytest.mark.parametrize(
    "build_with", [("gcc",), ("gcc", "-O0"), ("gcc", "-masm=intel"), ("clang",), ("g++",)], ids=str
)
def test_each_width_on_the_heap(lab, build_with):
    compiler, *flags = build_with
    pair = build(lab, HEAP, None, *flags, compiler=compiler)
    assert lab.same(*pair) == lab.same(*pair, "6") == "120\n"
    for offset, stored, loaded in ((7, 8, 1), (9, 16, 0x110), (10, 32, 1), (14, 64, 1)):
        phrases = ("the data at 0x", f"was {stored:#x},", f"read {loaded:#x} ")
        assert_protects(lab, pair, *phrases, attack=[str(offset)])
    assert_protects(lab, pair, attack=["21"])


@pytest.mark.parametrize("compiler", ["gcc -std=c89", "clang -std=c11", "g++ -xc++ -std=c++98"])
def test_the_header_compiles_without_a_warning(lab, compiler):
    lab.write("use.c", "#include <asc_trace.h>\nint main(void) { return 0; }\n")
    option = lab.asc("cflags").out.strip()
    lab.check(*compiler.split(), option, "-Wall", "-Wextra", "-pedantic", "-Werror", "use.c")


def test_an_unhardened_load_costs_one_nop(lab):
    source = "#include <asc_trace.h>\nint get(int *p) { return asc_load32(p); }"
    listing = lab.check("objdump", "-d", "--no-show-raw-insn", lab.compile(source, "-c"))
    assert [line.split()[1] for line in listing.splitlines()[-3:]] == ["nopl", "mov", "ret"]


def test_a_static_initial_value(lab):
    source = r"""
        #include <asc_trace.h>
        static uint32_t limit = 5;
        MAIN { if (IS_ATTACKED) CORRUPT(limit, 6); printf("%u\n", asc_load32(&limit)); }"""
    assert_protects(lab, build(lab, source, None, "-s"), "was 0x5")


def test_forgotten_memory_may_be_reused(lab):
    source = r"""
        #include <asc_trace.h>
        MAIN {
            uint32_t *words = calloc(4, 4);
            for (int i = 0; i < 4; i++) asc_store32(&words[i], 7);
            asc_forget(&words[1], 8);
            memset(&words[1], 0, IS_ATTACKED ? 12 : 8);
            for (int i = 0; i < 4; i++) printf("%u", asc_load32(&words[i]));
        }"""
    assert_protects(lab, build(lab, source, None), "was 0x7")


@pytest.mark.slow
def test_the_number_of_remembered_words_is_bounded(lab):
    source = r"""
        #include <asc_trace.h>
        MAIN {
            uint64_t *words = malloc(8 * 1100000);
            for (int i = 0; i < 1100000; i++) {
                asc_store64(&words[i], i);
                if (IS_ATTACKED && i % 1000 == 999) asc_forget(&words[i - 999], 8000);
            }
            SAY("done");
        }"""
    original, hardened = build(lab, source, None)
    assert lab.same(original, hardened, "forgetting") == lab.check(original) == "done\n"
    result = lab.run(hardened)
    assert (result.status in KILLED, result.out) == (True, "")
    assert "more words than can be remembered" in result.err


def test_the_header_works_in_a_library(lab):
    library = r"""
        #include <asc_trace.h>
        void set(int *p, int n) { asc_store32(p, n); }
        int get(int *p) { return asc_load32(p); }"""
    source = r"""
        void set(int *, int);
        int get(int *);
        MAIN {
            int *level = malloc(4);
            set(level, 1), get(level), set(level, 2);
            if (IS_ATTACKED) *level = 3;
            printf("%d\n", get(level));
        }"""
    original, hardened = build(lab, source, None, lab.library("libown.so", library))
    assert policy_of(hardened)["protection"]["variables"][0]["stores"] == 1
    assert (lab.same(original, hardened), lab.check(original, "attack")) == ("2\n", "3\n")
    assert_caught(lab.run(hardened, "attack"), "was 0x2", "libown.so+0x", "(get)")
