"""Code that runs before admission stays unencrypted and is listed. All other code is encrypted."""

import pytest

from tests.integration.encryption.encrypted_programs import clear_pages, encrypt, leaked_pages
from tests.support.paths import ASC
from tests.support.results import assert_one_line

SECRET = bytes(range(0x80, 0xA8))
MAIN = f"""
int main(void) {{
    __asm__ volatile("jmp 1f; .byte {", ".join(map(str, SECRET))}; 1:");
    printf("%d\\n", answer());
}}"""
# Each case is a program, and a library whose constructor uses that program.
CASES = {
    "ifunc": (
        """
        static int chosen(void) { return 42; }
        static void *choose(void) { return chosen; }
        int answer(void) __attribute__((ifunc("choose")));""",
        "",
    ),
    "clones": (
        '__attribute__((target_clones("avx2", "default"))) int answer(void) { return 42; }',
        "",
    ),
    "preinit": (
        """
        static int value;
        static void early(void) { value = atoi("42"); }
        __attribute__((section(".preinit_array"), used)) static void (*entry)(void) = early;
        int answer(void) { return value; }""",
        "",
    ),
    "malloc": (
        """
        static char heap[1 << 20];
        static size_t used;
        __attribute__((noinline)) static size_t padded(size_t size) { return size / 16 * 16 + 16; }
        void *malloc(size_t size) { return heap + (used += padded(size)) - padded(size); }
        void free(void *memory) {}
        extern char *text;
        int answer(void) { return text > heap - 1 ? atoi(text) : 0; }""",
        'char *text; CONSTRUCTOR { text = strdup("42"); }',
    ),
    "table": (
        """
        static int value;
        static void first(void) { value = 41; }
        static void second(void) { value = 42; }
        void (*table[])(void) = {first, second};
        void callback(int index) { table[index](); }
        int answer(void) { return value; }""",
        "void callback(int); CONSTRUCTOR { callback(1); }",
    ),
    "dlsym": (
        """
        static int value;
        void callback(void) { value = 42; }
        int answer(void) { return value; }""",
        'CONSTRUCTOR { ((void (*)(void))dlsym(RTLD_DEFAULT, "callback"))(); }',
    ),
    "setting": (
        'const char *setting = "40"; const int more = 2; extern int value;'
        "int answer(void) { return value; }",
        "extern char *setting; extern int more; int value;"
        "CONSTRUCTOR { value = atoi(setting) + more; }",
    ),
    "stub": (
        "extern int value; int answer(void) { void *volatile taken = atoi; return value; }",
        'int value; CONSTRUCTOR { int (*volatile f)(const char *) = atoi; value = f("42"); }',
    ),
    "thread": (
        """
        static volatile int value;
        void *spin(void *unused) { for (;;) value++; }
        int answer(void) { for (int old = value; value == old;) {} return 42; }""",
        "void *spin(void *); CONSTRUCTOR { pthread_t id; pthread_create(&id, 0, spin, 0); }",
    ),
}


def with_library(lab, program, library, *flags):
    lab.library("libearly.so", library, "-DCONSTRUCTOR=__attribute__((constructor)) void start()")
    linking = (f"-L{lab.directory}", f"-Wl,-rpath,{lab.directory},--no-as-needed", "-learly")
    return lab.compile(program + MAIN, *linking, *flags)


@pytest.mark.quick_cases(
    "paged-thread--pie", "whole-dlsym--pie", "paged-stub--no-pie", "whole-setting--no-pie"
)
@pytest.mark.parametrize("flags", ["-pie", "-no-pie -fno-pie"])
@pytest.mark.parametrize("case", CASES)
def test_early_code(lab, case, flags, limit):
    original = with_library(lab, *CASES[case], *flags.split(), *["-rdynamic"] * (case == "dlsym"))
    encrypted = encrypt(lab, original, limit=limit)
    assert lab.same(original, encrypted) == "42\n"
    assert leaked_pages(original, encrypted.read_bytes()) <= clear_pages(encrypted)
    assert SECRET in original.read_bytes()
    assert SECRET not in encrypted.read_bytes()
    shown = lab.check(ASC, "show", encrypted)
    assert all(hex(page) in shown for page in clear_pages(encrypted))


def test_a_new_library_that_calls_encrypted_code_gets_no_seal(lab):
    program = "void callback(void) {} int answer(void) { return 42; }"
    original = with_library(lab, program, "", "-rdynamic")
    encrypted = encrypt(lab, original)
    calls = "void callback(void); __attribute__((constructor)) void start(void) { callback(); }"
    lab.library("libearly.so", calls)
    assert lab.check(original) == "42\n"
    assert_one_line(lab.asc("seal", encrypted), 1, "before admission", "asc undo")


def test_a_computed_name_for_dlsym_brings_a_warning(lab):
    library = 'void *found; CONSTRUCTOR { found = dlsym(RTLD_DEFAULT, getenv("NAME") ?: "x"); }'
    for flags, warns in ((["-rdynamic"], True), ([], False)):
        original = with_library(lab, "int answer(void) { return 42; }", library, *flags)
        result = lab.asc("install", "--encrypt", "-o", lab.workspace() / "app", original)
        assert result.status == 0, result
        assert ("libearly.so may pass a computed name to dlsym" in result.err) == warns
