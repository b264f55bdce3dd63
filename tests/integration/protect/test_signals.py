"""A signal may interrupt a thread at any instruction of a stub or of the recorder."""

import pytest

from tests.integration.protect.guarded import assert_caught, assert_protects, build
from tests.support.results import policy_of

# With the trap flag set, the handler runs after every instruction.
STEPPING = r"""
    #include <unwind.h>
    volatile long counter, steps;
    static long twice(long n) { return 2 * n; }
    long (*volatile operation)(long) = twice;
    static void on_step(int);
    #define CHANGE_FLAGS(how) __asm__ volatile("pushf; .cfi_adjust_cfa_offset 8;" how \
        ", (%%rsp); popf; .cfi_adjust_cfa_offset -8" ::: "memory")
    static APART void step_through(void) {
        CHANGE_FLAGS("orq $0x100");
        work();
        CHANGE_FLAGS("andq $~0x100");
    }
    static void prepare(void) {
        sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_step}, NULL);
    }
"""


def stepping(work, rest):
    declared = "extern volatile long counter; extern long (*volatile operation)(long);"
    return f"""{declared}
        static APART void work(void) {{ {work}; counter; }}
        {STEPPING}{rest}"""


@pytest.mark.slow_cases("static")
@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static-pie",)], ids=str)
def test_the_stack_unwinds_from_every_instruction(lab, flags):
    source = stepping(
        "counter = operation(counter); __sync_fetch_and_add(&counter, 1); write(-1, 0, 0)",
        r"""
        static void *outermost;
        static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *found) {
            *(int *)found |= _Unwind_GetRegionStart(frame) == (_Unwind_Ptr)step_through;
            outermost = (void *)_Unwind_GetIP(frame);
            return _URC_NO_REASON;
        }
        /* A library's five-byte jump reaches its stub through one instruction in no file. */
        static int is_at_far_jump(void) {
            return outermost && _dl_find_object(outermost, &(struct dl_find_object){0}) != 0 &&
                   memcmp(outermost, "\xff\x25", 2) == 0;
        }
        static int lost;
        static void on_step(int number) {
            int found = 0;
            _Unwind_Backtrace(visit, &found);
            lost += !found && !is_at_far_jump(), steps++;
            write(-1, 0, 0); /* so that the stepped hook finds only a short tail */
        }
        MAIN {
            work(), on_step(lost = 0), prepare();
            lost = 0;
            step_through();
            printf("%d %d\n", lost, steps > 200);
        }""",
    )
    original, hardened = build(lab, source, "counter, operation", "-Wl,-z,now", *flags)
    assert lab.check(original) == "0 0\n"
    assert lab.check(hardened) == "0 1\n"


def test_a_handler_uses_the_variable_at_every_instruction(lab):
    source = stepping(
        "__sync_fetch_and_add(&counter, 1)",
        r"""
        static volatile long only_at;
        static void on_step(int number) {
            if (++steps == only_at)
                counter, write(-1, 0, 0), counter += 3, counter, write(-1, 0, 0);
        }
        MAIN {
            prepare(), step_through();
            for (long last = steps; steps = 0, ++only_at <= last;)
                step_through(), write(-1, 0, 0);
            counter = 1;
            if (IS_ATTACKED) CORRUPT(counter, 2);
            printf("%ld\n", counter);
        }""",
    )
    assert_protects(lab, build(lab, source, "counter"), "counter was 0x1")


def test_one_store_covers_two_variables(lab):
    """The two end events of the handler's store must not end the store that it interrupted."""
    source = stepping(
        "pair.both = 1",
        r"""
        static volatile long only_at;
        static void on_step(int number) {
            if (++steps == only_at) pair.both = 2;
            else if (steps > only_at) pair.both;
        }
        MAIN {
            prepare(), only_at = 1 << 30, step_through(), only_at = 0;
            for (long last = steps; steps = 0, (only_at += 7) <= last;)
                step_through(), write(-1, 0, 0);
            SAY("done");
        }""",
    )
    declaration = "volatile union { struct { int low, high; }; long both; } pair;"
    assert (
        lab.same(*build(lab, declaration + source, "pair.low, pair.high, pair", "-g")) == "done\n"
    )


def test_a_handler_jumps_out_of_every_instruction(lab):
    """The jumps start at many stack depths, so that more lanes are abandoned than exist."""
    source = stepping(
        "counter = 3",
        r"""
        static sigjmp_buf out;
        static volatile long only_at;
        static void on_step(int number) { if (++steps == only_at) siglongjmp(out, 1); }
        static APART void below(long depth) {
            volatile char pad[16 * depth + 16];
            pad[0] = 0;
            if (!sigsetjmp(out, 1)) step_through();
            counter, write(-1, 0, 0);
        }
        MAIN {
            prepare(), below(0);
            for (long last = steps; steps = 0, ++only_at <= last;)
                below(only_at);
            if (IS_ATTACKED) CORRUPT(operation, labs);
            printf("%ld\n", operation(4));
        }""",
    )
    assert_protects(lab, build(lab, source, "counter, operation"), "operation was")


