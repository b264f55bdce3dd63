"""Instructions that the patcher moves into stubs behave as they did in place."""

import random

import pytest

from benchmarks.harness.debian import debian_program
from benchmarks.patching import empty_stubs, global_accesses, listing_of
from policygen.arch.x86_64.detours import place_detours
from policygen.errors import AscError
from rewriter.recorder.x86_64.assembly import assemble
from tests.integration.protect.guarded import assert_protects, build
from tests.support.results import policy_of

SQL = """
create table t(a, b); create index i on t(b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
  insert into t select i, printf('%x', i * 7919 % 1009) from n;
create virtual table f using fts5(b); insert into f select b from t;
.mode box
select b, count(*), sum(a) over (order by b) from t group by b order by 2 desc, 1 limit 9;
.mode json
select count(*), json_array(date('2020-02-29', '+1 year')) from f where f match 'a*';
.dump t
.schema
pragma integrity_check;
"""
SCRIPTS = {
    "gzip": "$0 -9nc text | tee packed | $0 -dc | cksum; cksum packed; $0 -l <packed; $0 -t text",
    "bzip2": "$0 -c text | tee packed | $0 -dc | cksum; cksum packed; $0 -tv packed; $0 -t text",
    "sqlite3": "$0 :memory: <script.sql",
}


@pytest.mark.quick_cases("bzip2")
@pytest.mark.parametrize("name", SCRIPTS)
def test_an_empty_stub_at_every_access_to_a_global(lab, name):
    listing = listing_of(debian_program(name))
    sites = global_accesses(listing)
    placement = place_detours(listing, sites)
    assert len(sites) > 300
    assert len(placement.failed) <= 0.01 * len(sites)
    moved = {a for d in placement.detours for a in range(d.address, d.address + len(d.code))}
    assert placement.failed == sites - moved

    content = empty_stubs(listing.text.elf, placement.detours)
    for site in sites - placement.failed:
        offset, size = listing.text.elf.offset_of(site), listing.instruction_at(site).len
        assert content[offset : offset + size] != listing.text.elf.read(site, size)

    words = random.Random(1).choices(["alpha", "beta", "gamma", "\n", "delta "], k=200_000)
    lab.write("text", "".join(words))
    lab.write("script.sql", SQL)
    results = []
    for version in (listing.text.elf.data, content):
        (lab / name).write_bytes(version)
        (lab / name).chmod(0o755)
        results.append(lab.run("sh", "-c", SCRIPTS[name], f"./{name}"))
    assert results[0].out
    assert results[0] == results[1]


def test_every_instruction_of_gzip_can_move(lab):
    """The sites are far denser than in real use, so islands, merged runs and calls all occur."""
    listing = listing_of(debian_program("gzip"))
    sites = sorted(instruction.ip for instruction in listing.instructions())
    lab.write("text", "".join(f"{n * n}\n" for n in range(20_000)))
    expected = lab.check("sh", "-c", "gzip -nc text | cksum; cksum <text")
    for share in (1, 0.3):
        chosen = random.Random(1).sample(sites, int(share * len(sites)))
        detours = place_detours(listing, chosen).detours
        assert any(detour.island for detour in detours)
        (lab / "gzip").write_bytes(empty_stubs(listing.text.elf, detours))
        (lab / "gzip").chmod(0o755)
        script = "./gzip -nc text | tee packed | cksum; ./gzip -dc <packed | cksum"
        assert lab.check("sh", "-c", script) == expected


def with_assembly(body):
    """Returns a program that calls `probe`, which has this body, twice and prints the results."""
    lines = "\\n".join(line.strip() for line in body.replace(";", "\n").splitlines())
    return rf"""
        long value = 5, helper(void), probe(long);
        long (*pointer)(void) = helper;
        long helper(void) {{ return 11; }}
        __asm__(".intel_syntax noprefix\n.text\n.type probe, @function\nprobe:\n.cfi_startproc\n"
                "{lines}\n.cfi_endproc\n.size probe, . - probe\n.att_syntax");
        long other(void) {{ return 12; }}
        MAIN {{
            if (IS_ATTACKED) {{ CORRUPT(value, 77); CORRUPT(pointer, other); }}
            long first = probe(0);
            printf("%ld %ld\n", first, probe(1));
        }}"""


