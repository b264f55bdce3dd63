"""Routines that hand their argument to one child, either changed or by an indirect way."""

import functools
import operator

from tests.integration.soundness.generator.calls import decoy
from tests.integration.soundness.generator.source import (
    LIBRARY,
    MAIN,
    OTHER,
    literal,
    needs,
    signed,
)
from tests.integration.soundness.generator.tables import array


def _formulas(source, values):
    """Yields each expression in `v` that can produce all the values, with its inverse."""
    low, high, n = min(values), max(values), source.pick(1, 3, 8, 0x80, 0x80000, 2**31)
    shared, used = functools.reduce(operator.and_, values), functools.reduce(operator.or_, values)
    yield f"v ^ {n}L", lambda x: x ^ n
    yield "~v", lambda x: ~x
    yield f"(unsigned long)v + {n}", lambda x: signed(x - n)
    yield f"{n} - (unsigned long)v", lambda x: signed(n - x)
    yield f"v | {literal(shared)}", lambda x: x & ~shared
    yield f"v & {literal(used)}", lambda x: x | ~used & 0x7F0F0F0F
    yield (
        "(unsigned long)v << 8 | (unsigned long)v >> 56",
        lambda x: signed(x % 2**64 >> 8 | x << 56),
    )
    yield (
        "__builtin_bswap64(v)",
        lambda x: int.from_bytes(x.to_bytes(8, signed=True), "little", signed=True),
    )
    if low > -(2**40) and high < 2**40:
        yield f"v > {literal(high)} ? {literal(high)} : v", lambda x: x + 9 * (x == high)
        yield f"v < {literal(low)} ? {literal(low)} : v", lambda x: x - 9 * (x == low)
        yield (
            f"v == {literal(high + 1)} ? {literal(low)} : v",
            lambda x: high + 1 if x == low else x,
        )
        yield f"{literal(low)} + (v != 0) * (v - 1)", lambda x: x - low + (x != low)
        yield "v >> 4", lambda x: x << 4 | 5
        yield "v / 7", lambda x: x * 7
        yield "HIDE(v) * 0.5", lambda x: x * 2
    for kind, bits in (("char", 8), ("short", 16), ("int", 32)):
        if low >= -(2 ** (bits - 1)) and high < 2 ** (bits - 1):
            yield f"(signed {kind})v", lambda x, bits=bits: x % 2**bits | 5 << bits
        if low >= 0 and high < 2**bits:
            yield f"(unsigned {kind})v", lambda x, bits=bits: x | -3 << bits
    if low >= 0 and high < 2**32:
        yield "(unsigned)v + 0xfffffff0u", lambda x: (x + 16) % 2**32
        yield "labs(v)", lambda x: -x
        yield f"v % {high + 3}", lambda x: x + 2 * (high + 3)
    if low >= 0 and high < 256:
        yield "v >> 8 & 255", lambda x: x << 8 | 0x10011
    if low >= 0 and high < 62:
        yield "__builtin_ctzl(v)", lambda x: 3 << x


def computed(source, child):
    formula, inverse = source.pick(*_formulas(source, child.arguments))
    body = source.leave(f"{child.name}({formula})")
    return source.routine("computed", body, child.through(inverse))


def computed_elsewhere(source, child):
    formula, inverse = source.pick(*_formulas(source, child.arguments))
    body = source.leave(f"{child.name}({source.helper('compute', f'return {formula};')}(v))")
    return source.routine("computed_elsewhere", body, child.through(inverse))


def translated(source, child):
    """The routine takes small codes, and translates them into the child's values."""
    values, first = child.arguments, source.pick(0, 1, 97)
    if source.chance(0.5):
        lookup = f"v = {array(source, 'long', [*map(literal, values)])}[v - {first}];"
    else:
        padded = enumerate([*values, *[values[0] ^ 1, values[0] ^ 2] * 2], first)
        cases = "".join(f"case {code}: v = {literal(value)}; break;\n" for code, value in padded)
        lookup = f"switch (v) {{\n{cases}}}"
    body = f"{lookup}\n{source.leave(f'{child.name}(v)')}"
    return source.routine("translated", body, child.through(lambda x: first + values.index(x)))


def gathered_flags(source, child):
    """Each bit of the argument adds some bits to the value."""
    values = child.arguments
    shared = functools.reduce(operator.and_, values)
    steps = "".join(
        f"if (v & {1 << n}) flags |= {literal(x & ~shared)};\n" for n, x in enumerate(values)
    )
    body = f"long flags = {literal(shared)};\n{steps}{source.leave(f'{child.name}(flags)')}"
    return source.routine("gathered_flags", body, child.through(lambda x: 1 << values.index(x)))


def _forwarding(source, stem, child, call, before=""):
    return source.routine(stem, f"{before}\n{source.leave(call)}", child.paths)


def combined(source, child):
    """Two arguments each carry a part."""
    mask, sign = source.pick(1, 6, 0xFF, 0x80800), source.pick("|", "+", "^")
    inner = source.helper("join", source.leave(f"{child.name}(a {sign} b)"), "long a, long b")
    return _forwarding(source, "combined", child, f"{inner}(v & {mask}, v & ~{mask}L)")


