"""A function's branches count only for the constants that its callers pass."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st
from iced_x86 import ConditionCode

from policygen.arch.values import Incoming, signed
from policygen.arch.x86_64.argument_branches import Comparison

LIBRARY = """
long act(int what, long extra) {
    switch (what) {
    case 0: return getuid() + 1;
    case 1: return getgid() + 2;
    case 2: return geteuid() + 3;
    case 3: return getegid() + 4;
    case 4: return getppid() > 0;
    case 5: return getpgrp() > 0;
    case -900: return umask(0) + 5;
    }
    return extra & 8 ? sync(), 6 : 7;
}
"""
CALLS = {"getuid", "getgid", "geteuid", "getegid", "getppid", "getpgrp", "umask", "sync"}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("act(1, 8); act(count > 1 ? 4 : -900, 0);", {"getgid", "getppid", "umask"}),
        ("act(count, 7);", CALLS - {"sync"}),
        ("act(77, 9 * !!count); relay(1);", {"sync", "geteuid"}),
    ],
)
def test_a_librarys_function_is_split(lab, derive, compiler, body, expected):
    relay = "long relay(int what) { return act(what + 1, 0) + 1; }"
    library = lab.compile(LIBRARY + relay, "-shared", "-fPIC", name="lib.so", compiler=compiler)
    source = f"long act(int, long), relay(int); int main(int count) {{ {body} }}"
    assert derive(source, library).calls & CALLS == expected


def test_a_function_that_a_pointer_leads_to_stays_whole(lab, derive):
    source = "long act(int, long), (*volatile kept)() = act; int main(void) { act(1, 0); }"
    assert derive(source, lab.library("lib.so", LIBRARY)).calls >= CALLS


def test_a_module_that_only_a_dead_branch_loads_is_left_out(lab, derive):
    plugin = lab.library("plugin.so", "long answer(void) { return RAW_CALL(SYS_getuid, 0, 0); }")
    source = f'void start(int loads) {{ if (loads) dlopen("{plugin}", RTLD_NOW); }}'
    library = lab.library("lib.so", source)
    for loads in (0, 1):
        derived = derive(f"void start(int); int main(void) {{ start({loads}); }}", library)
        assert ("getuid" in derived.calls) == ("plugin.so" in derived.objects) == bool(loads)


@given(st.integers(0, 2**64 - 1), st.integers(-3, 3), st.sampled_from([1, 2, 4, 8]), st.booleans())
def test_conditions_mean_what_c_means(number, distance, size, is_far):
    constant = (number + distance + (is_far << 8 * size - 1)) % (1 << 8 * size)
    as_unsigned = (number % (1 << 8 * size), constant)
    as_signed = [signed(side, size) for side in as_unsigned]
    for name, compare, sides in [
        *zip(("E", "NE"), (operator.eq, operator.ne), [as_unsigned] * 2, strict=True),
        *zip(("B", "AE"), (operator.lt, operator.ge), [as_unsigned] * 2, strict=True),
        *zip(("BE", "A"), (operator.le, operator.gt), [as_unsigned] * 2, strict=True),
        *zip(("L", "GE"), (operator.lt, operator.ge), [as_signed] * 2, strict=True),
        *zip(("LE", "G"), (operator.le, operator.gt), [as_signed] * 2, strict=True),
    ]:
        decision = Comparison(
            Incoming(0, 7), True, constant, size, getattr(ConditionCode, name), 1, 0
        )
        assert decision.destination(number) == compare(*sides), name
