"""State rules limit the order and the number of calls, across threads, forks and execs."""

import os
import signal
import socket

import pytest

from tests.support.paths import CHECKOUT
from tests.support.syscall_driver import inet

ONE_AT_A_TIME = """
states:
  - name: one-at-a-time
    start: closed
    moves:
      - {in: closed, call: open, path: "$LAB/data/**", to: opened}
      - {in: opened, call: close, path: "$LAB/data/**", to: closed}
"""


@pytest.fixture(scope="module")
def ruled(shared_harness):
    shared_harness.fresh("data", {"a": "", "b": ""})
    shared_harness.lab.write("other", "")
    return shared_harness.harden(ONE_AT_A_TIME)


def test_the_sample_with_a_second_open(lab):
    sample = CHECKOUT / "samples/rules/second_open.c"
    original = lab.use_own_store().compile(sample)
    private, public = (
        lab.write("records/a", "private: password\n"),
        lab.write("records/b", "hello\n"),
    )
    assert "password" in lab.check(original, private, public)

    assert lab.asc("install", "--meta", sample.with_suffix(".yaml"), original).status == 0
    assert lab.same(original, lab / "app.asc", public, public, private) == "hello\nhello\nrefused\n"
    result = lab.run(lab / "app.asc", private, public)
    assert (result.status, result.out) == (-signal.SIGKILL, "refused\n")
    why = lab.asc("why").out
    assert "state:     opened" in why
    assert "second_open.yaml:6 (one-record-at-a-time)" in why


def test_only_success_moves_and_only_that_files_close(ruled):
    with ruled.run() as a:
        assert (a.open("data/none", 0), a.open("data", os.O_WRONLY)) == ("ENOENT", "EISDIR")
        assert (a.open("data/a", 0), a.opens("other"), a.close(77)) == (3, "ok", "EBADF")
        assert (a.mkdir("data/new", 0o700), a.rmdir("data/new"), a.dup2(77, 3)) == (0, 0, "EBADF")
        assert a.open("other/../data/b", 0) == "ENOTDIR"
        assert a.open("data/../data/b", 0) == "ended"


@pytest.mark.parametrize(
    "close",
    [lambda a: a.close(3), lambda a: a.dup2(0, 3), lambda a: a.close_range(3, 9, 0)],
    ids=["close", "dup2", "close_range"],
)
def test_each_way_to_close_counts(ruled, close):
    with ruled.run() as driver:
        assert driver.open("data/a", 0) == 3
        close(driver)
        assert driver.opens("data/b") == driver.opens("data/a") == "ok"


def test_threads_share_the_state_and_forks_copy_it(lab):
    source = """
    static void *open_one(void *path) { return (void *)(long)open(path, O_RDONLY); }
    static int in_child(int closes) {
        int status;
        if (fork() == 0) _exit((closes && close(3)) || !open_one("data/a"));
        wait(&status);
        return status;
    }
    int main(void) {
        pthread_t thread;
        printf("%d ", in_child(0));
        open_one("data/a");
        printf("%d ", in_child(0));
        printf("%d ", in_child(1));
        fflush(stdout);
        pthread_create(&thread, NULL, open_one, "data/a");
        pthread_join(thread, NULL);
    }"""
    lab.write("data/a", "")
    results = [lab.run(program) for program in lab.pair(source, meta=ONE_AT_A_TIME)]
    assert [(r.status, r.out) for r in results] == [(0, "0 0 0 "), (-signal.SIGKILL, "0 9 0 ")]


def test_threads_that_race_for_one_move_never_both_get_it(lab):
    source = """
    static pthread_barrier_t barrier;
    static void *make(void *path) { pthread_barrier_wait(&barrier); mkdir(path, 0700); }
    int main(void) {
        int doubles = 0;
        for (int round = 0; round < 100; round++) {
            pthread_t threads[2];
            if (fork() == 0) {
                pthread_barrier_init(&barrier, NULL, 2);
                for (int i = 0; i < 2; i++) pthread_create(threads + i, NULL, make, i ? "a" : "b");
                for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
                _exit(0);
            }
            wait(NULL);
            doubles += (rmdir("a") == 0) + (rmdir("b") == 0) != 1;
        }
        printf("%d", doubles);
    }"""
    meta = "states: [{name: once, moves: [{call: mkdir, limit: 1}]}]"
    assert [lab.run(program).out for program in lab.pair(source, meta=meta)] == ["100", "0"]


