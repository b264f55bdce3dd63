"""Calls through a pointer, whose arguments the analysis must not take for the only ones."""

from tests.soundness.check import TIGHT


def test_a_function_that_is_handed_its_own_address(lab):
    """One register is both the call's target and its first argument."""
    source = """
    typedef long (*state)(void *, long);
    static long ask(void *self, long n) {
        return RAW_CALL(SYS_flock, -1, n) + (getenv("AGAIN") && !unsetenv("AGAIN")
                                                 ? ((state)self)(self, 2) : 0);
    }
    static long rest(void *self, long n) { return n; }
    int main(int count, char **words) {
        putenv("AGAIN=1");
        state next = count == 1 ? ask : rest;
        next(next, 1);
        SAY("done");
    }"""
    assert lab.works(source, compiler="clang", meta=TIGHT) == "done\n"