def moved(source, child):
    """The value changes places among the arguments, of which those past six are on the stack."""
    count, call = source.pick(2, 4, 6, 7, 9), f"{child.name}({{}})"
    for _ in range(source.pick(1, 2, 3)):
        place = source.random.randrange(count)
        others = " + ".join(f"a{n}" for n in range(count) if n != place)
        body = f"scratch[3] = {others};\n{source.leave(call.format(f'a{place}'))}"
        name = source.helper("pass", body, ", ".join(f"long a{n}" for n in range(count)))
        call = f"{name}({', '.join('{}' if n == place else str(n) for n in range(count))})"
    return _forwarding(source, "moved", child, call.format("v"))


def variadic(source, child):
    skipped = source.pick(0, 1, 4, 5, 7)
    fetch = source.pick("while (count--) va_arg(list, long);\n", "va_arg(list, long);\n" * skipped)
    use = f"{fetch}return {child.name}(va_arg(list, long));"
    if source.chance(0.5):
        use = f"return {source.helper('take', use, 'int count, va_list list')}(count, list);"
    inner = source.helper(
        "spread", f"va_list list;\nva_start(list, count);\n{use}", "int count, ..."
    )
    return _forwarding(source, "variadic", child, f"{inner}({skipped}, {'1L, ' * skipped}v)")


def in_structure(source, child):
    kind = source.structure("long value", source.pick("step run", "step run; long padding[4]"))
    star, address = source.pick(("", ""), ("*", "&"))
    callee = source.pick(child.name, f"({star}request).run")
    body = source.leave(f"{callee}(({star}request).value)")
    inner = source.helper("serve", body, f"{kind} {star}request")
    request = f"{kind} request = {{.value = v, .run = {child.name}}};"
    return _forwarding(source, "in_structure", child, f"{inner}({address}request)", request)


def in_variable(source, child):
    """The variable starts with another value, and may be written only through a pointer."""
    variable = source.variable(
        "setting", source.pick("long @", "__thread long @"), source.pick("0", "1")
    )
    inner = source.helper("use", source.leave(f"{child.name}({variable})"), "void")
    store = source.pick(f"{variable} = v;", f"memcpy(&{variable}, &v, HIDE(sizeof v));")
    return _forwarding(source, "in_variable", child, f"{inner}()", store)


def overwritten_slot(source, child):
    """A local variable holds a constant, until it is overwritten through a pointer."""
    put = source.helper("put", "p[index] = v;", "long *p, long index, long v", "void")
    kept = source.variable("kept", "long *@", "0")
    later = source.helper("put", f"*{kept} = v;", returns="void")
    store = source.pick(
        f"{put}(slots, 1, v);",
        f"{put}(slots + 3, -2, v);",
        "slots[HIDE(1)] = v;",
        f"{kept} = slots + 1; scratch[4] = labs(HIDE(1)); slots[1] = 1; {later}(v);",
        'char text[32]; sprintf(text, "%ld", v); sscanf(text, "%ld", slots + 1);',
        "for (int n = 0; n < HIDE(8); n++) ((char *)slots)[8 + n] = v >> 8 * n;",
        '__asm__("movq %1, %%xmm0; punpcklqdq %%xmm0, %%xmm0; movups %%xmm0, %0"'
        ' : "+m"(slots) : "r"(v) : "xmm0");',
        "__atomic_exchange_n(slots + 1, v, __ATOMIC_SEQ_CST);",
    )
    before = f"long slots[3] = {{0, 1, 2}};\n{store}"
    return _forwarding(source, "overwritten_slot", child, f"{child.name}(slots[1])", before)


def across_a_call(source, child):
    """gcc keeps the value in a register that it knows this callee to leave alone."""
    idle = source.helper("idle", "scratch[5]++;", "void", "void", unit=source.unit)
    return _forwarding(source, "across_a_call", child, f"{child.name}(v)", f"{idle}();")


def recursive(source, child):
    """The arguments change places at each level."""
    body = (
        f"if (!depth) {source.leave(f'{child.name}(a)')}\n{source.leave('@(depth - 1, b, c, a)')}"
    )
    inner = source.helper("rotate", body, "int depth, long a, long b, long c")
    arguments = source.pick("1, 0, v, 1", "2, 0, 1, v", "HIDE(5), 1, 0, v", "30, v, 0, 1")
    return _forwarding(source, "recursive", child, f"{inner}({arguments})")


def counted_up(source, child):
    turns = source.pick(1, 3, 20, 300)
    loop = f"for (int n = 0; n < {turns}; n++) v = HIDE(v + 1UL);"
    body = f"{loop}\n{source.leave(f'{child.name}(v)')}"
    return source.routine("counted_up", body, child.through(lambda x: signed(x - turns)))


def after_longjmp(source, child):
    """The value is stored after `setjmp`, on a path that never seems to lead back."""
    place = source.variable("place", "jmp_buf @", "{0}")
    jump = source.helper("jump", f"longjmp({place}, 1);", "void", "void")
    body = f"""
    volatile long value = 1;
    if (setjmp({place})) return {child.name}(value);
    value = v;
    {jump}();
    {source.pick("abort();", "__builtin_unreachable();", "return 0;")}
    """
    return source.routine("after_longjmp", body, child.paths)