@pytest.mark.left_to_the_tracer
def test_an_idle_sibling_doesnt_make_room_for_a_second_move(lab):
    source = """
    static void *open_fifo(void *unused) { open("fifo", O_RDONLY); pause(); }
    static void *stay_idle(void *_) { sigtimedwait(&(sigset_t){0}, NULL, &(struct timespec){1}); }
    int main(void) {
        pthread_create(&(pthread_t){0}, NULL, open_fifo, NULL);
        pthread_create(&(pthread_t){0}, NULL, stay_idle, NULL);
        if (fork() == 0) _exit(usleep(600000) || open("fifo", O_RDWR) < 0);
        usleep(300000);
        open("app.c", O_RDONLY);
        wait(NULL), usleep(300000);
    }"""
    meta = """
    states:
      - name: n
        start: closed
        moves: [{in: closed, call: open, to: opened}, {call: rt_sigtimedwait, to: closed}]
    """
    os.mkfifo(lab / "fifo")
    assert [lab.run(p).status for p in lab.pair(source, meta=meta)] == [0, -signal.SIGKILL]


def test_threads_that_take_turns_are_never_killed(lab):
    source = """
    static pthread_mutex_t lock;
    static void *work(void *unused) {
        for (int i = 0; i < 500; i++) {
            close(open("other", O_RDONLY));
            pthread_mutex_lock(&lock);
            CHECK(close(open("data/a", O_RDONLY)) == 0);
            pthread_mutex_unlock(&lock);
        }
    }
    int main(void) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, work, NULL);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }"""
    lab.write("data/a", ""), lab.write("other", "")
    lab.works(source, meta=ONE_AT_A_TIME)


def test_once_listening_no_exec(harness):
    harness.harden("""
    states:
      - name: phases
        start: starting
        moves:
          - {in: starting, call: exec}
          - {call: listen, to: serving}
    """)

    def run(hardened, listens):
        with harness.run(hardened) as driver:
            assert driver.listen(0, 1) == "ENOTSOCK"
            if listens:
                fd, address = (
                    driver.socket(socket.AF_INET, socket.SOCK_STREAM, 0),
                    inet("127.0.0.1", 0),
                )
                assert (
                    driver.bind(fd, address, 16)
                    == driver.listen(fd, 1)
                    == driver.listen(fd, 2)
                    == 0
                )
            return driver.execve("/bin/echo", ["echo", "ran"], 0)

    assert [run(False, True), run(True, False), run(True, True)] == ["ran", "ran", "ended"]


def test_a_limit_counts_processes_but_not_threads_and_outlives_exec(lab):
    source = """
    static void *nothing(void *unused) { return NULL; }
    int main(int count, char **arguments) {
        pthread_create(&(pthread_t){0}, NULL, nothing, NULL);
        CHECK(system("(true); (true); (true); (true)") == 0);
        if (fork() == 0) _exit(0);
        SAY("two");
        if (count == 1) execl(arguments[0], arguments[0], "again", NULL);
    }"""
    meta = "states: [{name: few, moves: [{call: fork, limit: 3}]}]"
    results = [lab.run(program) for program in lab.pair(source, meta=meta)]
    assert [(r.status, r.out) for r in results] == [(0, "two\ntwo\n"), (-signal.SIGKILL, "two\n")]


def test_a_limit_on_vfork(lab):
    source = """
    int main(void) {
        for (int i = 0; i < 3; i++) {
            if (vfork() == 0) _exit(0);
            wait(NULL), write(1, "x", 1);
        }
    }
    """
    pair = lab.pair(source, meta="states: [{name: n, moves: [{call: vfork, limit: 1}]}]")
    assert lab.check(pair[0]) == "xxx"
    result = lab.run(pair[1])
    assert (result.status, result.out) == (-signal.SIGKILL, "x")


def test_executing_itself_is_no_close(lab):
    source = """
    int main(int count, char **a) {
        CHECK(open("app", O_RDONLY) > 0 && write(1, "x", 1));
        if (count == 1) execl(a[0], a[0], "again", NULL);
    }
    """
    moves = "[{in: closed, call: open, to: opened}, {in: opened, call: close, to: closed}]"
    pair = lab.pair(source, meta=f"states: [{{name: n, start: closed, moves: {moves}}}]")
    assert lab.check(pair[0]) == "xx"
    result = lab.run(pair[1])
    assert (result.status, result.out) == (-signal.SIGKILL, "x")
