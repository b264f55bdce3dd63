"""A table counts even if only dead code takes an address inside it."""

import pytest

from policygen.elf.file import ElfFile, read_elf
from policygen.facts.extract import extract_facts
from tests.integration.soundness.check import TIGHT

STEPS = """
typedef long (*step)(void);
static long first(void) { return RAW_CALL(SYS_getppid, 0, 0); }
static long second(void) { return RAW_CALL(SYS_getpgrp, 0, 0); }
static long third(void) { return RAW_CALL(SYS_getegid, 0, 0); }
"""
TABLE = f"""{STEPS}
%s step table[] = {{first, second, third}};
"""
DEAD = "__attribute__((used)) static const void *dead(void) { return table; }"
MAIN = """
long run(long, long);
int main(int count, char **words) { run(count, count + 2); SAY("done"); }
"""


def from_the_end(name="table"):
    return f"""
long run(long from, long to) {{
    const step *end = {name} + 3;
    __asm__("" : "+r"(end));
    return end[-from]();
}}"""


def counting_from(bias):
    """gcc takes the bias from the table's address before the loop."""
    return f"""
__attribute__((noipa)) static long each(long from, long to) {{
    long sum = 0;
    for (long i = from; i < to; i++) sum += table[i - {bias}]();
    return sum;
}}
long run(long from, long to) {{ return each(from + {bias}, to + {bias}); }}"""


def works_as_a_library(lab, source, *flags, **options):
    library = lab.compile(source, "-shared", "-fPIC", *flags, name="libown.so", **options)
    return lab.works(MAIN, library, meta=TIGHT) == "done\n"


@pytest.mark.parametrize("bias", [1, 97, 100000])
def test_an_address_before_the_table(lab, bias):
    assert works_as_a_library(lab, TABLE % "static const" + DEAD + counting_from(bias))


@pytest.mark.parametrize("const", ["const", ""])
@pytest.mark.parametrize("run", [from_the_end(), counting_from(97)], ids=["end", "before"])
def test_a_table_that_the_program_exports(lab, const, run):
    assert lab.works(TABLE % const + run + MAIN, "-rdynamic", meta=TIGHT) == "done\n"


@pytest.mark.parametrize("flag", ["-fvisibility=protected", "-fno-semantic-interposition"])
@pytest.mark.parametrize(
    ("compiler", "run"),
    [("clang", from_the_end()), ("gcc", counting_from(97))],
    ids=["end", "before"],
)
def test_an_exported_table_that_binds_locally(lab, compiler, flag, run):
    assert works_as_a_library(lab, TABLE % "const" + run, flag, compiler=compiler)


def test_a_private_alias_of_an_exported_table(lab):
    alias = 'static const step own[3] __attribute__((alias("table")));'
    assert works_as_a_library(lab, TABLE % "const" + alias + from_the_end("own"))


def test_offsets_in_place_of_pointers(lab):
    """clang stores offsets in a table of constants, to save its relocations."""
    source = f"""{STEPS}
    static const step table[] = {{first}}, next[] = {{second}}, last[] = {{third}};
    static const step *const all[] = {{table, next, last}};
    long run(long from, long to) {{ return (*all[from])(); }}
    {DEAD}"""
    assert works_as_a_library(lab, source, compiler="clang")


def test_a_vtable_that_is_found_from_that_of_a_second_base(lab):
    """At -O2, g++ takes the address of the later one and subtracts."""
    source = """
    struct Left { virtual long left() { return 0; } };
    struct Right { virtual long right() { return 0; } long member; };
    struct Both : Left, Right { long left() override { return RAW_CALL(SYS_getppid, 0, 0); } };
    __attribute__((used, optimize("O1"))) Left *dead() { return new Both; }
    __attribute__((noipa)) Left *make() { return new Both; }
    extern "C" __attribute__((visibility("default"))) long run(long, long) {
        return make()->left();
    }"""
    assert works_as_a_library(lab, source, "-fvisibility=hidden", compiler="g++", suffix=".cc")


