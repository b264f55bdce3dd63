"""Detours work in a program's own sandbox and under a service's, or else give way to the tracer."""

import pytest

from tests.support.results import policy_of

ANY = "libraries: any"
PLUG_IN = "long answer(void) { return RAW_CALL(SYS_getsid, 0, 0) >= 0 ? 7 : 0; }"
HOST = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include "attacks.h"
static void *load(void *name) {
    void *library = dlopen(name, RTLD_NOW);
    CHECK(library);
    long answer = ((long (*)(void))dlsym(library, "answer"))();
    dlclose(library);
    return (void *)answer;
}
/* It kills for calls that this program never makes again, but that asc's runtime does. */
static void sandbox(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_prctl, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0 && errno == EFAULT);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, code}) == 0);
}
int main(int count, char **arguments) {
    pthread_t thread;
    void *answer;
    if (getenv("SANDBOX"))
        sandbox();
    CHECK(system("true") == 0);
    for (int i = atoi(getenv("LOADS") ?: "1"); i > 1; i--)
        load(arguments[1]);
    pthread_create(&thread, NULL, load, arguments[1]);
    pthread_join(thread, &answer);
    printf("%ld %s", (long)answer, tracer_pid() ? "traced" : "free");
}
"""
# Runs a command as systemd's MemoryDenyWriteExecute= does.
NO_WRITABLE_CODE = """
#include <seccomp.h>
int main(int count, char **arguments) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    unsigned refuse = SCMP_ACT_ERRNO(EPERM);
    seccomp_rule_add(filter, refuse, SYS_mprotect, 1, SCMP_A2(SCMP_CMP_MASKED_EQ, 4, 4));
    seccomp_rule_add(filter, refuse, SYS_mmap, 1, SCMP_A2(SCMP_CMP_MASKED_EQ, 6, 6));
    if (getenv("NO_PWRITE"))
        seccomp_rule_add(filter, refuse, SYS_pwrite64, 0);
    if (getenv("NO_MEMORY_FILE"))
        seccomp_rule_add(filter, refuse, SYS_open, 1, SCMP_A1(SCMP_CMP_EQ, O_WRONLY | O_CLOEXEC));
    CHECK(seccomp_load(filter) == 0);
    return execv(arguments[1], arguments + 1);
}
"""


@pytest.fixture(scope="module")
def plug_in(shared_lab):
    return shared_lab.library("libanswer.so", PLUG_IN)


@pytest.fixture(scope="module", params=["listed", "any"])
def pair(shared_lab, plug_in, request):
    meta = f"libraries: [{plug_in}]" if request.param == "listed" else ANY
    original, hardened = shared_lab.pair(HOST, meta=meta)
    assert not policy_of(hardened)["tracer"]
    return original, hardened


def test_a_sandbox_of_the_programs_own(shared_lab, pair, plug_in):
    assert shared_lab.same(*pair, plug_in, env={"SANDBOX": "1"}) == "7 free"


def test_a_copy_of_a_library(shared_lab, pair, plug_in):
    (copy := shared_lab / "copy.so").write_bytes(plug_in.read_bytes())
    assert shared_lab.same(*pair, copy) == "7 free"


def test_a_service_that_forbids_writable_code(shared_lab, pair, plug_in):
    launcher = shared_lab.compile(NO_WRITABLE_CODE, "-lseccomp", name="launcher")
    assert shared_lab.check(launcher, pair[1], plug_in) == "7 free"
    assert shared_lab.check(launcher, pair[1], plug_in, env={"NO_PWRITE": "1"}) == "7 traced"


@pytest.mark.parametrize(
    ("rules", "expected"), [("", "7 free"), ("allow: [{call: bind, address: none}]", "7 traced")]
)
def test_that_service_on_a_kernel_that_forces_no_writes(lab, plug_in, rules, expected):
    """With proc_mem.force_override=ptrace, /proc/self/mem can't change code."""
    launcher = lab.compile(NO_WRITABLE_CODE, "-lseccomp", name="launcher")
    _, hardened = lab.pair(HOST, meta=f"libraries: [{plug_in}]\n{rules}")
    assert lab.check(launcher, hardened, plug_in, env={"NO_MEMORY_FILE": "1"}) == expected


@pytest.mark.parametrize("alignment", [4096, 1 << 21])
def test_addresses_are_used_again_after_unloading(lab, alignment):
    """Together, these loads are four times as large as a zone."""
    source = PLUG_IN + "__attribute__((used)) static char room[1 << 28];"
    plug_in = lab.library("libhuge.so", source, f"-zmax-page-size={alignment}")
    assert lab.same(*lab.pair(HOST, meta=ANY), plug_in, env={"LOADS": "1024"}) == "7 free"


def test_a_thread_that_a_constructor_has_started_brings_the_tracer(lab, plug_in):
    source = """
    __attribute__((constructor)) void start(void) {
        pthread_create(&(pthread_t){0}, NULL, (void *)pause, NULL);
    }
    """
    library = lab.library("libearly.so", source)
    _, hardened = lab.pair(HOST, "-Wl,--no-as-needed", library, meta=f"libraries: [{plug_in}]")
    assert lab.check(hardened, plug_in) == "7 traced"


@pytest.mark.parametrize("statement", ["0", 'count > 9 && system("")'], ids=["alone", "zone"])
def test_one_free_descriptor_is_enough(lab, statement):
    pair = lab.pair(f'int main(int count) {{ SAY("up"); return {statement}; }}', traced=False)
    assert [lab.check("prlimit", "--nofile=4", program) for program in pair] == ["up\n"] * 2
