"""Each thread has its own buffers, and the events of all threads are checked in one order."""

import pytest

from tests.integration.protect.guarded import assert_caught, assert_protects, build

UNDER_LOCK = "pthread_mutex_lock(&lock); shared = shared + 1; pthread_mutex_unlock(&lock)"
WAYS = {
    "under a lock": (8, UNDER_LOCK),
    "more threads than lanes": (150, UNDER_LOCK),
    "atomically": (8, "__sync_fetch_and_add(&shared, 1); shared"),
    "by compare and swap": (8, "for (long n; n = shared, !SWAP(&shared, n, n + 1);) {}"),
}


@pytest.mark.quick_cases("under a lock", "atomically")
@pytest.mark.parametrize("way", WAYS)
def test_threads_share_a_variable(lab, way):
    threads, step = WAYS[way]
    source = rf"""
        #define SWAP __sync_bool_compare_and_swap
        volatile long shared;
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static void *count_up(void *unused) {{
            for (int i = 0; i < 2400000 / {threads}; i++) {{
                {step};
                if (i % 1000 == 0) write(-1, 0, 0);
            }}
        }}
        MAIN {{
            pthread_t threads[{threads}];
            for (int i = 0; i < {threads}; i++) START(threads[i], count_up, 0);
            for (int i = 0; i < {threads}; i++) pthread_join(threads[i], NULL);
            if (IS_ATTACKED) CORRUPT(shared, 1);
            printf("%ld\n", shared);
        }}"""
    assert_protects(lab, build(lab, source, "shared"), f"shared was {2400000:#x}")


def test_threads_race_on_the_parts_of_a_word(lab):
    source = r"""
        volatile union { char bytes[8]; short pairs[4]; long all; } word;
        static void *scribble(void *own) {
            for (int i = 0; i < 300000; i++)
                word.bytes[0] = i, word.pairs[3] = i + (long)own, word.all,
                word.bytes[(long)own] = i, i % 5 || (word.all = -i), i % 3000 || write(-1, 0, 0);
        }
        MAIN {
            pthread_t threads[6];
            for (int i = 0; i < 6; i++) START(threads[i], scribble, i);
            for (int i = 0; i < 6; i++) pthread_join(threads[i], NULL);
            word.all = 0x100;
            if (IS_ATTACKED) CORRUPT(word.bytes[1], 2);
            printf("%d\n", word.bytes[1]);
        }"""
    assert_protects(lab, build(lab, source, "word"), "word+0x1 was 0x1", "read 0x2")


@pytest.mark.parametrize("afterwards", ["", "is_admin = 0;"], ids=["left", "overwritten"])
def test_one_thread_loads_and_another_calls(lab, afterwards):
    source = rf"""
        volatile int is_admin, verdict = -1;
        static void *decide(void *unused) {{ verdict = is_admin; for (;;) sched_yield(); }}
        MAIN {{
            pthread_t thread;
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            START(thread, decide, 0);
            while (verdict < 0) sched_yield();
            {afterwards}
            if (verdict) SAY("admin");
            _exit(0);
        }}"""
    assert_protects(lab, build(lab, source, "is_admin"), "(decide)")


def test_a_value_that_is_flipped_back_is_still_caught(lab):
    """The program's load uses exactly the value that was recorded, and reads no second time."""
    source = r"""
        volatile long is_admin;
        static void *flip(void *unused) { for (;;) { CORRUPT(is_admin, 1); CORRUPT(is_admin, 0); } }
        MAIN {
            pthread_t thread;
            START(thread, flip, 0);
            while (!is_admin) {}
            SAY("admin");
            _exit(0);
        }"""
    original, hardened = build(lab, source, "is_admin")
    assert lab.check(original) == "admin\n"
    for _ in range(30):
        assert_caught(lab.run(hardened))


def test_a_constructor_has_started_a_thread(lab):
    library = r"""
        void tick(void);
        static void *run(void *unused) { for (;;) tick(), write(-1, 0, 0); }
        __attribute__((constructor)) static void start(void) {
            pthread_t thread;
            tick();
            pthread_create(&thread, NULL, run, NULL);
        }"""
    lab.library("libearly.so", library)
    source = r"""
        static volatile long ticks, limit = 20;
        void tick(void) { ticks++; }
        MAIN {
            while (ticks < limit) usleep(100);
            if (IS_ATTACKED) CORRUPT(limit, 2);
            printf("%ld\n", limit);
        }"""
    flags = ("-rdynamic", "-Wl,--no-as-needed", lab / "libearly.so")
    pair = build(lab, source, "ticks, limit", *flags)
    assert_protects(lab, pair)
    assert {lab.check(pair[1]) for _ in range(50)} == {"20\n"}


@pytest.mark.slow_cases("static")
@pytest.mark.parametrize("flags", [(), ("-static",)], ids=str)
def test_a_thread_unmaps_its_own_stack(lab, flags):
    source = r"""
        volatile int count_of_threads;
        static void *leave(void *unused) { pthread_detach(pthread_self()); count_of_threads++; }
        MAIN {
            pthread_t thread;
            START(thread, leave, 0);
            usleep(200000);
            printf("%d\n", count_of_threads);
        }"""
    pair = build(lab, source, "count_of_threads", *flags, compiler="musl-gcc")
    assert lab.same(*pair) == "1\n"
