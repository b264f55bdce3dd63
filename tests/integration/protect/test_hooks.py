"""A hook or the tracer makes each sensitive call wait until the access log has been checked."""

import pytest

from tests.integration.protect.guarded import assert_caught, assert_protects, build
from tests.support.outer_filters import under_docker, under_systemd
from tests.support.paths import CHECKOUT
from tests.support.results import assert_one_line, policy_of

CALLS = {
    "write": 'printf("%d\\n", 1), fflush(stdout)',
    "writev": 'writev(1, &(struct iovec){"x", 1}, 1)',
    "sendto": 'send(-1, "x", 1, 0)',
    "sendmsg": "sendmsg(-1, &(struct msghdr){0}, 0)",
    "sendfile": "sendfile(-1, -1, NULL, 1)",
    "execve": 'execl("/nowhere", "x", NULL)',
    "openat": 'fopen("made", "w")',
    "unlink": 'unlink("made")',
    "mmap": "mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)",
    "mprotect": "mprotect(NULL, 0, PROT_READ)",
    "setresuid": "seteuid(getuid())",
    "setgid": "setgid(getgid())",
    "exit_group": "_exit(0)",
    "pwrite64": 'syscall(SYS_pwrite64, -1, "x", 1, 0)',
    "fchmod": "RAW_CALL(SYS_fchmod, -1, 0)",
}
EACH_CALL = f"""
    #include <sys/sendfile.h>
    #include <sys/socket.h>
    volatile int is_admin;
    MAIN {{
        free(malloc(1));
        CORRUPT(is_admin, 1);
        is_admin;
        {"".join(f'if (!strcmp(arguments[1], "{name}")) {call};' for name, call in CALLS.items())}
    }}"""


@pytest.mark.parametrize("setting", ["hooked", "held"])
def test_each_kind_of_call(lab, setting):
    original, hardened = build(lab, EACH_CALL, "is_admin", more=f"sensitive_calls: {setting}")
    assert policy_of(hardened)["protection"]["sensitive_calls"] == setting
    for name in CALLS:
        assert_caught(lab.run(hardened, name), f"denied {name}(")
        assert not (lab / "made").exists()
    for name in CALLS:
        lab.check(original, name)


TOOLCHAINS = {
    "clang": ("clang",),
    "unoptimised": ("gcc", "-O0"),
    "fixed": ("gcc", "-no-pie", "-fno-pie"),
    "through the GOT": ("gcc", "-fPIC", "-Wl,--no-relax"),
    "static": ("gcc", "-static"),
    "static-pie": ("gcc", "-static-pie"),
    "musl": ("musl-gcc",),
    "static musl": ("musl-gcc", "-static"),
    "branch protection": ("gcc", "-fcf-protection", "-fno-plt"),
}


@pytest.mark.quick_cases("clang", "fixed", "musl", "branch protection")
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_each_toolchain_gets_hooks(lab, toolchain):
    source = r"""
        static int first(void) { return 1; }
        static int second(void) { return 2; }
        int (*action)(void) = first;
        int table[4] = {1, 2, 3, 4};
        static APART void *shuffle(void *index) { table[(long)index] += action(); return NULL; }
        MAIN {
            pthread_t thread;
            START(thread, shuffle, 2); pthread_join(thread, NULL);
            pid_t child = fork();
            if (child == 0) shuffle(NULL), _exit(table[0]);
            int status = status_of(child);
            if (IS_ATTACKED) { CORRUPT(action, second); }
            shuffle((void *)1);
            char line[99];
            write(1, line, sprintf(line, "%d %d %d\n", status, table[1], table[2]));
        }"""
    compiler, *flags = TOOLCHAINS[toolchain]
    pair = build(lab, source, "action, table", *flags, compiler=compiler)
    assert policy_of(pair[1])["protection"]["sensitive_calls"] == "hooked", lab.warnings
    assert_protects(lab, pair, "denied write(0x1, 0x", ", 0x6) at ", "action was")


@pytest.mark.slow
def test_a_rust_static_is_protected(lab):
    source = """
        use std::ptr::addr_of_mut;
        #[no_mangle] static mut LEVEL: u64 = 1;
        fn main() { unsafe {
            std::thread::spawn(|| addr_of_mut!(LEVEL).write_volatile(2)).join().unwrap();
            let hidden = (&addr_of_mut!(LEVEL) as *const *mut u64).read_volatile();
            if std::env::args().count() > 1 { hidden.write_volatile(3) }
            println!("{}", addr_of_mut!(LEVEL).read_volatile());
        } }"""
    lab.check("rustc", "-O", lab.write("app.rs", source))
    assert_protects(
        lab, (lab / "app", lab.harden(lab / "app", "protect: [LEVEL]")), "LEVEL was 0x2"
    )


