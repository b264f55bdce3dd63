"""Each program uses one feature of glibc, and no other that would widen its policy."""

import struct

import pytest

from tests.integration.soundness.check import TIGHT
from tests.integration.soundness.sandbox import sandboxed

HEADERS = """
aio arpa/inet execinfo fts glob gnu/lib-names grp iconv libintl link locale malloc mntent mqueue
netdb netinet/ether pwd semaphore shadow threads ucontext wchar wordexp
"""
PROGRAM = """
static volatile int done;
static void *idle(void *p) { return p; }
static void notified(union sigval v) { done = 1; }
static void wait_until_done(void) { while (!done) usleep(1000); }
static void start(pthread_attr_t *attributes) {
    pthread_t thread;
    printf("%%d ", errno = pthread_create(&thread, attributes, idle, 0));
    if (!errno) pthread_join(thread, 0);
}
static void spawn(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attributes) {
    int pid, status = 0;
    char *words[] = {"true", 0};
    printf("%%d ", posix_spawn(&pid, "/bin/true", actions, attributes, words, 0));
    wait(&status);
    CHECK(status == 0);
}
%s
int main(void) { %s; puts("done"); }
"""
IN_A_THREAD = "pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0)"
BY_THREAD = "struct sigevent e = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified};"
ATTRIBUTES = "pthread_attr_t a; pthread_attr_init(&a);"
ACTIONS = "posix_spawn_file_actions_t f; posix_spawn_file_actions_init(&f);"
MUTEX = "pthread_mutexattr_t a; pthread_mutex_t m; pthread_mutexattr_init(&a);"
LOCK = 'pthread_mutex_init(&m, &a); printf("%d ", pthread_mutex_lock(&m)); pthread_mutex_unlock(&m)'

