"""Programs without libc, around one function that a test gives in assembly."""

PROGRAM = """
.intel_syntax noprefix
.globl _start
_start: call subject
    mov eax, 60
    syscall
other: ret
fatal: ud2
subject: .cfi_startproc
    %s
    ret
    .cfi_endproc
"""


def build(lab, body, *flags):
    source = lab.write("app.s", PROGRAM % body)
    lab.check("gcc", "-nostdlib", *(flags or ["-static-pie"]), "-o", lab / "app", source)
    return lab / "app"
