"""Taking a function's address leaves its arguments unconstrained only if the pointer escapes."""

import pytest

from tests.support.requirements import need
from tests.support.results import policy_of


def test_a_pointer_that_is_only_compared(derive):
    source = """
    int main(void) {
        char is_same;
        __asm__("cmp syscall@GOTPCREL(%%rip), %1; sete %0" : "=r"(is_same) : "r"(0l) : "cc");
        return is_same || syscall(SYS_getsid, 0) < 0;
    }"""
    assert derive(source).calls & {"getsid", "mkdir"} == {"getsid"}


@pytest.mark.parametrize(
    ("check", "use"),
    [("test %edi, %edi; js gate_end;", ""), ("", "CHECK(place < gate || place >= gate_end);")],
    ids=["not compared", "not cancellable"],
)
def test_a_pointer_to_code_that_only_resembles_a_cancellable_call(derive, check, use):
    """A program that dispatches its own system calls also takes the bounds of such a stub."""
    source = f"""
    __asm__(".type gate, @function; gate: .cfi_startproc; {check} mov %rdi, %rax; syscall;"
            "gate_end: ret; .cfi_endproc; .size gate, . - gate");
    __attribute__((visibility("hidden"))) extern char gate[], gate_end[];
    long (*volatile call)(long); char *volatile end, *volatile place;
    int main(void) {{
        call = (void *)gate, end = gate_end; {use}
        CHECK(call(SYS_getppid) >= 0); SAY("done");
    }}"""
    assert derive(source).output == "done\n"


def test_two_switches_that_keep_a_table_and_a_function_in_the_same_registers(derive):
    source = r"""
    __asm__(
        ".globl pick; .type pick, @function; pick: .cfi_startproc;"
        "push %rbx; push %r12; push %r13; test %edi, %edi; jnz 2f;"
        "lea 8f(%rip), %rbx; mov syscall@GOTPCREL(%rip), %r12; xor %ecx, %ecx;"
        "movslq (%rbx,%rcx,4), %rax; add %rbx, %rax; jmp *%rax;"
        "1: mov $124, %edi; xor %esi, %esi; call *%r12; jmp 4f;"
        "2: lea 9f(%rip), %r12; mov syscall@GOTPCREL(%rip), %rbx; xor %ecx, %ecx;"
        "5: movslq (%r12,%rcx,4), %rax; add %r12, %rax; jmp *%rax;"
        "3: mov $121, %edi; xor %esi, %esi; call *%rbx; mov $1, %ecx; jmp 5b;"
        "4: pop %r13; pop %r12; pop %rbx; ret; .cfi_endproc; .size pick, . - pick;"
        ".section .rodata; .balign 4; 8: .long 1b - 8b, 0; 9: .long 3b - 9b, 4b - 9b, 0; .text");
    long pick(int);
    int main(void) { return pick(0) < 0 || pick(1) < 0; }"""
    assert derive(source).calls & {"getsid", "getpgid", "mkdir"} == {"getsid", "getpgid"}


@pytest.mark.slow
def test_a_rust_program_with_a_hash_map(lab):
    """Rust's code for random bytes has two switches like those of the previous test."""
    source = 'fn main() { println!("{:?}", std::collections::HashMap::from([(1, 2)])); }'
    lab.check(need("rustc"), "-O", "-o", lab / "app", lab.write("app.rs", source))
    hardened = lab.harden(lab / "app", "libraries: []")
    assert lab.same(lab / "app", hardened) == "{1: 2}\n"
    assert "mkdir" not in policy_of(hardened)["syscalls"]
