"""A packed program is refused at install. One that only carries compressed data is not."""

import random

import pytest

from tests.support.paths import CHECKOUT
from tests.support.results import assert_one_line

UNPACKER = CHECKOUT / "tests/programs/unpacker.c"
GETPID = bytes.fromhex("b827000000 0f05 c3")  # mov $39, %eax; syscall; ret

# As UPX lays a file out: space for the program, and one segment with the payload and the stub.
BARE_STUB = """
.bss; .skip 65536
.text
payload: .byte {payload}
.globl _start
_start: mov $9, %eax; xor %edi, %edi; mov $4096, %esi; mov $7, %edx; mov $0x22, %r10d; syscall
        lea payload(%rip), %rsi; mov $1, %edx; xor %ecx, %ecx
1:      imul $69069, %edx; inc %edx; mov %edx, %ebx; shr $24, %ebx
        xor (%rsi,%rcx), %bl; mov %bl, (%rax,%rcx); inc %ecx; cmp $8, %ecx; jb 1b
        call *%rax; mov $60, %eax; xor %edi, %edi; syscall
"""


def encrypted_payload():
    key, result = 1, []
    for byte in GETPID.ljust(28672, b"\0"):
        key = (key * 69069 + 1) % 2**32
        result.append(byte ^ key >> 24)
    return ",".join(map(str, result))


def drop_sections(program):
    data = bytearray(program.read_bytes())
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
    program.write_bytes(data)


def assert_refused(lab, program):
    lab.check(program)
    assert_one_line(lab.asc("install", program), 1, "is packed", "unpack it")
    assert not program.with_suffix(".asc").exists()


@pytest.mark.parametrize("linking", [["-pie", "--no-dynamic-linker"], [], ["-N"]], ids=str)
def test_a_stub_with_headers_of_its_own(lab, linking):
    lab.check("as", "-o", "stub.o", input=BARE_STUB.format(payload=encrypted_payload()))
    lab.check("ld", *linking, "-o", "app", "stub.o")
    if linking != ["-N"]:
        drop_sections(lab / "app")
    assert_refused(lab, lab / "app")


@pytest.mark.parametrize(("compiler", "linking"), [("gcc", "-pie"), ("musl-gcc", "-static")])
def test_a_stub_that_is_an_ordinary_program(lab, compiler, linking):
    payload = f"-DPAYLOAD={encrypted_payload()}"
    assert_refused(lab, lab.compile(UNPACKER, payload, linking, "-s", compiler=compiler))


@pytest.mark.parametrize("has_sections", [True, False])
def test_compressed_data_that_never_runs(lab, has_sections):
    flags = [f"-DPAYLOAD={encrypted_payload()}", "-DNEVER_RUNS", "-Wl,-z,noseparate-code"]
    original = lab.compile(UNPACKER, *flags, "-static", compiler="musl-gcc")
    if not has_sections:
        drop_sections(original)
    assert lab.same(original, lab.harden(original)) == str(GETPID[0])


def test_a_large_program_that_compiles_code_and_has_compressed_resources(lab):
    lab.write("resources", "").write_bytes(random.Random(0).randbytes(1 << 20))
    source = r"""
    asm(".section .rodata; .incbin \"resources\"; .text; .fill 100000, 1, 0xcc");
    int main(void) {
        char *code = mmap(NULL, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *code = 0xc3;
        ((void (*)(void))code)();
        SAY("done");
    }
    """
    assert lab.works(source) == "done\n"
