"""Programs keep working when compilers hide where control goes."""

import pytest

CATCHES = """
[[gnu::noinline]] void fail_at(int turn) { if (turn == 2) throw turn; }
int main(int count, char **) {
    for (int turn = 0; turn < count + 3; turn++) {
        syscall(SYS_getuid);
        try { fail_at(turn); } catch (int) { syscall(SYS_getppid), getsid(0); }
    }
}
"""


@pytest.mark.parametrize("flag", ["-fbasic-block-sections=all", "-fno-plt"])
def test_what_only_a_catch_block_does(lab, flag):
    lab.works(CATCHES, flag, "-s", compiler="clang++", suffix=".cc")


@pytest.mark.quick_cases("clang")
@pytest.mark.parametrize(
    ("compiler", "flag"),
    [
        ("clang", "-mretpoline"),
        ("gcc", "-mindirect-branch=thunk"),
        ("gcc", "-mindirect-branch=thunk-inline"),
    ],
)
def test_retpolines(lab, compiler, flag):
    source = """
    int main(int count) {
        for (int i = 0; i < count + 2; i++)
            syscall(SYS_getppid);
        return ((int (*)(int))dlsym(RTLD_DEFAULT, "getsid"))(0) < 0;
    }
    """
    lab.works(source, flag, "-fno-plt", compiler=compiler)


def test_a_table_of_label_differences(lab):
    source = """
    int main(int count) {
        static const short offsets[] = {0, &&late - &&early};
        long number = SYS_getppid;
        goto *(&&early + offsets[count]);
    early:
        number = SYS_getuid;
        puts("early");
    late:
        puts("late");
        return syscall(number) < 0;
    }
    """
    assert lab.works(source) == "late\n"


@pytest.mark.slow
def test_an_interpreter_with_many_labels(lab):
    labels = range(1000)
    table = ", ".join(f"&&op{n}" for n in labels)
    handlers = "".join(f"op{n}: sum = sum * 3 + {n}; goto *table[*code++];" for n in labels)
    source = f"""
    int program[] = {{5, 700, {len(labels)}}};
    int main(void) {{
        static void *const table[] = {{{table}, &&stop}};
        int *volatile start = program, *code = start, sum = 0;
        goto *table[*code++];
        {handlers}
        stop: printf("%d %d", sum, syscall(SYS_getppid) > 0);
    }}
    """
    assert (lab.works(source), lab.warnings) == ("715 1", "")


def test_a_table_of_functions_that_have_no_bounds(lab):
    source = """
    int (*volatile hook)(void);
    static int session(void), hooked(void);
    static int (*const table[])(void) = {session, hooked};
    __attribute__((noinline)) int run(int index) { return table[index]() + 1; }
    static int session(void) { return getsid(0) >= 0; }
    static int hooked(void) { return hook(); }
    int main(int count) { printf("%d", run(count - 1)); }
    """
    flags = ["-Os", "-fno-pie", "-no-pie", "-fno-asynchronous-unwind-tables", "-s"]
    assert lab.works(source, *flags, "-fno-toplevel-reorder") == "2"
