"""A policy allows the calls that libc and the kernel make on a program's behalf."""

import os
import signal

import pytest

from tests.support.processes import current_call, eventually, status_field
from tests.support.results import policy_of


@pytest.mark.quick_cases("poll")
@pytest.mark.parametrize(
    ("wait", "number"),
    [
        ("nanosleep(&second, NULL) == 0", 230),
        ("poll(NULL, 0, 1000) == 0", 7),
        ("syscall(SYS_futex, &(int){0}, 0, 0, &second) < 0 && errno == ETIMEDOUT", 202),
    ],
    ids=["nanosleep", "poll", "futex"],
)
def test_stopping_and_continuing_inside_a_wait(lab, traced, wait, number):
    source = f'int main(void) {{ struct timespec second = {{1}}; SAY("ready"); CHECK({wait}); }}'
    with lab.start(lab.pair(source, traced=traced)[1]) as process:
        process.stdout.readline()
        eventually(lambda: current_call(process.pid).startswith(f"{number} "))
        process.send_signal(signal.SIGSTOP)
        assert os.waitid(os.P_PID, process.pid, os.WSTOPPED).si_status == signal.SIGSTOP
        assert status_field(process.pid, "State") in "tT"
        process.send_signal(signal.SIGCONT)
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_the_vdso_falls_back_to_a_real_call(lab, traced):
    source = """
    int main(void) {
        struct timespec time;
        CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time) == 0);
        CHECK(clock_getres(CLOCK_PROCESS_CPUTIME_ID, &time) == 0);
    }
    """
    lab.works(source, traced=traced)


def test_libcs_hidden_calls(lab):
    source = """
    static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
    static void *churn(void *unused) {
        static void *volatile blocks[3000];
        for (int i = 0; i < 3000; i++) blocks[i] = malloc(100000);
        for (int i = 3000; i--;) free(blocks[i]);
        return NULL;
    }
    int main(void) {
        static int numbers[4096] = {3, 1, 2};
        qsort(numbers, 4096, sizeof *numbers, compare);
        pthread_t thread;
        pthread_create(&thread, NULL, churn, NULL);
        pthread_join(thread, NULL);
        printf("%d", numbers[4095]);
    }
    """
    assert lab.works(source, traced=False) == "3"


@pytest.mark.slow_cases("static")
@pytest.mark.parametrize("linking", ["-DDYNAMIC", "-static"])
def test_lazy_loading_on_an_error_path(lab, linking):
    source = """
    #include <execinfo.h>
    #include <iconv.h>
    #include <netdb.h>
    #include <pwd.h>
    int main(int count, char **arguments) {
        if (access(arguments[1], F_OK) == 0)
            return 0;
        char in[] = "caf\\xc3\\xa9", out[16] = "", *from = in, *to = out;
        size_t left = strlen(in), room = sizeof out;
        CHECK(iconv(iconv_open("EUC-JP", "UTF-8"), &from, &left, &to, &room) == 0);
        struct addrinfo *found;
        CHECK(getaddrinfo("localhost", NULL, NULL, &found) == 0);
        CHECK(backtrace((void *[4]){0}, 4) > 0);
        printf("%d %s", localtime(&(time_t){86400})->tm_year, getpwuid(0)->pw_name);
    #ifdef DYNAMIC /* this one asks every module, and systemd's crashes a static program */
        CHECK(!getpwuid(54321));
    #endif
    }
    """
    assert lab.same(*lab.pair(source, linking), "missing") == "70 root"


@pytest.mark.slow
def test_cancelling_a_thread_and_changing_every_threads_user(lab):
    source = """
    static void *doze(void *unused) { for (;;) pause(); }
    int main(void) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, doze, NULL);
        CHECK(setgid(getgid()) == 0 && setuid(getuid()) == 0);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(result == PTHREAD_CANCELED);
    }
    """
    for compiler, linking in [("gcc", "-pie"), ("gcc", "-static"), ("musl-gcc", "-static")]:
        original, hardened = lab.pair(source, linking, "-s", compiler=compiler)
        lab.same(original, hardened)
        assert "execve" not in policy_of(hardened)["syscalls"]


def test_argument_width(lab, traced):
    source = r"""
    #include "attacks.h"
    __attribute__((naked, noinline)) long look(void) {
        asm("mov $269, %eax; mov $-100, %edi; lea dot(%rip), %rsi; xor %edx, %edx; syscall; ret");
    }
    asm(".section .rodata; dot: .asciz \".\"; .text");
    int main(void) {
        long result = SYS_faccessat;
        asm volatile("sub $128, %%rsp; call *%1; add $128, %%rsp" : "+a"(result)
                     : "b"(site_in(look)), "D"((long)AT_FDCWD), "S"("."), "d"(0) : "rcx", "r11");
        return result || look();
    }
    """
    original, hardened = lab.pair(source, traced=traced)
    (site,) = (s for s in policy_of(hardened)["sites"] if s["function"] == "look")
    assert site["arguments"]["0"] == ["0xffffff9c"]
    lab.same(original, hardened)


def test_a_number_that_comes_from_data(lab):
    source = """
    long table[] = {SYS_getuid, SYS_getgid, SYS_sched_yield, -1, 999};
    int main(void) { for (volatile int i = 0; i < 5; i++) printf("%ld ", syscall(table[i])); }
    """
    original, hardened = lab.pair(source)
    lab.same(original, hardened)
    (site,) = (site for site in policy_of(hardened)["sites"] if site["call"] == "*")
    assert f"libc.so.6+{site['address']}" in lab.warnings
    assert "(main)" in lab.warnings
