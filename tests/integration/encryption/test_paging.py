"""An encrypted program behaves as before, and its decrypted pages are limited and locked."""

import os
import random
import resource
import signal
from pathlib import Path

import pytest

from tests.integration.encryption.encrypted_programs import (
    WIDE,
    decryption_helper_of,
    encrypt,
    page_mappings,
    plain_pages,
)
from tests.support.outer_filters import under_docker, under_systemd
from tests.support.processes import NOBODY, eventually, has_ended, status_field
from tests.support.results import assert_one_line

USES = "threads forks forking-threads signalled-forks spawns signals daemon full-table change-code"


def read_pid(process):
    return int(process.stdout.readline().split()[0])


@pytest.mark.parametrize("use", USES.split())
def test_same_results(shared_lab, wide, encrypted_wide, limit, use):
    results = (shared_lab.run(program, use) for program in (wide, encrypted_wide(limit)))
    expected, found = ((r.status, sorted(r.out.splitlines()), r.err) for r in results)
    assert (expected[0], found) == (0, expected)


@pytest.mark.quick_cases("whole")
def test_a_user_with_a_store_of_its_own(root, lab, wide, limit):
    lab.use_own_store()
    encrypted = encrypt(lab, wide, limit=limit)
    for path in (lab.store.path, *lab.store.path.iterdir()):
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    for use in ("forking-threads", "spawns"):
        assert lab.same(wide, encrypted, use, user=NOBODY)


@pytest.mark.parametrize("pages", [4, 9, 40])
@pytest.mark.parametrize("use", ["serve", "serve-in-fork"])
def test_no_more_pages_are_plain_than_the_limit(root, shared_lab, wide, encrypted_wide, pages, use):
    with shared_lab.start(wide, use) as process:
        assert len(plain_pages(wide, read_pid(process))) > 140
    with shared_lab.start(encrypted_wide(pages), use) as process:
        for _ in range(3):
            pid = read_pid(process)
            eventually(lambda pid=pid: status_field(pid, "State") == "S")
            helpers = (decryption_helper_of(pid), int(status_field(pid, "TracerPid")))
            assert len(plain_pages(wide, pid, *helpers)) == pages
            print(file=process.stdin, flush=True)
        read_pid(process)
    eventually(lambda: all(map(has_ended, helpers)))


def test_the_limit_holds_at_any_moment_for_all_forks(root, shared_lab, wide, encrypted_wide):
    with shared_lab.start(encrypted_wide(9), "serve-without-pause") as process:
        pids, seen = (read_pid(process), read_pid(process)), set()
        pager = decryption_helper_of(pids[0])
        try:
            while len(seen) < 30:
                os.kill(pager, signal.SIGSTOP)
                eventually(lambda: status_field(pager, "State") == "T")
                plain = plain_pages(wide, *pids)
                os.kill(pager, signal.SIGCONT)
                assert len(plain) <= 9
                seen |= plain
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("use", ["serve", "serve-in-fork"])
def test_plain_pages_are_locked_and_not_dumped(root, shared_lab, encrypted_wide, limit, use):
    with shared_lab.start(encrypted_wide(limit), use) as process:
        pid = read_pid(process)
        helper = decryption_helper_of(pid)
        own, helpers_own = page_mappings(pid), page_mappings(helper)
        assert all("dd" in fields["VmFlags"] for _, fields in (*own, *helpers_own))
        locked = sum(int(f["Rss"][0]) for _, f in helpers_own if "lo" in f["VmFlags"])
        assert 0 < sum(int(fields["Rss"][0]) for _, fields in own) <= locked
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
        assert status_field(helper, "CapEff") == "0" * 16
    eventually(lambda: has_ended(helper))


def test_a_core_dump_has_no_code(lab, limit):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("cores go elsewhere")
    mark = random.Random(0).randbytes(32)
    original = lab.compile(f"""
        int main(void) {{
            dprintf(open("/proc/self/coredump_filter", O_WRONLY), "0xff");
            __asm__ volatile("jmp 1f; .byte {", ".join(map(str, mark))}; 1: ud2");
        }}""")
    dumps = []
    for program in (original, encrypt(lab, original, limit=limit)):
        directory = lab.workspace()
        if lab.run("prlimit", "--core=unlimited", program, cwd=directory).status != -signal.SIGILL:
            pytest.skip("the limit on cores can't be raised")
        dumps.append(mark in next(directory.glob("core*")).read_bytes())
    assert dumps == [True, False]


def with_locked_memory(kibibytes):
    limit = (kibibytes * 1024,) * 2
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, limit)}


