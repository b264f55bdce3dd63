"""Whatever a program does, it agrees with a copy of itself that has other addresses."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.integration.survival.test_toolchains import build_go
from tests.integration.tandem.pairs import PROGRAMS, assert_agree, build_both, deviation, tandem
from tests.support.paths import ASC, CHECKOUT
from tests.support.processes import children_of, descendants_of, eventually, has_ended, status_field
from tests.support.requirements import need
from tests.support.results import assert_one_line


@pytest.mark.quick_cases("children", "clocks", "ignored_arguments", "racing_threads", "timer")
@pytest.mark.parametrize("source", sorted(PROGRAMS.glob("*.c")), ids=lambda path: path.stem)
def test_no_false_deviation(lab, source):
    old, new = build_both(lab, source)
    for on_deviation in ("continue", "stop"):
        assert_agree(lab, old, new, flags=["--on-deviation", on_deviation])
    assert_agree(lab, old, lab.harden(new))
    assert_agree(lab, old, lab / "new.asc", flags=["--live", "new"])


@pytest.mark.quick_cases("musl")
@pytest.mark.parametrize(
    ("compiler", "linking"), [("gcc", "-static"), ("musl-gcc", "-pie"), ("musl-gcc", "-static")]
)
def test_other_ways_to_build_c(lab, compiler, linking):
    program = lab.compile(CHECKOUT / "tests/programs/busy.c", linking, compiler=compiler)
    assert_agree(lab, program, lab.harden(program), out=lab.check(program))


@pytest.mark.slow
def test_go_and_rust(lab):
    lab.check(
        need("rustc"), "--edition=2021", "-o", lab / "rusty", CHECKOUT / "tests/programs/busy.rs"
    )
    for program in (lab / "rusty", build_go(lab, "busy.go")):
        directory = lab.workspace()
        assert_agree(lab, program, program, out=lab.check(program, cwd=directory), cwd=directory)


def test_an_unprivileged_user(lab, unprivileged):
    engine = lab / "asc-tandem"
    lab.check("cp", CHECKOUT / "rewriter/bin/asc-tandem", engine)
    old, new = build_both(lab, PROGRAMS / "children.c")
    command = [
        engine,
        "-o",
        "9",
        "-s",
        lab.store.path,
        "-p",
        "1000",
        "-w",
        "30000",
        "-l",
        old,
        "-f",
        lab.harden(new),
    ]
    result = lab.run(
        "sh", "-c", 'exec 9>&2; exec "$@"', "-", *command, "--", "x", user=unprivileged
    )
    assert (result.status, result.out.splitlines()[-1]) == (0, "last")


def test_side_effects_happen_once(lab):
    source = r"""
        #include <sys/socket.h>
        #include <sys/un.h>
        int main(int count, char **arguments) {
            struct sockaddr_un to = {AF_UNIX, "mailbox"};
            write(open("log", O_WRONLY | O_APPEND | O_CREAT, 0600), "entry\n", 6);
            sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "message", 7, 0, (void *)&to, sizeof to);
            CHECK(system("echo child >> log") == 0 && mkdir("directory", 0700) == 0);
            ++*(char *)mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open("counter", O_RDWR), 0);
        }"""
    lab.write("counter", "0")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as mailbox:
        mailbox.bind(str(lab / "mailbox"))
        assert_agree(lab, *build_both(lab, source))
        assert mailbox.recv(99) == b"message"
        with pytest.raises(BlockingIOError):
            mailbox.recv(99)
    assert ((lab / "log").read_text(), (lab / "counter").read_text()) == ("entry\nchild\n", "1")


def test_stores_to_a_shared_file_are_compared(lab):
    source = """int main() {
        char *file = mmap(0, 9, PROT_READ | PROT_WRITE, MAP_SHARED, open("file", O_RDWR), 0);
        #ifdef PATCHED
        file[5] = 'x';
        #endif
    }"""
    lab.write("file", "123456789")
    assert deviation(lab, *build_both(lab, source))["differences"][0]["offset"] == 5


def test_a_deviation_in_a_child_leaves_the_live_tree_running(lab):
    source = """int main() {
        if (!fork()) { printf("%zu\\n", sizeof(NAME)); exit(0); }
        wait(0), usleep(400000), system("echo goes on");
    }"""
    old = lab.compile(source, '-DNAME=""', name="old")
    assert (
        deviation(lab, old, lab.compile(source, '-DNAME="x"', name="new"))["out"] == "1\ngoes on\n"
    )


def test_a_hardened_second_is_enforced(lab):
    source = """#include "attacks.h"
        int main(int count, char **_) { if (count > 1) injected_mkdir("loot"); }"""
    original, hardened = lab.pair(source)
    assert_agree(lab, original, hardened)
    assert "asc: denied mkdir" in deviation(lab, original, hardened, "attack")["err"]
    assert (lab / "loot").exists()


@pytest.mark.parametrize("live", ["old", "new"])
def test_rules_variables_and_checks_work_in_tandem(lab, live):
    source = r"""
        volatile long level;
        int main() {
            FILE *file = fopen("out", "w");
            level = getpid(), fprintf(file, "%ld", level), fclose(file);
            SAY("done");
        }"""
    meta = f"""
        protect: [level]
        allow: [{{call: open, path: $LAB/out, access: write}}]
        checks: [{{check: yara, rules: {CHECKOUT}/samples/scans/mail_drop.yar}}]"""
    assert_agree(lab, *lab.pair(source, meta=meta), flags=["--live", live], out="done\n")


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        ("syscall(SYS_keyctl, 0, 0, 0)", "has called keyctl,"),
        ("syscall(SYS_ioctl, 0, 0x1234abcd, 0)", "ioctl with the request 0x1234abcd"),
    ],
)
def test_an_unknown_call_stops_the_run(lab, call, phrase):
    program = lab.compile(f'int main() {{ {call}; SAY("went on"); }}')
    assert lab.check(program) == "went on\n"
    assert_one_line(tandem(lab, program, program)[0], 1, phrase)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("./absent", "no program"), ("./text", "not executable"), ("./garbage", "Exec format error")],
)
def test_a_program_that_cannot_run(lab, name, phrase):
    lab.write("text", "")
    lab.write("garbage", "\x01\x02").chmod(0o755)
    assert_one_line(lab.asc("tandem", name, "true"), 1, phrase)
    assert_one_line(lab.asc("tandem", "true", name), 1, phrase)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_signals_reach_the_program_and_nothing_is_left(lab, how):
    with lab.start(
        ASC, "tandem", "sh", "sh", "--", "-c", "trap 'echo bye; exit' TERM; echo hi; read x"
    ) as process:
        assert process.stdout.readline() == "hi\n"
        others = descendants_of(process.pid)
        process.send_signal(how)
        assert process.stdout.readline() == "bye\n"
        assert process.wait() == (0 if how == signal.SIGTERM else -how)
    eventually(lambda: all(map(has_ended, others)))


@pytest.mark.slow
def test_memory_stays_flat_over_a_million_calls(lab):
    source = r"""
        int main() {
            char line[9];
            for (int round = 0; round < 10; round++) {
                for (int i = 0; i < 50000; i++) stat("/", &(struct stat){0}), write(-1, line, 0);
                for (int i = 0; i < 20; i++) fork() ? wait(0) : (_exit(0), 0);
                SAY("round"); read(0, line, 1);
            }
        }"""
    program, sizes = lab.compile(source), []
    command = [ASC, "tandem", "--report", "report", program, program]
    with lab.start(*command, stderr=subprocess.STDOUT) as process:
        for _ in range(10):
            assert process.stdout.readline() == "round\n"
            tracers = children_of(*children_of(process.pid))
            sizes.append(sum(int(status_field(pid, "RssAnon")) for pid in tracers))
            assert sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in tracers) < 40
            process.stdin.write("x"), process.stdin.flush()
    assert process.returncode == 0
    # How many calls a fork takes depends on libc.
    assert 1_000_000 < json.loads(Path(lab / "report").read_text())["calls"] < 1_002_000
    assert sizes[-1] < sizes[0] + 256


def test_a_script_whose_interpreter_is_the_program(lab):
    lab.write("script", "#!/bin/sh\necho from the script\n").chmod(0o755)
    assert_agree(lab, "sh", "sh", "-c", "./script", out="from the script\n")


def test_limits_on_memory_hold_for_both(lab):
    program = lab.compile('int main() { void *volatile p = malloc(1 << 30); printf("%d", !p); }')
    assert_agree(lab, "sh", "sh", "-c", f"ulimit -v 500000; {program}", out="1")


def test_a_closed_output_is_seen_at_once(lab):
    with lab.start(ASC, "tandem", "sh", "sh", "--", "-c", "exec >&-; read x") as process:
        assert process.stdout.read() == ""
        process.stdin.write("\n")
    assert process.returncode == 0


def test_a_stop_comes_before_a_deviating_read(lab):
    old, new = (
        lab.compile(f"int main() {{ read(0, (char[9]){{}}, {n}); }}", name=f"v{n}") for n in (4, 5)
    )
    script = f"{ASC} tandem --on-deviation stop {old} {new}; cat"
    assert lab.run("sh", "-c", script, input="data").out == "data"


@pytest.mark.parametrize(
    "call",
    [
        'open((char[]){PICK("x.tmp", "x.new")}, O_CREAT | O_EXCL, 0600)',
        'mkdir((char[]){PICK("drafts", "public")}, 0755)',
        "prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, PICK(10, 21), 0, 0)",
        "sigqueue(getpid(), 0, (union sigval){.sival_ptr = (void *)PICK(5, 6)})",
    ],
)
def test_small_differences_are_found(lab, call):
    pick = "#ifdef PATCHED\n#define PICK(a, b) b\n#else\n#define PICK(a, b) a\n#endif\n"
    assert deviation(lab, *build_both(lab, f"{pick}int main() {{ {call}; }}"))["differences"]
