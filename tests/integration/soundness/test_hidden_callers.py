"""Arguments count even from callers that no direct call instruction reveals."""

import pytest

from tests.integration.soundness.check import TIGHT

HANDED_ITS_OWN_ADDRESS = """
typedef long (*state)(void *, long);
__attribute__((used)) static long ask(void *self, long n) {
    return RAW_CALL(SYS_flock, -1, n) + (n == 1 ? ((state)self)(self, 2) : 0);
}
static long rest(void *self, long n) { return n; }
__attribute__((naked)) static void only_ask(void) {
    __asm__("lea ask(%%rip), %%rdi; mov $1, %%esi; jmp *%%rdi");
}
int main(int count, char **words) { %s; SAY("done"); }
"""


@pytest.mark.parametrize("call", ["state s = count == 1 ? ask : rest; s(s, 1)", "only_ask()"])
def test_a_function_that_is_handed_its_own_address(lab, call):
    """One register is both the call's target and its first argument."""
    assert lab.works(HANDED_ITS_OWN_ADDRESS % call, compiler="clang", meta=TIGHT) == "done\n"


@pytest.mark.parametrize("linking", ["-pie", "-no-pie -fno-pie"])
def test_offsets_from_a_label_in_code_without_bounds(lab, linking):
    """Such code is cut at the label, so the jump and its targets seem to be two functions."""
    source = """
    __attribute__((noipa)) long choose(long index) {
        static const int offsets[] = {0, &&second - &&first};
        goto *(&&first + offsets[index]);
        first: return RAW_CALL(SYS_getppid, 0, 0);
        second: return RAW_CALL(SYS_getpgrp, 0, 0);
    }
    int main(void) { choose(0), choose(1); SAY("done"); }"""
    flags = ["-fno-asynchronous-unwind-tables", "-O1", "-s", *linking.split()]
    assert lab.works(source, *flags, meta=TIGHT) == "done\n"


def test_a_structure_that_looks_like_a_list_of_arguments(lab):
    """The structure resembles a va_list, but code writes through its pointers."""
    source = """
    struct large { long words[3]; };
    void put(long *place) { *place = 2; }
    long ask(struct large given) {
        long value = 1;
        struct { int size; struct large *in; long *out; } request = {16, &given, &value};
        getpid();
        put(request.out);
        return RAW_CALL(SYS_flock, -1, value);
    }
    int main(void) { ask((struct large){0}); SAY("done"); }"""
    assert lab.works(source, "-O0", meta=TIGHT) == "done\n"


def test_a_word_of_the_stack_that_an_earlier_callee_has_changed(lab):
    """The second call leaves its last argument out, so the kernel sees what the first one left."""
    source = r"""
    __asm__(
        ".type spoil, @function; spoil: movq $2, 8(%rsp); ret; .size spoil, . - spoil;"
        ".type any, @function; any: mov %rdi, %rax; mov $-1, %edi; mov 8(%rsp), %rsi; syscall;"
        "ret; .size any, . - any;"
        ".type ask, @function; ask: push $1; call spoil; mov $73, %edi; call any; pop %rcx; ret;"
        ".size ask, . - ask");
    long ask(void);
    int main(void) { CHECK(ask() == -EBADF); SAY("done"); }"""
    assert lab.works(source, meta=TIGHT) == "done\n"
