"""The analysis collects an argument's values from callers in other functions and files."""

import fcntl
import os
import socket
import termios
from mmap import PROT_EXEC, PROT_WRITE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policygen.arch.values import (
    ARITHMETIC,
    UNKNOWN,
    Incoming,
    Step,
    apply_steps,
    exactly,
    low_bytes,
)
from tests.support.results import KILLED

PR_SET_VMA = 0x53564D41  # newer glibc names its mappings with this
STEPS = st.one_of(
    st.sampled_from([1, 2, 4]).map(low_bytes),
    st.builds(Step, st.just("extend"), st.sampled_from([1, 2, 4]), st.just(8)),
    st.builds(
        Step,
        st.sampled_from(sorted(ARITHMETIC.keys() - {"extend"})),
        st.integers(0, 255),
        st.sampled_from([1, 2, 4, 8]),
    ),
)


@given(st.lists(STEPS, max_size=6), st.integers(0, 2**64 - 1))
def test_symbolic_steps_agree_with_concrete_arithmetic(steps, number):
    (expected,) = apply_steps(steps, exactly(number))
    for start in (exactly(Incoming(0, 7)), UNKNOWN):
        results = {
            p.given(number) if isinstance(p, Incoming) else p for p in apply_steps(steps, start)
        }
        assert None in results or expected in results


@pytest.mark.slow
def test_values_cross_functions_and_libraries(lab, derive):
    source = """
    #include <sys/socket.h>
    int connection(int family, int type) { return socket(family, type | SOCK_CLOEXEC, 0); }
    int unused(void) { return connection(AF_INET, SOCK_RAW); }
    """
    library = lab.library("libnet.so", source)
    derived = derive(
        """
        #include <sys/ioctl.h>
        #include <sys/socket.h>
        int connection(int family, int type);
        __attribute__((noinline)) int local(int type) { return connection(AF_UNIX, type); }
        int main(int count) {
            int waiting, descriptor = local(count > 1 ? SOCK_DGRAM : SOCK_STREAM);
            CHECK(ioctl(descriptor, FIONREAD, &waiting) == 0 && fcntl(descriptor, F_GETOWN) == 0);
            CHECK(prctl(PR_GET_DUMPABLE) == 1 && prctl(PR_SET_NAME, "name") == 0);
        }
        """,
        library,
    )
    kinds = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    assert derived.values("socket", 0) == {socket.AF_UNIX}
    assert derived.values("socket", 1) == {kind | socket.SOCK_CLOEXEC for kind in kinds}
    assert derived.values("ioctl", 1) == {termios.FIONREAD, termios.TCGETS}
    assert derived.values("prctl", 0) - {PR_SET_VMA} == {3, 15}
    assert fcntl.F_SETLK not in derived.values("fcntl", 1)


def test_each_number_keeps_its_own_arguments(derive):
    derived = derive(
        """
        int main(void) {
            syscall(SYS_umask, 027), syscall(SYS_alarm, 0), syscall(SYS_umask, 077);
            if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) wait(NULL);
        }
        """
    )
    assert [derived.values(call, 0) for call in ("umask", "alarm", "clone")] == [
        {0o27, 0o77},
        {0},
        {17},
    ]


@pytest.mark.parametrize(
    "other_caller",
    ["void *volatile kept = set;", "__attribute__((constructor)) void f(int n) { set(n); }"],
)
def test_one_caller_that_is_unknown_frees_the_argument(derive, other_caller):
    source = "__attribute__((noinline)) void set(int mask) { umask(mask); } int main() { set(7); }"
    assert derive(source + other_caller).values("umask", 0) is None


@pytest.mark.parametrize(("mode", "writes"), [("re", False), ("r+", True), ("a", True)])
def test_a_streams_mode_decides_whether_files_can_be_written(derive, mode, writes):
    derived = derive(f'int main(void) {{ CHECK(fopen("/dev/null", "{mode}")); }}')
    assert any(flags & os.O_ACCMODE for flags in derived.values("openat", 2)) == writes


LOADER = "/lib64/ld-linux-x86-64.so.2"
THREADED = """
void *run(void *result) { return result; }
int main(int count) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* An exploit's call, which no analysis of the program can see. */
    int (*protect)(void *, size_t, int) = (void *)((char *)mmap + %d);
    CHECK(count > 1 ? protect(page, 1, 7) == 0 : mprotect(page, 1, PROT_READ | PROT_WRITE) == 0);
}
"""


def distance_in_libc(lab):
    source = 'int main(void) { printf("%ld", (char *)mprotect - (char *)mmap); }'
    return int(lab.check(lab.compile(source, name="distance")))


def test_executable_memory_is_refused_to_a_program_that_never_asks_for_it(lab, derive):
    """Where glibc has the tunable for executable stacks, this holds only without threads."""
    has_tunable = "glibc.rtld.execstack" in lab.check(LOADER, "--list-tunables")
    no_threads = "#define pthread_create(...) 0\n#define pthread_join(...) 0\n"
    derived = derive(no_threads * has_tunable + THREADED % distance_in_libc(lab))
    assert not any(protection & PROT_EXEC for protection in derived.values("mprotect", 2))
    assert lab.run(derived.original, "exploit").status == 0
    assert lab.run(derived.hardened, "exploit").status in KILLED


def test_threads_get_executable_stacks_where_a_tunable_asks_for_them(lab, derive):
    derived = derive(THREADED % 0)
    lab.same(derived.original, derived.hardened, env={"GLIBC_TUNABLES": "glibc.rtld.execstack=2"})


def test_threads_get_executable_stacks_where_a_file_asks_for_them(derive):
    assert derive(THREADED % 0, "-z", "execstack").values("mprotect", 2) is None


def test_the_loader_maps_modules_but_never_writable_code(derive):
    source = """
    #include <iconv.h>
    int main(void) { CHECK(iconv_open("KOI8-R", "UTF-8") != (iconv_t)-1); }
    """
    executable = {p for p in derive(source).values("mmap", 2) if p & PROT_EXEC}
    assert executable
    assert not any(protection & PROT_WRITE for protection in executable)


def test_a_library_that_interposes_a_function_may_change_its_arguments(lab, derive):
    source = """
    const char *volatile name = "umask";
    mode_t umask(mode_t mask) { return ((mode_t(*)(mode_t))dlsym(RTLD_NEXT, name))(mask | 2); }
    """
    derived = derive("int main(void) { umask(070); }", lab.library("lib.so", source))
    assert derived.values("umask", 0) is None


def test_arithmetic_at_each_level_of_calls_is_given_up_in_time(derive):
    levels = (
        f"__attribute__((noipa)) void f{n}(int m) {{ "
        + "".join(f"f{n - 1}(m ^ {step});" for step in range(1, 60))
        + "}"
        for n in range(1, 5)
    )
    source = "#define f0 umask\n" + "".join(levels) + "int main(int n) { if (n > 1) f4(0); }"
    assert derive(source).values("umask", 0) is None


def test_a_small_program_on_musls_loader_cant_execute_others(derive):
    assert "execve" not in derive('int main(void) { puts("x"); }', compiler="musl-gcc").calls