def test_a_handler_forks_at_every_instruction(lab):
    source = stepping(
        "counter = 7",
        r"""
        static volatile long only_at, is_child;
        static void on_step(int number) {
            pid_t child = ++steps == only_at ? _Fork() : -1;
            is_child |= child == 0;
            CHECK(child <= 0 || status_of(child) == 0);
        }
        MAIN {
            prepare(), step_through();
            for (long last = steps; steps = 0, ++only_at <= last;) {
                counter = only_at;
                step_through();
                for (int i = 0; i < 3000; i++) counter += counter == 7 + i;
                CHECK(counter == 3007);
                if (is_child) _exit(0);
            }
            SAY("done");
        }""",
    )
    assert lab.same(*build(lab, source, "counter")) == "done\n"


def test_a_fast_timer(lab, traced):
    source = r"""
        volatile long counter, ticks;
        static void on_tick(int number) { counter = counter + 1, ticks++, write(-1, 0, 0); }
        MAIN {
            signal(SIGALRM, on_tick);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
            for (long i = 0; ticks < 2000; i++)
                if (counter = counter + 1, i % 500 == 0) write(-1, 0, 0);
            signal(SIGALRM, SIG_IGN);
            counter = 1;
            if (IS_ATTACKED) CORRUPT(counter, 2);
            printf("%ld\n", counter);
        }"""
    assert_protects(lab, build(lab, source, "counter", traced=traced))


def test_a_load_in_a_handler_is_checked(lab):
    source = r"""
        volatile int is_admin;
        static void on_signal(int number) { if (is_admin) SAY("admin"); }
        MAIN {
            static char stack[1 << 16];
            sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
            sigaction(SIGUSR1, &(struct sigaction){on_signal, .sa_flags = SA_ONSTACK}, NULL);
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            raise(SIGUSR1);
        }"""
    original, hardened = build(lab, source, "is_admin")
    assert lab.check(original, "attack") == "admin\n"
    assert_caught(lab.run(hardened, "attack"), "(on_signal)")


def test_exceptions_pass_through_moved_calls(lab):
    source = r"""
        struct Note { ~Note() { puts("cleaned"); } };
        static void fail() { throw 7; }
        static void other() { throw 8; }
        void (*action)() = fail;
        MAIN {
            if (IS_ATTACKED) CORRUPT(action, other);
            try { Note note; action(); } catch (int n) { printf("%d\n", n); }
        }"""
    assert_protects(lab, build(lab, source, "action", compiler="g++", suffix=".cc"))


@pytest.mark.quick_cases("fexceptions-hooked", "musl-gcc-held")
@pytest.mark.parametrize(
    ("toolchain", "setting"),
    [
        ("gcc -fexceptions", "hooked"),
        ("gcc -fexceptions", "held"),
        ("gcc -static", "hooked"),
        ("musl-gcc", "hooked"),
        ("musl-gcc", "held"),
    ],
)
def test_a_thread_is_cancelled_wherever_it_writes(lab, toolchain, setting):
    source = r"""
        volatile long counter;
        static int ends[2], cleaned;
        static void clean(void *unused) { cleaned++; }
        static void *write_until_full(void *unused) {
            pthread_cleanup_push(clean, NULL);
            for (;;) counter++, write(ends[1], (char[4096]){0}, 4096);
            pthread_cleanup_pop(0);
        }
        MAIN {
            for (int round = 0; round < ROUNDS; round++) {
                pthread_t thread;
                CHECK(pipe(ends) == 0);
                counter = 0;
                START(thread, write_until_full, 0);
                for (long spins = 0; counter < round % 17; spins++)
                    if (spins > 1000) sched_yield();
                pthread_cancel(thread), pthread_join(thread, NULL);
                close(ends[0]), close(ends[1]);
            }
            printf("%d\n", cleaned);
        }"""
    compiler, *flags = toolchain.split()
    rounds = 2000 if setting == "hooked" else 400
    more = f"sensitive_calls: {setting}"
    pair = build(lab, source, "counter", *flags, f"-DROUNDS={rounds}", more=more, compiler=compiler)
    assert policy_of(pair[1])["protection"]["sensitive_calls"] == setting
    assert lab.same(*pair) == f"{rounds}\n"