SHAPES = {
    "flags": """mov al, 0x7f; add al, dil; mov rdx, [rip + value]; mov [rip + value], rdx
                pushf; pop rax; and eax, 0x8d5; shl rax, 8; add rax, rdx; ret""",
    "carry into the access": "mov eax, 0; cmp edi, 1; adc rax, [rip + value]; ret",
    "flags from the access": "xor eax, eax; sub qword ptr [rip + value], 5; setz al; ret",
    "red zone": """.irp n, 8, 16, 64, 120, 128; mov qword ptr [rsp - \\\\n], \\\\n; .endr
                   mov rax, [rip + value]; inc qword ptr [rip + value]
                   .irp n, 8, 16, 64, 120, 128; add rax, [rsp - \\\\n]; .endr; ret""",
    "scratch registers": """.irp r, rcx, rdx, rsi, r8, r9, r10, r11; lea \\\\r, [rdi + 3]; .endr
                            mov rax, [rip + value]; mov [rip + value], rax; add rax, rdi
                            .irp r, rcx, rdx, rsi, r8, r9, r10, r11; imul rax, \\\\r; .endr; ret""",
    "between two targets": """lea rsi, [rip + value]; mov eax, 1; test edi, edi; jz 2f
                              mov ecx, 3; 1: add eax, [rsi]; 2: dec ecx; and ecx, 3; imul eax, edi
                              test edi, edi; jz 3f; test ecx, ecx; jnz 1b
                              3: add eax, [rsi]; ret""",
    "with a branch": """lea rsi, [rip + value]; xor eax, eax; test edi, edi; jmp 1f
                        1: mov eax, [rsi]; jz 2f; inc eax; 2: ret""",
    "exchange": "mov eax, 9; xchg [rip + value], rax; ret",
    "compare and exchange": "mov eax, 5; lock cmpxchg [rip + value], rdi; ret",
    "push and pop": "push [rip + value]; mov rax, [rsp]; add [rsp], rdi; pop [rip + value]; ret",
    "one byte": "inc byte ptr [rip + value + 1]; mov ah, [rip + value]; movzx eax, ah; ret",
    "wider than the variable": """movdqu xmm0, [rip + value - 4]; movdqu [rip + value - 4], xmm0
                                  psrldq xmm0, 4; movq rax, xmm0; ret""",
    "unaligned": "mov rax, [rip + value - 3]; shr rax, 24; ret",
    "floating point": """fild qword ptr [rip + value]; fistp qword ptr [rsp - 8]
                         mov rax, [rsp - 8]; ret""",
    "call": "push rax; call [rip + pointer]; pop rdx; inc rax; ret",
    "short call": "push rax; lea rax, [rip + pointer]; call [rax]; pop rdx; inc rax; ret",
    "tail call": "jmp [rip + pointer]",
    "jump with a red zone": "mov [rsp - 16], rdi; jmp [rip + pointer]",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_recording_stub_changes_nothing(lab, shape):
    assert_protects(lab, build(lab, with_assembly(SHAPES[shape]), "value, pointer"), "(probe)")


def test_a_site_with_no_room_is_named(lab):
    """Every instruction near the site is a jump's target, and is too short to hold a jump."""
    crowd = ".rept 70; 1: jz 1b; .endr"
    body = f"lea rsi, [rip + value]; or edi, 1; {crowd}; 2: {{}}; {crowd}; jz 2b; ret"
    pair = build(lab, with_assembly(body.format("mov eax, [rsi]")), "value")
    assert "the load of value at app+0x" in lab.warnings
    assert policy_of(pair[1])["protection"]["variables"][0]["loads"] == 0
    lab.same(*pair)
    with pytest.raises(AscError, match=r"no way to record the store to value at app\+0x"):
        build(lab, with_assembly(body.format("mov [rsi], edi")), "value")


@pytest.mark.parametrize("text", ["mov al, 0x1234", "lea rdi, [0x404040]", "endbr64"])
def test_what_keystone_gets_wrong_is_refused(text):
    with pytest.raises(AscError, match="Keystone"):
        assemble(text)