# The body of `main`, after any definitions that it needs.
CASES = {
    "priority ceiling": f"{MUTEX} pthread_mutexattr_setprotocol(&a, PTHREAD_PRIO_PROTECT); {LOCK}",
    "ceiling alone": f"{MUTEX} pthread_mutexattr_setprioceiling(&a, 1); {LOCK}",
    "robust mutex": f"{MUTEX} pthread_mutexattr_setrobust(&a, PTHREAD_MUTEX_ROBUST); {LOCK}",
    "thread's policy": f"""{ATTRIBUTES} pthread_attr_setschedpolicy(&a, SCHED_OTHER);
        pthread_attr_setinheritsched(&a, PTHREAD_EXPLICIT_SCHED); start(&a)""",
    "default affinity": f"""{ATTRIBUTES} cpu_set_t s; memset(&s, 255, sizeof s);
        pthread_attr_setaffinity_np(&a, sizeof s, &s); pthread_setattr_default_np(&a); start(0)""",
    "guard of a reused stack": f"""{ATTRIBUTES} start(&a);
        pthread_attr_setguardsize(&a, 0); start(&a); pthread_attr_setguardsize(&a, 1 << 14);
        pthread_attr_setstacksize(&a, 1 << 22); start(&a)""",
    "thread's heap": (
        "static void *run(void *p) { for (int n = 0; n < 99; n++) p = malloc(1 << 16); return p; }",
        f"{IN_A_THREAD}; malloc_trim(0)",
    ),
    "timer's thread": f"""{BY_THREAD} timer_t t; CHECK(!timer_create(CLOCK_MONOTONIC, &e, &t));
        timer_settime(t, 0, &(struct itimerspec){{.it_value.tv_nsec = 1}}, 0); wait_until_done()""",
    "asynchronous read": f"""{BY_THREAD} char c;
        struct aiocb r = {{open("/dev/zero", O_RDONLY), .aio_buf = &c, .aio_nbytes = 1}};
        r.aio_sigevent = e; CHECK(!aio_read(&r)); wait_until_done()""",
    "queue's thread": f"""{BY_THREAD} mqd_t q = mq_open("/q", O_CREAT | O_RDWR, 0600, 0);
        CHECK(!mq_notify(q, &e) && !mq_send(q, "", 1, 0)); wait_until_done()""",
    "spawn's flags": """posix_spawnattr_t a; posix_spawnattr_init(&a);
        posix_spawnattr_setflags(&a, POSIX_SPAWN_SETSID | POSIX_SPAWN_RESETIDS
                                     | POSIX_SPAWN_SETSCHEDULER); spawn(0, &a)""",
    "spawn's directory": f'{ACTIONS} posix_spawn_file_actions_addchdir_np(&f, "/"); spawn(&f, 0)',
    "spawn's closing": f"{ACTIONS} posix_spawn_file_actions_addclosefrom_np(&f, 3); spawn(&f, 0)",
    "shell": 'CHECK(!system("true") && !pclose(popen("true", "re")))',
    "word expansion": 'wordexp_t w; CHECK(!wordexp("$(echo a) ~nobody /dev/nul*", &w, 0))',
    "C11's thread exit": (
        "static int run(void *p) { thrd_exit(0); }",
        "thrd_t t; thrd_create(&t, run, 0); thrd_join(t, 0)",
    ),
    "cancellation": (
        "static void *run(void *p) { pthread_cancel(pthread_self()); pause(); }",
        IN_A_THREAD,
    ),
    "backtrace": "void *frames[9]; CHECK(backtrace(frames, 9) > 1)",
    "conversion": 'CHECK(iconv_open("EUC-JP", "KOI8-R") != (iconv_t)-1)',
    "stream's charset": 'CHECK(fputws(L"a", fopen("/dev/null", "w,ccs=KOI8-R")) >= 0)',
    "reopened with a computed charset": """char mode[] = "w,ccs=KOI8-R";
        CHECK(freopen("/dev/null", mode, fopen("/dev/null", "r")))""",
    "mount table's charset": 'CHECK(setmntent("/dev/null", "r,ccs=KOI8-R,"))',
    "wide stream": 'CHECK(fwprintf(tmpfile(), L"%s %lc", "a", 0xe4) > 0)',
    "modes": """CHECK(fopen("/tmp/new", "wb+xe") && fopen("/tmp/new", "rmc"));
        CHECK(fopen("/tmp/new", "a+") && freopen(0, "r+e", fopen("/tmp/new", "r")))""",
    "translation": """CHECK(setlocale(LC_ALL, "C.UTF-8")); bindtextdomain("own", "messages");
        bind_textdomain_codeset("own", "ISO-8859-2"); puts(dgettext("own", "text"))""",
    "missing user": 'CHECK(!getpwnam("no such user"))',
    "all groups": 'gid_t g[99]; int n = 99; getgrouplist("root", 0, g, &n); while (getgrent());',
    "home directory": 'glob_t g; glob("~nosuchuser", GLOB_TILDE, 0, &g); getlogin()',
    "other databases": """getspnam("none"); getservbyname("none", 0); getprotobyname("none");
        innetgr("none", 0, 0, 0); ether_hostton("none", &(struct ether_addr){0})""",
    "all hosts": "sethostent(1); while (gethostent()); while (getnetent());",
    "missing host": 'CHECK(!gethostbyname("none.invalid"))',
    "host's identifier": "gethostid()",
    "name of an address": """char name[99];
        struct sockaddr_in a = {AF_INET, 0, {htonl(0x7f000009)}};
        getnameinfo((void *)&a, sizeof a, name, sizeof name, 0, 0, NI_IDN)""",
    "international name": """struct addrinfo *found; setlocale(LC_ALL, "C.UTF-8");
        getaddrinfo("\\xc3\\xa4.invalid", 0, &(struct addrinfo){AI_IDN | AI_ADDRCONFIG}, &found)""",
    "lookup in a thread": """struct gaicb request = {"localhost"}, *all[] = {&request};
        CHECK(!getaddrinfo_a(GAI_WAIT, all, 1, 0))""",
    "loader's answers": """Dl_info about; CHECK(dladdr(puts, &about));
        Dl_serinfo size; CHECK(!dlinfo(_r_debug.r_map, RTLD_DI_SERINFOSIZE, &size));
        CHECK(!dlsym(RTLD_NEXT, "none") && dlerror())""",
    "library comes and goes": "CHECK(!dlclose(dlopen(LIBM_SO, RTLD_NOW)))",
    "executable memory": """void *p = mmap(0, 1, PROT_READ | PROT_EXEC, 0x22, -1, 0);
        CHECK(!pkey_mprotect(p, 1, PROT_WRITE | PROT_EXEC, -1));
        CHECK(!syscall(SYS_mprotect, p, 1, PROT_EXEC))""",
    "the same by a pointer": """static __typeof__(mprotect) *volatile protect = mprotect;
        CHECK(!protect(mmap(0, 1, 0, 0x22, -1, 0), 1, PROT_EXEC))""",
    "the same by a name": """int (*protect)() = dlsym(RTLD_DEFAULT, "mprotect");
        CHECK(!protect(mmap(0, 1, 0, 0x22, -1, 0), 1L, PROT_EXEC))""",
    "clocks": """clock(); time(0); gettimeofday(&(struct timeval){0}, 0); sched_getcpu();
        clock_getres(CLOCK_PROCESS_CPUTIME_ID, &(struct timespec){0})""",
}