RELATIVE = "-fexperimental-relative-c++-abi-vtables"
CLASSES = """
struct Left { virtual void gone() = delete; virtual long left(); };
struct Right { virtual long right(); };
struct Both : Left, virtual Right { long left() override; long right() override; };
"""
METHODS = """
long Left::left() { return 0; }
long Right::right() { return 0; }
long Both::left() { return RAW_CALL(SYS_getppid, 0, 0); }
long Both::right() { return RAW_CALL(SYS_getpgrp, 0, 0); }
"""
USER = """
struct Plain { virtual long run() { return RAW_CALL(SYS_getegid, 0, 0); } } constant;
int main() {
    Both *both = new Both;
    Left *volatile left = both; Right *volatile right = both; Plain *volatile plain = &constant;
    left->left(), right->right(), plain->run();
    SAY("done");
}"""


@pytest.mark.parametrize(
    "flags",
    ["-pie", "-no-pie -fno-pic", "-Os -fno-rtti -fno-exceptions -fno-asynchronous-unwind-tables"],
)
def test_relative_vtables(lab, flags):
    options = {"compiler": "clang++", "suffix": ".cc", "meta": TIGHT}
    source = CLASSES + METHODS + USER
    assert lab.works(source, RELATIVE, "-s", *flags.split(), **options) == "done\n"


def test_a_relative_vtable_that_only_another_file_names(lab):
    options = {"compiler": "clang++", "suffix": ".cc"}
    flags = (RELATIVE, "-shared", "-fPIC", "-s")
    library = lab.compile(CLASSES + METHODS, *flags, name="libown.so", **options)
    assert lab.works(CLASSES + USER, RELATIVE, library, meta=TIGHT, **options) == "done\n"


@pytest.mark.parametrize(("origin", "base"), [("table", "entries"), (".", "&entries[index]")])
def test_offsets_that_one_function_names_and_another_calls(lab, origin, base):
    source = f"""{STEPS.replace("static", "__attribute__((used)) static")}
    __asm__(".section .rodata; .balign 4; table: .long 7, first - {origin}, 0,"
            "table + 2 - {origin}, second - {origin}, third - {origin}; .text");
    extern const int table[] __attribute__((visibility("hidden")));
    __attribute__((noipa)) long call(const int *entries, int index) {{
        return ((step)((char *){base} + entries[index]))();
    }}
    int main(void) {{ call(table, 1), call(table, 4), call(table, 5); SAY("done"); }}"""
    assert lab.works(source, "-s", meta=TIGHT) == "done\n"


def test_a_sparse_table_of_offsets_that_data_points_into(lab):
    source = f"""{STEPS.replace("static", "__attribute__((used)) static")}
    __asm__(".section .rodata; .balign 4; table: .fill 500, 4, 0; .long first - table;"
            ".fill 100, 4, 7; .long second - table; .fill 100, 4, 7; .long third - table;"
            ".data; .balign 8; .quad table + 2004; .text");
    extern const int table[] __attribute__((visibility("hidden")));
    __attribute__((noipa)) long call(const int *entries, int index) {{
        return ((step)((char *)entries + entries[index]))();
    }}
    int main(void) {{ call(table, 500), call(table, 601), call(table, 702); SAY("done"); }}"""
    assert lab.works(source, "-s", meta=TIGHT) == "done\n"


def test_rows_of_numbers_are_not_each_read_through_all_the_others(lab, monkeypatch):
    rows = ", ".join(["(const int[32]){1, 2, 3}"] * 400)
    elf = read_elf(lab.compile(f"const int *rows[] = {{{rows}}}; int main(void) {{}}"))
    sizes, read = [], ElfFile.read
    monkeypatch.setattr(ElfFile, "read", lambda *given: sizes.append(given[2]) or read(*given))
    extract_facts(elf)
    assert sum(sizes) < 20 * len(elf.data)
