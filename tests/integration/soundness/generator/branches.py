"""Routines that pick a child by their argument. Some of their branches are never taken."""

from tests.integration.soundness.generator.calls import decoy
from tests.integration.soundness.generator.source import literal, signed
from tests.integration.soundness.generator.tables import array

_TYPES = {
    f"{sign} {name}": range(-(2 ** (bits - 1)), 2 ** (bits - 1))
    if sign == "signed"
    else range(2**bits)
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
    for sign in ("signed", "unsigned")
}
_EDGES = sorted(
    {
        sign * 2**bits + step
        for bits in (0, 7, 8, 15, 31, 32, 63, 64)
        for sign in (1, -1)
        for step in (-1, 0)
    }
)


def _routine(source, stem, children, arguments, body, parameter="long x", passed="v"):
    inner = source.helper(stem, body, parameter)
    paths = [p for child, n in zip(children, arguments, strict=True) for p in child.when(signed(n))]
    return source.routine("enter", source.leave(f"{inner}({passed})"), paths, attributes="")


def _go(source, child):
    return source.leave(f"{child.name}(0)")


def _chain(source, children, conditions):
    """Returns a chain of ifs, whose default is either the last child or a decoy."""
    lines = [
        f"if ({c}) {_go(source, child)}" for c, child in zip(conditions, children, strict=True)
    ]
    if source.chance(0.5):
        return "\n".join([*lines[:-1], _go(source, children[-1])])
    return "\n".join([*lines, f"return {decoy(source)}(0);"])


def _edge_values(source, count):
    kind = source.pick(*_TYPES)
    return kind, sorted(source.random.sample([n for n in _EDGES if n in _TYPES[kind]], count))


def thresholds(source, children):
    """Each value lies on a boundary, where the width and the sign of a comparison matter."""
    kind, values = _edge_values(source, len(children))
    inclusive, exclusive = source.pick(("<=", "<"), (">=", ">"))
    if exclusive == ">":
        values.reverse()
    conditions = [
        f"x {inclusive} ({kind}){literal(value)}"
        if following is None or source.chance(0.5)
        else f"x {exclusive} ({kind}){literal(following)}"
        for value, following in zip(values, [*values[1:], None], strict=True)
    ]
    body = _chain(source, children, conditions)
    return _routine(source, "thresholds", children, values, body, f"{kind} x")


def ranges(source, children):
    """Each test becomes a subtraction and one unsigned comparison."""
    starts = [source.pick(-25, 0, 120) + 200 * index for index in range(len(children))]
    body = _chain(source, children, [f"x >= {start} && x <= {start + 9}" for start in starts])
    values = [start + source.pick(0, 9) for start in starts]
    return _routine(source, "ranges", children, values, body, "int x")


def bit_tests(source, children):
    bits = source.random.sample([0, 1, 7, 8, 15, 19, 31, 32, 63], len(children))
    forms = ("x & 1UL << {}", "x >> {} & 1", "(long)(x << (63 - {})) < 0")
    body = _chain(source, children, [source.pick(*forms).format(bit) for bit in bits])
    values = [sum(1 << bit for bit in bits[index:]) for index in range(len(bits))]
    return _routine(source, "bit_tests", children, values, body, "unsigned long x")


def _switch(source, children, labels, spare):
    """`labels` has several case labels for each child. Callers pass the first of them."""
    arms = [
        " ".join(f"case {literal(n)}:" for n in own) + f" {_go(source, child)}"
        for own, child in zip(labels, children, strict=True)
    ]
    if source.chance(0.4):
        arms[0] = f"case {literal(labels[0][0])}: scratch[2]++; default: {_go(source, children[0])}"
        if source.chance(0.5):
            arms[0] = f"default: {_go(source, children[0])}"
    arms += [f"case {literal(n)}: return {decoy(source)}({n});" for n in spare]
    return "\n".join(["switch (x) {", *source.shuffled(arms), "}", "return 0;"])


def dense_switch(source, children):
    first, count = source.pick(0, 1, -3, 97, 250, 2**31 - 20), len(children)
    values = source.shuffled(range(first, first + count + 5))
    body = _switch(source, children, [[n] for n in values[:count]], values[count:])
    return _routine(
        source, "dense_switch", children, values[:count], body, source.pick("int x", "long x")
    )


def sparse_switch(source, children):
    kind, values = _edge_values(source, len(children))
    body = _switch(source, children, [[n] for n in values], [77])
    return _routine(source, "sparse_switch", children, values, body, f"{kind} x")