def program(case):
    definitions, body = case if isinstance(case, tuple) else ("", case)
    includes = "".join(f"#include <{header}.h>\n" for header in HEADERS.split())
    return includes + PROGRAM % (definitions, body)


def assert_works(lab, case, *flags, **options):
    expected, actual = (
        lab.run(*sandboxed(lab, copy), env={"LANGUAGE": "de"})
        for copy in lab.pair(program(case), *flags, meta=TIGHT, **options)
    )
    assert expected.out.endswith("done\n"), expected
    assert actual == expected


def catalogue(translations):
    """Returns a .mo file. The messages must be in sorted order."""
    strings = [text.encode() + b"\0" for text in (*translations, *translations.values())]
    count, header = len(translations), 28
    data = struct.pack("<7I", 0x950412DE, 0, count, header, header + 8 * count, 0, 0)
    offset = header + 16 * count
    for text in strings:
        data += struct.pack("<2I", len(text) - 1, offset)
        offset += len(text)
    return data + b"".join(strings)


@pytest.mark.quick_cases("'s thread", "spawn", "conversion", "memory", "clocks", "policy")
@pytest.mark.parametrize("name", CASES)
def test_feature(lab, root, name):
    messages = catalogue({"": "Content-Type: text/plain; charset=UTF-8\n", "text": "ä"})
    lab.write("messages/de/LC_MESSAGES/own.mo", "").write_bytes(messages)
    assert_works(lab, CASES[name])


def test_threads_and_children_with_an_executable_stack(lab, root):
    assert_works(lab, "start(0); spawn(0, 0)", "-Wl,-z,execstack")


@pytest.mark.parametrize(
    ("source", "flag"),
    [
        ("", "-Wl,-z,execstack"),
        ('__asm__(".text; here: .quad here");', "-Wl,-z,notext"),
        ('__asm__(".section .both, \\"awx\\"; ret; .text");', "-Wl,--no-warn-rwx-segments"),
    ],
    ids=["executable stack", "relocated code", "writable code"],
)
def test_a_late_library_with_unusual_protections(lab, root, source, flag):
    library = lab.library("libown.so", source, flag)
    # From glibc 2.41 on, dlopen refuses to make the stacks executable.
    load = f'CHECK(dlopen("{library}", RTLD_NOW) || strstr(dlerror(), "executable stack"))'
    assert_works(lab, f"start(0); {load}; start(0)")


@pytest.mark.slow_cases("static")
@pytest.mark.parametrize("flags", ["", "-static-libstdc++"])
def test_an_exception_that_passes_through_libc(lab, root, flags):
    body = """pthread_once_t once = PTHREAD_ONCE_INIT;
        try { pthread_once(&once, [] { throw 1; }); } catch (int) {}"""
    assert_works(lab, body, "-fpermissive", *flags.split(), compiler="g++", suffix=".cc")