@pytest.mark.slow
def test_go_is_refused(lab):
    program = lab / "app"
    cache = {"GOCACHE": str(lab.store.path.parent / "go"), "CGO_ENABLED": "0"}
    lab.check("go", "build", "-o", program, CHECKOUT / "tests/programs/remove.go", env=cache)
    result = lab.asc("install", "--meta", lab.meta("protect: [function-pointers]"), program)
    assert_one_line(result, 1, "written in Go")


# The attacker controls the program's flow, and jumps straight to the syscall instruction in libc.
PAST_THE_HOOK = r"""
    volatile int is_admin;
    MAIN {
        if (IS_ATTACKED) CORRUPT(is_admin, 1);
        if (count > 9) mkdir("never", 0700);
        void *site = memmem(mkdir, 64, "\x0f\x05", 2);
        if (is_admin)
            __asm__ volatile("call *%0" :: "r"(site), "a"(SYS_mkdir), "D"("loot"), "S"(0700)
                             : "rcx", "r11", "memory");
    }"""


def test_only_a_held_call_stops_a_jump_past_the_hook(lab):
    original, hooked = build(lab, PAST_THE_HOOK, "is_admin")
    for program in (original, hooked):
        lab.run(program, "attack")
        (lab / "loot").rmdir()
    _, held = build(lab, PAST_THE_HOOK, "is_admin", more="sensitive_calls: held")
    lab.check(held)
    assert_caught(lab.run(held, "attack"), "denied mkdir(", "is_admin was 0x0")
    assert not (lab / "loot").exists()


def test_held_calls_get_through_while_other_threads_record(lab):
    source = r"""
        volatile long busy;
        static void *churn(void *unused) { for (;;) __sync_fetch_and_add(&busy, 1); }
        MAIN {
            pthread_t threads[2];
            START(threads[0], churn, 0); START(threads[1], churn, 0);
            for (int i = 0; i < 200; i++) SAY("line");
            if (fork() == 0) busy++, write(1, "child", 5), _exit(0);
            wait(NULL);
        }"""
    pair = build(lab, source, "busy", more="sensitive_calls: held")
    assert lab.same(*pair) == "line\n" * 200 + "child"


def test_a_site_with_no_room_for_a_hook_is_held(lab):
    source = r"""
        volatile int is_admin;
        __asm__(".type bare, @function\nbare: syscall\nret\n.size bare, . - bare");
        MAIN {
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            long number = SYS_write;
            __asm__ volatile("call bare" : "+a"(number) : "D"(1), "S"(is_admin ? "1" : "0"), "d"(1)
                             : "rcx", "r11", "memory");
        }"""
    pair = build(lab, source, "is_admin")
    assert "no room for a hook at app+0x" in lab.warnings
    assert_protects(lab, pair, "denied write(")


def test_a_library_that_the_loader_rewrites_is_held(lab):
    library = r"""
        __asm__(".text; .quad act");
        void act(int n) { if (n) RAW_CALL(SYS_mkdir, "loot", 0700); }"""
    source = """
        volatile int is_admin;
        void act(int);
        MAIN { if (IS_ATTACKED) CORRUPT(is_admin, 1); act(is_admin); }"""
    original, hardened = build(
        lab, source, "is_admin", lab.library("libown.so", library, "-Wl,-z,notext")
    )
    assert "the loader rewrites the code of libown.so" in lab.warnings
    assert "a tracer holds each sensitive call" in lab.warnings
    lab.same(original, hardened)
    assert_caught(lab.run(hardened, "attack"), "denied mkdir(", "libown.so+")
    lab.check(original, "attack")
    (lab / "loot").rmdir()


def test_a_marked_plt_is_no_obstacle(lab):
    """Debian 13's libc has a marked PLT. A linker that doesn't know the option ignores it."""
    source = 'volatile int n; MAIN { if (IS_ATTACKED) CORRUPT(n, 1); printf("%d", n); }'
    original, hardened = build(lab, source, "n", "-Wl,-z,mark-plt,-z,now")
    assert policy_of(hardened)["protection"]["sensitive_calls"] == "hooked", lab.warnings
    rewrite = {"GLIBC_TUNABLES": "glibc.cpu.plt_rewrite=1"}
    assert lab.same(original, hardened, env=rewrite) == "0"
    assert lab.check(original, "attack", env=rewrite) == "1"
    assert_caught(lab.run(hardened, "attack", env=rewrite), "denied write(")


