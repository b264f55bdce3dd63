"""A protection key, or else a hidden address, keeps an attacker's write from the access log.

These tests also run in a guest, which has protection keys even if the host doesn't.
"""

import os
import struct

import pytest

from tests.integration.protect.guarded import build
from tests.support.processes import mappings
from tests.support.requirements import CPU_FLAGS
from tests.support.results import policy_of
from tests.system.guest import IN_GUEST

HAS_KEYS = "ospke" in CPU_FLAGS

# The attacker is told where the log is, and makes the remembered value match a corruption.
ATTACKER = r"""
    volatile long level = 0x1122334455;
    static sigjmp_buf out;
    static void on_fault(int number, siginfo_t *fault, void *context) {
        siglongjmp(out, fault->si_code);
    }
    static void *work(void *unused) { for (int i = 0; i < 9000; i++) level = level; }
    MAIN {
        pthread_t thread;
        START(thread, work, 0); pthread_join(thread, NULL);
        pid_t child = IS_ATTACKED ? fork() : 0;
        if (child) return -status_of(child);
        struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
        sigaction(SIGSEGV, &action, NULL);
        work(NULL), printf("%d\n", getpid()), fflush(stdout);
        volatile long *word, *end;
        CHECK(scanf("%p-%p", &word, &end) == 2);
        int fault = sigsetjmp(out, 1);
        for (; !fault && word < end; word++)
            if (*word == 0x1122334455) *word = 7;
        puts(fault == SEGV_PKUERR ? "refused" : "written"), fflush(stdout);
        CORRUPT(level, 7);
        printf("%ld\n", level);
    }"""
# This launcher makes pkey_alloc fail, as it does on a processor without protection keys.
WITHOUT_KEYS = r"""
    #include <seccomp.h>
    int main(int count, char **arguments) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSPC), SYS_pkey_alloc, 0);
        CHECK(seccomp_load(filter) == 0);
        execv(arguments[1], arguments + 1);
    }"""


@pytest.fixture(scope="module")
def victim(shared_lab):
    return build(shared_lab, ATTACKER, "level")[1]


@pytest.fixture(scope="module")
def without_keys(shared_lab):
    return shared_lab.compile(WITHOUT_KEYS, "-lseccomp", name="launcher")


def access_log_of(pid):
    parts = [part.extent for part in mappings(pid) if "asc-traces" in part.name]
    return range(parts[0].start, parts[-1].stop)


def attack(lab, *command):
    with lab.start(*command) as process:
        log = access_log_of(int(process.stdout.readline()))
        return process.communicate(f"{log.start:#x}-{log.stop:#x}")


@pytest.mark.parametrize("arguments", [(), ("in a child",)], ids=["parent", "child"])
def test_a_key_stops_a_write_that_hiding_does_not(shared_lab, victim, without_keys, arguments):
    assert HAS_KEYS or not IN_GUEST
    assert attack(shared_lab, without_keys, victim, *arguments) == ("written\n7\n", "")
    out, err = attack(shared_lab, victim, *arguments)
    assert out == ("refused\n" if HAS_KEYS else "written\n7\n")
    assert ("level was 0x1122334455" in err) == HAS_KEYS


def test_show_says_how_the_log_is_isolated(shared_lab, victim):
    assert policy_of(victim)["protection"]["isolation"] == (
        "protection key" if HAS_KEYS else "hidden"
    )
    assert ("only hidden" in shared_lab.asc("show", victim).out) != HAS_KEYS


def pointers_to_log(pid):
    log, found = access_log_of(pid), []
    # The recorder's private pages lie on both sides of the log.
    region = range(log.start - (1 << 16), log.stop + (1 << 16))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for extent, permissions, _, name, _ in mappings(pid):
            is_own = extent.start in region or extent.stop in region
            # Code is skipped, since some of its bytes would look like a pointer by chance.
            if permissions[:3] in ("r--", "rw-") and "[v" not in name and not is_own:
                content = os.pread(memory.fileno(), len(extent), extent.start)
                found += (name for (word,) in struct.iter_unpack("<Q", content) if word in region)
    return found


@pytest.mark.parametrize("arguments", [(), ("in a child",)], ids=["parent", "child"])
def test_no_pointer_leads_to_a_hidden_log(shared_lab, victim, without_keys, root, arguments):
    places = set()
    for _ in range(2):
        with shared_lab.start(without_keys, victim, *arguments) as process:
            pid = int(process.stdout.readline())
            assert pointers_to_log(pid) == []
            places.add(access_log_of(pid).start >> 32)
            process.communicate("0-0")
    assert len(places) == 2


def test_a_program_that_uses_gs_still_works(lab):
    source = r"""
        volatile long level = 1;
        MAIN {
            static long own = 5, read;
            CHECK(syscall(SYS_arch_prctl, 0x1001, &own) == 0);
            __asm__ volatile("mov %%gs:0, %0" : "=r"(read));
            printf("%ld\n", read + level++);
        }"""
    assert lab.same(*build(lab, source, "level")) == "6\n"
