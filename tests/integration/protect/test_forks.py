"""A forked child inherits the variables' recorded values, and then has its own access log."""

import pytest

from tests.integration.protect.guarded import assert_caught, assert_protects, build
from tests.support.results import KILLED

FORKS = {
    "fork": "fork()",
    "raw": "RAW_CALL(SYS_fork, 0, 0)",
    "syscall": "syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)",
}


@pytest.mark.parametrize("way", FORKS)
def test_a_child_is_stopped_by_a_corruption_in_its_parent(lab, way):
    source = rf"""
        volatile int is_admin = 3;
        MAIN {{
            is_admin = 0;
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            pid_t child = {FORKS[way]};
            if (child == 0) {{ if (is_admin) SAY("admin"); _exit(0); }}
            is_admin = 1;
            printf("%d\n", status_of(child));
        }}"""
    original, hardened = build(lab, source, "is_admin")
    assert lab.same(original, hardened) == "0\n"
    assert lab.check(original, "attack") == "admin\n0\n"
    result = lab.run(hardened, "attack")
    assert (result.status, int(result.out) in KILLED) == (0, True)
    assert "is_admin was 0x0" in result.err


def test_each_process_of_a_tree_has_its_own_values(lab, traced):
    source = r"""
        volatile long own;
        static void branch(int depth) {
            for (int i = 0; depth && i < 3; i++)
                if (fork() == 0) own = own * 10 + i, branch(depth - 1), _exit(0);
            long first = own;
            for (int i = 0; i < 20000; i++) own++;
            CHECK(own == first + 20000);
            for (int status; wait(&status) > 0;) CHECK(status == 0);
        }
        MAIN { branch(4); if (IS_ATTACKED) CORRUPT(own, 1); printf("%ld\n", own); }"""
    assert_protects(lab, build(lab, source, "own", traced=traced))


def test_other_threads_store_during_a_fork(lab):
    source = r"""
        volatile long busy, calm = 4;
        static void *churn(void *unused) { for (;;) __sync_fetch_and_add(&busy, 1); }
        static void *fork_often(void *unused) {
            for (int i = 0; i < 300; i++) {
                pid_t child = fork();
                if (child == 0) busy, busy++, busy, _exit(calm);
                CHECK(status_of(child) == 4);
            }
        }
        MAIN {
            pthread_t threads[3];
            START(threads[0], churn, 0); START(threads[1], churn, 0);
            START(threads[2], fork_often, 0);
            fork_often(NULL), pthread_join(threads[2], NULL);
            if (IS_ATTACKED) CORRUPT(calm, 5);
            pid_t child = fork();
            if (child == 0) _exit(calm);
            printf("%d\n", status_of(child));
        }"""
    original, hardened = build(lab, source, "busy, calm")
    assert lab.same(original, hardened) == "4\n"
    assert lab.check(original, "attack") == "5\n"
    assert "calm was 0x4" in lab.run(hardened, "attack").err


def test_more_children_than_the_worker_has_room_for(lab):
    source = r"""
        volatile long own;
        MAIN {
            int ends[2], good = 0;
            CHECK(pipe(ends) == 0);
            for (int i = 0; i < 8; i++)
                if (own = i, fork() == 0) {
                    close(ends[1]), read(ends[0], &good, 1);
                    for (int j = 0; j < 30000; j++) own++;
                    if (IS_ATTACKED) CORRUPT(own, i);
                    _exit(own != i + 30000 * !IS_ATTACKED);
                }
            close(ends[1]);
            for (int status; wait(&status) > 0;) good += status == 0;
            printf("%d\n", good);
        }"""
    original, hardened = build(lab, source, "own")
    for blocks in ("20000", "1"):
        limited = ("sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh")
        assert lab.check(*limited, hardened) == lab.check(*limited, original, "attack") == "8\n"
        assert lab.check(*limited, hardened, "attack") == "0\n"


def test_a_program_that_daemonizes_stays_protected(lab):
    source = r"""
        volatile long state = 1;
        MAIN {
            int out = dup2(1, 100);
            if (fork() || (setsid(), fork())) _exit(0);
            for (int fd = 0; fd < 100; fd++) close(fd);
            usleep(1200000); /* past the worker's sweep */
            for (int i = 0; i < 100000; i++) state++;
            if (IS_ATTACKED) CORRUPT(state, 7);
            dprintf(out, "%ld\n", state);
        }"""
    original, hardened = build(lab, source, "state")
    assert lab.same(original, hardened) == "100001\n"
    assert (lab.check(original, "attack"), lab.check(hardened, "attack")) == ("7\n", "")


def test_a_child_in_a_new_pid_namespace(lab, root):
    source = r"""
        volatile long state = 1;
        MAIN {
            CHECK(unshare(CLONE_NEWPID) == 0);
            pid_t child = fork();
            if (child) return status_of(child);
            if (fork() == 0) usleep(1200000), state++, printf("%ld\n", state), exit(0);
            wait(NULL);
        }"""
    assert lab.same(*build(lab, source, "state")) == "2\n"


def test_the_program_sees_no_child_and_no_descriptor(lab):
    source = r"""
        volatile long state = 1;
        MAIN { printf("%ld %d %d\n", state, waitpid(-1, NULL, __WALL | WNOHANG), dup(0)); }"""
    assert lab.same(*build(lab, source, "state")) == "1 -1 3\n"


@pytest.mark.parametrize("start", ["system(command)", 'pclose(popen(command, "w"))'])
def test_a_hardened_child_of_a_hardened_parent(lab, start):
    source = r"""
        volatile int is_admin;
        MAIN { if (IS_ATTACKED) CORRUPT(is_admin, 1); printf("%d\n", is_admin); }"""
    _, child = build(lab, source, "is_admin", name="child")
    source = f"volatile int n; MAIN {{ char *command = arguments[1]; n++; return {start} != 0; }}"
    _, parent = build(lab, source, "n")
    assert lab.check(parent, f"exec {child}") == "0\n"
    result = lab.run(parent, f"exec {child} attack")
    assert (result.status, result.out) == (1, "")
    assert "is_admin was 0x0" in result.err


def test_a_vfork_child_stops_before_its_exec(lab):
    source = r"""
        volatile int is_admin;
        MAIN {
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            if (vfork() == 0) execl("/bin/echo", "echo", is_admin ? "admin" : "guest", NULL);
            wait(NULL);
        }"""
    original, hardened = build(lab, source, "is_admin")
    assert lab.same(original, hardened) == "guest\n"
    assert lab.check(original, "attack") == "admin\n"
    assert_caught(lab.run(hardened, "attack"), "denied execve")