def test_too_little_locked_memory(shared_lab, wide, encrypted_wide):
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] * (os.geteuid() == 0)
    expected = shared_lab.run(*unprivileged, wide, "threads", **with_locked_memory(64))
    whole, many, few = (
        shared_lab.run(*unprivileged, encrypted_wide(pages), "threads", **with_locked_memory(64))
        for pages in (None, 40, 4)
    )
    assert (expected.status, few) == (0, expected)
    for result in (whole, many):
        assert_one_line(result, 126, "can't lock", "ulimit -l")
        needed = int(result.err.partition(" KiB")[0].split()[-1])
        program = encrypted_wide(None if result is whole else 40)
        assert (
            shared_lab.run(*unprivileged, program, "threads", **with_locked_memory(needed))
            == expected
        )


def test_the_program_dies_with_its_pager(root, shared_lab, encrypted_wide):
    with shared_lab.start(encrypted_wide(4), "serve") as process:
        os.kill(decryption_helper_of(read_pid(process)), signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        assert process.stderr.read().startswith("asc: the process that decrypts")


SANDBOX = """
#include <linux/filter.h>
#include <linux/seccomp.h>
int main(int count, char **words) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
    if (count > 1)
        execv(words[1], words + 1);
    int status;
    if (fork() == 0)
        return 0;
    wait(&status);
    return WEXITSTATUS(status);
}"""


def test_without_userfaultfd_nothing_runs_on_absent_pages(lab, wide, encrypted_wide):
    sandbox = lab.compile(SANDBOX)
    assert lab.check(sandbox) == ""
    assert lab.check(sandbox, encrypted_wide()) == lab.check(wide)
    assert_one_line(lab.run(sandbox, encrypted_wide(4)), 126, "userfaultfd")
    assert_one_line(lab.run(encrypt(lab, sandbox, limit=4)), 126, "userfaultfd")


def test_a_fork_makes_no_call_but_the_tracers(lab):
    """The tracer runs calls in a fork at the runtime's site, which this program has replaced."""
    original = lab.compile(r"""
        extern char _end[];
        int main(int count, char **words) {
            /* mov $SYS_mkdir, %eax; lea name(%rip), %rdi; syscall; ret; name */
            static const char code[] = "\xb8\x53\0\0\0\x48\x8d\x3d\3\0\0\0\x0f\5\xc3loot";
            char *runtime = (char *)(((long)_end + 4095) & -4096);
            int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, size = 4 * 4096, status;
            CHECK(mmap(runtime, size, 7, flags, -1, 0) == runtime);
            memset(runtime, 0x90, size);
            memcpy(runtime + size - sizeof code, code, sizeof code);
            if (fork() == 0)
                ((void (*)(void))runtime)(), _exit(0);
            wait(&status);
            printf("%d", status);
        }""")
    assert lab.check(original) == "0"
    (lab / "loot").rmdir()
    assert lab.check(encrypt(lab, original, limit=4)) == str(signal.SIGKILL.value)
    assert not (lab / "loot").exists()


def test_as_the_first_process_of_a_namespace(root, shared_lab, wide, encrypted_wide, limit):
    unshare = ("unshare", "--pid", "--fork", "--mount-proc")
    expected = shared_lab.check(*unshare, wide, "spawns")
    assert shared_lab.check(*unshare, encrypted_wide(limit), "spawns") == expected


@pytest.mark.slow
def test_a_static_program(lab, limit):
    original = lab.compile(WIDE, "-static")
    encrypted = encrypt(lab, original, limit=limit)
    for use in ("forking-threads", "signals", "spawns"):
        assert lab.same(original, encrypted, use)


def test_a_constructor_that_locks_all_memory(root, lab):
    source = "__attribute__((constructor)) void lock(void) { CHECK(!mlockall(MCL_FUTURE)); }"
    original = lab.compile(WIDE, "-Wl,--no-as-needed", lab.library("liblock.so", source))
    assert lab.same(original, encrypt(lab, original, limit=4), "signals")


WITHOUT_DESCRIPTORS = """
#include <sys/resource.h>
int main(int status, char **words) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    if (fork() == 0)
        return 0;
    wait(&status);
    return WEXITSTATUS(status);
}"""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (WITHOUT_DESCRIPTORS, "a free descriptor"),
        (SANDBOX.replace("SECCOMP_RET_ERRNO | EPERM", "SECCOMP_RET_TRAP"), "needs userfaultfd"),
    ],
    ids=["no descriptors", "a trap"],
)
def test_a_fork_in_the_programs_own_sandbox(lab, source, cause):
    original = lab.compile(source)
    assert lab.check(original) == ""
    assert_one_line(lab.run(encrypt(lab, original, limit=4)), 126, cause)


def test_under_a_services_filter(shared_lab, wide, encrypted_wide, limit):
    out = shared_lab.check(*under_systemd(shared_lab), encrypted_wide(limit), "spawns")
    assert out == shared_lab.check(wide, "spawns")


def test_dockers_filter_allows_encryption_but_no_paging(shared_lab, wide, encrypted_wide):
    launcher = under_docker(shared_lab)
    assert shared_lab.check(*launcher, encrypted_wide()) == shared_lab.check(wide)
    assert_one_line(shared_lab.run(*launcher, encrypted_wide(4)), 126, "allow that call")
