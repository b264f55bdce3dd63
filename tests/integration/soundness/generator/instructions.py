"""Generates functions of random arithmetic and branches, in assembly.

Each gets a few constants from its callers, and passes its result to `lseek(-1, ...)`. The filter
then kills the program if the analysis and the processor disagree.
"""

_REGISTERS = (
    {8: "rdi", 4: "edi", 2: "di", 1: "dil"},
    {8: "rsi", 4: "esi", 2: "si", 1: "sil"},
    {8: "rdx", 4: "edx", 2: "dx", 1: "dl"},
    {8: "rcx", 4: "ecx", 2: "cx", 1: "cl"},
    {8: "rax", 4: "eax", 2: "ax", 1: "al"},
)
_WIDTHS = {8: "qword", 4: "dword", 2: "word", 1: "byte"}
_CONDITIONS = ("e", "ne", "b", "ae", "be", "a", "s", "ns", "l", "ge", "le", "g", "o", "p")
_EDGES = (0, 1, 2, 7, 2**7, 2**8, 2**15, 2**16, 2**31, 2**32, 2**63)
_FRAME = 24
_FORMS = (
    *["mov {r}, {other}", "mov {r}, {n}", "{arithmetic} {r}, {n}"] * 4,
    *["{arithmetic} {r}, {other}", "{shift} {r}, {count}"] * 2,
    *["mov {slot}, {r}", "mov {r}, {slot}"] * 2,
    "mov {slot}, {n}",
    "{arithmetic} {slot}, {n}",
    "{arithmetic} {r}, {slot}",
    "{shift} {r}, cl",
    "{unary} {r}",
    "{extend} {wide}, {narrow}",
    "{extend} {wide}, byte ptr [rsp + {offset}]",
    "movsxd {r8}, {other4}",
    "lea {wide}, [{other8} + {n}]",
    "lea {wide}, [{other8} * 4 + {n}]",
    "lea {wide}, [{other4} + {n}]",
    "lea {wide}, [{r8} + {other8} * 2]",
    "imul {wide}, {wide}, {count}",
    "xchg {r}, {other}",
    "xchg {r}, {slot}",
    "xadd {r}, {other}",
    "cmpxchg {r}, {other}",
    "cmp {r}, {n}; cmov{condition} {r4}, {other4}",
    "cmp {r}, {n}; cmov{condition} {r8}, {other8}",
    "cmp {r}, {n}; set{condition} {r1}",
    "cmp {r}, {n}; set{condition} {r1}; movzx {other4}, {r1}",
    "cmp {r}, {n}; sbb {r}, {r}",
    "cmp {r}, {n}; adc {r}, {n}",
    "{bit} {wide}, {count}",
    "bswap {r4}",
    "{implicit}",
    "mov {high}, cl",
    "{arithmetic} {high}, 1",
    "movzx {r4}, {high}",
    "push {other8}; pop {r8}",
    "push {n}; pop {r8}",
)
_TESTS = (
    *["cmp {r}, {n}"] * 4,
    *["test {r}, {r}", "test {r}, {n}", "sub {r}, {n}", "and {r}, {n}", "cmp {slot}, {n}"] * 2,
    "test {slot}, {n}",
    "add {r}, {n}",
    "cmp {r}, {other}",
    "test {r}, {other}",
    "test {high}, 1",
    "cmp {r}, {n}; mov {r}, {other}",
    "cmp {r}, {n}; lea {r8}, [{r8} + 1]",
    "cmp {r}, {n}; inc {other}",
    "cmp {r}, {n}; bt {other4}, 0",
)


def _constant(random, size):
    bits = 8 * size
    number = random.choice(_EDGES) * random.choice((1, 1, -1)) + random.choice((0, 0, -1, 1))
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _instruction(random, forms):
    pick = random.choice
    size, (register, other) = pick((8, 8, 4, 4, 4, 2, 1)), random.choices(_REGISTERS, k=2)
    offset = pick((0, 0, 0, 8, 8, 1, 4))
    return pick(forms).format(
        r=register[size],
        other=other[size],
        **{f"r{width}": name for width, name in register.items()},
        **{f"other{width}": name for width, name in other.items()},
        wide=register[max(size, 4)],
        narrow=other[pick((1, 2))],
        high=pick(("ah", "ch", "dh")),
        offset=offset,
        slot=f"{_WIDTHS[size]} ptr [rsp + {offset}]",
        n=_constant(random, min(size, 4)),
        count=pick((0, 1, 3, 8, 31, 32, 33, 63)),
        arithmetic=pick(("add", "sub", "and", "or", "xor")),
        shift=pick(("shl", "shr", "shl", "shr", "sar", "rol")),
        unary=pick(("inc", "dec", "neg", "not")),
        extend=pick(("movzx", "movsx")),
        bit=pick(("bts", "btr", "btc")),
        implicit=pick(("cbw", "cwde", "cdqe", "cdq", "cqo", "mul ecx")),
        condition=pick(_CONDITIONS),
    )


def _block(random, name, depth, callees):
    lines = [_instruction(random, _FORMS) for _ in range(random.choice((0, 0, 1, 2, 3)))]
    if depth and random.random() < 0.25:
        skipped = [f"j{random.choice(_CONDITIONS)} 1f", _instruction(random, _FORMS), "1:"]
        lines += [_instruction(random, _TESTS), *skipped]
    if depth:
        lines += [_instruction(random, _TESTS), f"j{random.choice(_CONDITIONS)} .L{name}y"]
        lines += _block(random, f"{name}n", depth - 1, callees)
        return [*lines, f".L{name}y:", *_block(random, f"{name}y", depth - 1, callees)]
    leave = f"add rsp, {_FRAME}"
    if callees and random.random() < 0.5:
        callee = random.choice(callees)
        return lines + random.choice(([leave, f"jmp {callee}"], [f"call {callee}", leave, "ret"]))
    offset = random.choice(_REGISTERS)[8]
    return [*lines, f"mov rsi, {offset}; mov edi, -1; mov eax, 8; syscall", leave, "ret"]


def _function(random, name, callees):
    start = [f"{name}: .cfi_startproc", f"sub rsp, {_FRAME}", "mov [rsp], rdi; mov [rsp + 8], rsi"]
    return [*start, *_block(random, name, random.choice((0, 1, 2)), callees), ".cfi_endproc"]


def _call(random, name):
    settings = (f"movabs {register[8]}, {_constant(random, 8)}" for register in _REGISTERS)
    return "; ".join([*settings, f"call {name}"])


def assembly(random, count):
    """Returns a whole program, which needs no libc."""
    functions, calls = [], []
    for index in range(count):
        outer, inner = f"outer{index}", f"inner{index}"
        functions += _function(random, outer, [inner]) + _function(random, inner, [])
        calls += [_call(random, outer) for _ in range(random.choice((1, 2, 3)))]
    start = [".intel_syntax noprefix", ".globl _start", "_start:", *calls]
    return "\n".join([*start, "xor edi, edi; mov eax, 231; syscall", *functions, ""])