def never_returning(source, child):
    place = source.variable("place", "sigjmp_buf @", "{0}")
    body = f"{child.name}(v);\nsiglongjmp({place}, 1);"
    fail = source.helper("fail", body, returns="__attribute__((noreturn)) void")
    body = f"if (!sigsetjmp({place}, {source.pick(0, 1)})) {fail}(v);\nreturn 0;"
    return source.routine("never_returning", body, child.paths)


def callback(source, child):
    """The same function also gets another callback, which it doesn't call."""
    body = f"if (!wanted) return 0;\n{source.leave('run(v)')}"
    apply = source.helper("apply", body, "step run, long v, int wanted")
    before = f"{apply}({decoy(source)}, 1, 0);"
    return _forwarding(source, "callback", child, f"{apply}({child.name}, v, 1)", before)


def own_address(source, child):
    """A function gets its own address, and calls that with the value that matters."""
    body = f"if (last) return {child.name}(v);\nreturn ((long (*)())self)(self, ~v, 1L);"
    parameters = "void *self, long v, long last"
    state, other = (source.helper("state", text, parameters) for text in (body, "return 0;"))
    before = f"long (*next)() = HIDE(1) ? {state} : {other};"
    return _forwarding(source, "own_address", child, "next(next, ~v, 0L)", before)


# The callback's type and parameters, and code that makes libc call it once.
_LIBC_CALLBACKS = (
    ("int", "const void *a, const void *b", "qsort(scratch, 2, 8, {});"),
    ("void", "void", "pthread_once_t once = PTHREAD_ONCE_INIT; pthread_once(&once, {});"),
    ("void *", "void *p", "pthread_t t; pthread_create(&t, 0, {}, 0); pthread_join(t, 0);"),
    ("void", "int number", "signal(SIGUSR1, {}); raise(SIGUSR1);"),
    (
        "void",
        "int number",
        "static const struct sigaction action = {{.sa_handler = {}}};\n"
        "sigaction(SIGUSR2, &action, 0); raise(SIGUSR2);",
    ),
    ("int", "void *cookie", 'fclose(fopencookie(0, "r", (cookie_io_functions_t){{.close = {}}}));'),
    ("int", "struct dl_phdr_info *object, size_t size, void *p", "dl_iterate_phdr({}, 0);"),
    (
        "void",
        "void *p",
        "void *root = 0; tsearch(scratch, &root, (void *)strcmp); tdestroy(root, {});",
    ),
    ("void", "int *p", "{{ int guard __attribute__((cleanup({}))) = 0; }}"),
)


def called_by_libc(source, child):
    returns, parameters, trigger = source.pick(*_LIBC_CALLBACKS)
    variable = source.variable("pending", "volatile long @", "0")
    body = f"{child.name}({variable});" + f"\nreturn ({returns})1;" * (returns != "void")
    handler = source.function("handler", body, parameters, returns, unit=source.nearby())
    body = f"{variable} = v;\n{trigger.format(handler)}\nreturn 0;"
    return source.routine("called_by_libc", body, child.paths)


def overriding(source, child):
    """A weak definition elsewhere loses to this one, even for the calls beside it."""
    unit = source.pick(OTHER, source.units[-1])
    strong = source.helper("strong", source.leave(f"{child.name}(v)"), unit=MAIN)
    weak = (
        f"__attribute__((weak)) long {strong}(long v) {{ return {decoy(source, unit=unit)}(v); }}"
    )
    source.verbatim(weak, unit)
    return source.routine("overriding", source.leave(f"{strong}(v)"), child.paths, unit=unit)


@needs("glibc")
def indirect_function(source, child):
    name, unit = source.name("indirect"), source.unit
    target = source.helper("variant", source.leave(f"{child.name}(v)"), unit=unit)
    other = decoy(source)
    # A static program has no canary yet when this runs.
    attributes = "__attribute__((used, no_stack_protector)) "
    choice = f"return HIDE(1) ? {target} : {other};"
    resolver = source.function("resolve", choice, "void", "step", attributes=attributes)
    source.verbatim(f'long {name}(long) __attribute__((ifunc("{resolver}")));')
    return _forwarding(source, "indirect_function", child, f"{name}(v)")


@needs("library")
def found_by_name(source, child):
    body = source.leave(f"{child.name}(v)")
    name = source.helper("exported", body, unit=LIBRARY, exported=True)
    return _forwarding(source, "found_by_name", child, f'((step)dlsym(RTLD_DEFAULT, "{name}"))(v)')


WRAPPERS = (
    *[computed] * 6,
    computed_elsewhere,
    translated,
    gathered_flags,
    combined,
    moved,
    variadic,
    in_structure,
    in_variable,
    overwritten_slot,
    across_a_call,
    recursive,
    counted_up,
    after_longjmp,
    never_returning,
    callback,
    own_address,
    called_by_libc,
    overriding,
    indirect_function,
    found_by_name,
)