def grouped_switch(source, children):
    """Many labels on few arms become tests of a bit mask."""
    values = source.shuffled(range(source.pick(30, 60)))
    labels = [values[index * 5 :][:5] for index in range(len(children))]
    body = _switch(source, children, labels, [])
    return _routine(source, "grouped_switch", children, [own[0] for own in labels], body, "int x")


def indexed(source, children):
    first = source.pick(0, 1, -2, 97)
    table = array(source, "step", [*(child.name for child in children), decoy(source)])
    body = source.leave(f"{table}[x - {literal(first)}](0)")
    return _routine(source, "indexed", children, range(first, first + len(children)), body)


def changed_first(source, children):
    """The argument changes in place before it is compared."""
    bump = source.helper("bump", "++*p;", "long *p", "void")
    change = source.pick(
        f"{bump}(&x);",
        "long *volatile p = &x; ++*p;",
        '__asm__("inc %0" : "+r"(x));',
        '__asm__("incq %0" : "+m"(x));',
        "for (int n = HIDE(1); n--;) x = HIDE(x + 1);",
        "if (*(volatile long *)&cursor) x++;",
        "__atomic_fetch_add(HIDE(&x), 1, __ATOMIC_SEQ_CST);",
    )
    body = _chain(source, children, [f"x == {index + 1}" for index in range(len(children))])
    return _routine(source, "changed_first", children, range(len(children)), f"{change}\n{body}")


def later_turn(source, children):
    """No branch is taken with the value that was passed, only after it has been counted down."""
    tests = "".join(f"if (x == {100 * n}) {_go(source, c)}\n" for n, c in enumerate(children))
    body = source.pick(f"for (;; x = HIDE(x - 1)) {{\n{tests}}}", tests + source.leave("@(x - 1)"))
    values = [100 * index + source.pick(1, 2, 40) for index in range(len(children))]
    return _routine(source, "later_turn", children, values, body)


def changed_in_cold_part(source, children):
    """gcc moves the change to another section, from where it jumps back to the comparisons."""
    cold = source.helper(
        "rare", "scratch[7]++;", "void", "void", attributes="__attribute__((cold, noinline)) "
    )
    change = f"if (x >= 100) {{ {cold}(); x -= 100; }}"
    body = _chain(source, children, [f"x == {index}" for index in range(len(children))])
    values = [index + source.pick(0, 100, 100) for index in range(len(children))]
    parameter = source.pick("long x", "int x", "volatile long x")
    return _routine(source, "cold_part", children, values, f"{change}\n{body}", parameter)


def second_return(source, children):
    """The comparisons come after `setjmp`, and the value changes before it returns again."""
    place = source.variable("place", "jmp_buf @", "{0}")
    jump = source.helper("jump", f"longjmp({place}, 1);", "void", "void")
    chain = _chain(source, children, [f"y == {index + 1}" for index in range(len(children))])
    body = f"volatile long y = x;\nif (!setjmp({place})) {{ y++; {jump}(); return 0; }}\n{chain}"
    return _routine(source, "second_return", children, range(len(children)), body)


def two_arguments(source, children):
    limit = source.pick(-1, 0, 5)
    conditions = [f"x - y == {index}" for index in range(len(children))]
    values = range(limit, limit + len(children))
    body = _chain(source, children, conditions)
    return _routine(source, "two_arguments", children, values, body, "int y, int x", f"{limit}, v")


def verdict(source, children):
    """The branch depends on another function's result for the argument."""
    judge = source.helper("judge", "return v * 2 + 1;")
    conditions = [f"{judge}(x) == {index * 2 + 1}" for index in range(len(children))]
    body = _chain(source, children, conditions)
    return _routine(source, "verdict", children, range(len(children)), body)


def optional_pointer(source, children):
    """The argument is null, or points to a string or a variable that selects the child."""
    count = len(children)
    conditions = ["!x", *(f"*x == '{index}'" for index in range(1, count))]
    pointers = [source.pick(f'"{n}"', f"(char[]){{'{n}'}}") for n in range(1, count)]
    passed = "".join(f"v == {n} ? {pointer} : " for n, pointer in enumerate(pointers, 1)) + "0"
    body = _chain(source, children, conditions)
    return _routine(source, "optional_pointer", children, range(count), body, "char *x", passed)


BRANCHERS = (
    thresholds,
    ranges,
    bit_tests,
    dense_switch,
    sparse_switch,
    grouped_switch,
    indexed,
    changed_first,
    later_turn,
    changed_in_cold_part,
    second_return,
    two_arguments,
    verdict,
    optional_pointer,
)