def test_a_cancellable_call_is_checked(lab):
    """Once there is a second thread, glibc 2.41 makes such calls from another site."""
    source = r"""
        volatile int n;
        static void *say(void *unused) { write(1, n ? "1" : "0", 1); return NULL; }
        MAIN {
            pthread_t thread;
            if (IS_ATTACKED) CORRUPT(n, 1);
            START(thread, say, 0); pthread_join(thread, NULL);
            if (count > 9) pthread_cancel(thread);
        }"""
    pair = build(lab, source, "n")
    assert policy_of(pair[1])["protection"]["sensitive_calls"] == "hooked", lab.warnings
    assert_protects(lab, pair, "denied write(0x1, 0x", ", 0x1) at ")


@pytest.mark.parametrize(
    "number",
    ["mov %rsi, %rax; mov $83, %eax", "mov $83, %esi; mov %rsi, %rax"],
    ids=["replaces rax", "replaces rsi"],
)
def test_a_routine_that_only_resembles_a_cancellable_call(lab, number):
    """The routine tests a flag and copies its second argument, which is not the call's number."""
    source = rf"""
        volatile int is_admin;
        void make_if(const int *is_wanted, long unused, const char *name);
        __asm__(".type make_if, @function; make_if: cmpl $0, (%rdi); je 1f; {number};"
                "mov %rdx, %rdi; mov $0700, %esi; syscall; 1: ret; .size make_if, . - make_if");
        MAIN {{
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            make_if(&(int){{is_admin}}, 0, "loot");
        }}"""
    original, hardened = build(lab, source, "is_admin")
    lab.check(hardened)
    assert_caught(lab.run(hardened, "attack"), "denied mkdir(")
    assert not (lab / "loot").exists()
    lab.check(original, "attack")
    assert (lab / "loot").exists()


def test_a_library_that_is_loaded_later_is_held(lab):
    plugin = 'void act(int n) { if (n) RAW_CALL(SYS_mkdir, "loot", 0700); }'
    lab.library("plugin.so", plugin)
    source = rf"""
        volatile int is_admin;
        MAIN {{
            void (*act)(int) = dlsym(dlopen("{lab / "plugin.so"}", RTLD_NOW), "act");
            if (IS_ATTACKED) CORRUPT(is_admin, 1);
            act(is_admin);
        }}"""
    original, hardened = build(lab, source, "is_admin")
    lab.same(original, hardened)
    assert_caught(lab.run(hardened, "attack"), "denied mkdir(", "plugin.so+")
    assert not (lab / "loot").exists()
    lab.check(original, "attack")
    assert (lab / "loot").exists()


def test_a_changed_library_is_stale(lab):
    library = "void act(void) {{ {} RAW_CALL(SYS_mkdir, 0, 0); }}"
    flags = [lab.library("libown.so", library.format(""))]
    _, hardened = build(lab, "void act(void); volatile int n; MAIN { n++; act(); }", "n", *flags)
    lab.check(hardened)
    lab.library("libown.so", library.format("getpid();"))
    assert_one_line(lab.run(hardened), 126, "stale", "libown.so")


def test_where_writable_code_is_forbidden(lab):
    """The launcher's filter imitates systemd's MemoryDenyWriteExecute."""
    launcher = r"""
        #include <seccomp.h>
        int main(int count, char **arguments) {
            scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
            int both = PROT_WRITE | PROT_EXEC, refuse = SCMP_ACT_ERRNO(EPERM);
            seccomp_rule_add(filter, refuse, SYS_mmap, 1, SCMP_A2(SCMP_CMP_MASKED_EQ, both, both));
            seccomp_rule_add(filter, refuse, SYS_mprotect, 1,
                             SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC));
            CHECK(seccomp_load(filter) == 0);
            execv(arguments[1], arguments + 1);
        }"""
    launcher = lab.compile(launcher, "-lseccomp", name="launcher")
    source = 'volatile int n; MAIN { if (IS_ATTACKED) CORRUPT(n, 1); printf("%d", n); }'
    original, hardened = build(lab, source, "n")
    assert (lab.check(launcher, hardened), lab.check(launcher, original, "attack")) == ("0", "1")
    assert_caught(lab.run(launcher, hardened, "attack"), "denied write(")


@pytest.mark.parametrize("under", [under_systemd, under_docker])
def test_under_an_outer_filter(lab, under):
    source = """
        volatile int n;
        MAIN {
            if (fork() == 0) n++, _exit(n);
            wait(NULL);
            if (IS_ATTACKED) CORRUPT(n, 1);
            printf("%d", n);
        }"""
    launcher, (original, hardened) = under(lab), build(lab, source, "n")
    assert (lab.check(*launcher, hardened), lab.check(*launcher, original, "attack")) == ("0", "1")
    assert_caught(lab.run(*launcher, hardened, "attack"), "denied write(")
