"""Which files are scanned, and which bytes the scan gets."""

import time

import pytest

from tests.integration.checks.workdir import Workdir, assert_stopped, harden_file_tool, tree
from tests.support.paths import CHECKOUT
from tests.support.processes import eventually
from tests.support.results import Result


@pytest.fixture(scope="module")
def reader(file_tool_lab):
    return harden_file_tool(file_tool_lab, "reader", "workers: 1", when="open")


def proceed(process):
    process.stdin.write("x")
    process.stdin.flush()


def test_only_matching_files_that_were_open_for_writing(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/old": "VIRUS"})
    steps = [
        "open|0|spool/old|r",
        "close|0",
        "put|elsewhere|VIRUS",
        "put|spool/a b|mail",
        "say|ack",
    ]
    assert workdir.run(file_tool, *steps).out == "ack\n"
    assert workdir.seen() == [("close", "spool/a b", b"mail")]


def test_the_scan_gets_the_bytes_of_that_moment(file_tool_lab):
    file_tool = harden_file_tool(file_tool_lab, "one-worker", "workers: 1")
    workdir = Workdir(file_tool_lab)
    steps = ["put|spool/first|SLOW", "put|spool/mail|VIRUS", "put|spool/mail|wiped"]
    with workdir.ahead(file_tool, *steps) as process:
        assert (workdir / "spool/mail").read_text() == "wiped"
        assert_stopped(workdir.finish(process), "a virus")
    assert workdir.seen()[1] == ("close", "spool/mail", b"VIRUS")


@pytest.mark.parametrize("ending", ["dup2|0", "close-all", "shell|echo ack", "exit", "crash"])
def test_each_way_to_close_a_file(workdir, file_tool, ending):
    result = workdir.run(file_tool, "open|0|spool/mail|wce", "write|0|VIRUS", ending, "say|ack")
    assert (result.out, result.status < 0) == ("", True)
    assert workdir.seen() == [("close", "spool/mail", b"VIRUS")]
    assert set(tree(workdir.work)) == {"spool"}


@pytest.mark.parametrize("ending", ["unmap", "shell|echo ack", "exit", "crash"])
def test_a_file_that_is_written_through_a_mapping_after_its_close(
    file_tool_lab, file_tool, user, ending
):
    workdir = Workdir(file_tool_lab, user, {"spool/mail": "fine.."})
    steps = ["open|0|spool/mail|rw", "map|0", "close|0", "say|mapped", "store|VIRUS", ending]
    result = workdir.run(file_tool, *steps, "say|ack")
    assert (result.out, result.status < 0) == ("mapped\n", True)
    assert [content for *_, content in workdir.seen()] == [b"fine..", b"VIRUS\0"]
    assert (set(tree(workdir.work)), set(workdir.kept("flagged"))) == ({"spool"}, {"spool/mail"})


def test_a_file_that_is_linked_in_before_its_close(workdir, file_tool):
    steps = ["open|0|draft|wc", "write|0|VIRUS", "link|draft|spool/mail", "unlink|draft"]
    assert_stopped(workdir.run(file_tool, *steps, "close|0", "say|ack"))
    assert (workdir / "spool/mail").read_text() == ""


def test_each_flagged_file_of_one_call(workdir, file_tool):
    steps = ["open|0|spool/a|wc", "open|1|spool/b|wc", "write|0|VIRUS", "write|1|VIRUS", "exit"]
    assert workdir.run(file_tool, *steps).err.count("asc: denied") == 2
    assert (set(tree(workdir.work)), set(workdir.kept("flagged"))) == (
        {"spool"},
        {"spool/a", "spool/b"},
    )


@pytest.mark.parametrize("ending", ["exit", "shell|true"])
def test_no_thread_adds_to_a_file_after_its_last_scan(workdir, file_tool, ending):
    with workdir.start(
        file_tool, "open|0|spool/a|wce", "write|0|SLOW", "latecomer|VIRUS", ending
    ) as process:
        eventually(workdir.seen)
        proceed(process)
        time.sleep(0.1)
        assert workdir.finish(process).status == 0
    assert (workdir / "spool/a").read_text() == "SLOW"


@pytest.mark.parametrize(
    "steps",
    [
        ["open|0|spool/placeholder|wc", "fchmod|0|0"],
        ["open|0|spool/unreadable|rwc", "write|0|fine", "fchmod|0|200"],
        ["open|0|spool/leased|rwc", "write|0|fine", "lease|0"],
    ],
    ids=["empty", "unreadable", "leased"],
)
def test_files_that_cannot_simply_be_opened(file_tool_lab, file_tool, unprivileged, steps):
    workdir = Workdir(file_tool_lab, unprivileged)
    assert workdir.run(file_tool, *steps, "close|0", "say|ack") == Result(0, "ack\n", "")
    assert [content for *_, content in workdir.seen()] == [b"fine" * ("write|0|fine" in steps)]


def test_a_name_that_is_too_long_to_tell(lab):
    harden_file_tool(lab, "unused")
    rules = CHECKOUT / "samples/scans/mail_drop.yar"
    file_tool = lab.harden(
        lab / "file_tool", f"checks: [{{check: yara, rules: {rules}, path: /elsewhere}}]"
    )
    down = [f"{verb}|{'x' * 200}" for verb in ("mkdir", "chdir")] * 25
    assert lab.run(file_tool, *down, "put|f|fine", "say|ack").out == "ack\n"
    assert_stopped(
        lab.run(file_tool, *down, "put|f|You have won the lottery", "say|ack"), "too long"
    )
    lab.check("rm", "-r", "x" * 200)


def test_low_limits(file_tool_lab, unprivileged):
    both = harden_file_tool(file_tool_lab, "both", "workers: 2", when="[open, close]")
    files = {"spool/large": "x" * 300_000, **dict.fromkeys("abcd", "x" * 80000)}
    workdir = Workdir(file_tool_lab, unprivileged, files)
    many = [f"put|spool/{n}|x" for n in range(400)]
    steps = [
        "open|0|spool/large|r",
        "put|spool/first|SLOW",
        *many,
        *(f"unlink|{n}" for n in "abcd"),
    ]
    with workdir.start(
        "prlimit", "--nofile=512", "--fsize=200000", both, *steps, "say|ack"
    ) as process:
        eventually(lambda: len(workdir.seen()) > 20)
        time.sleep(0.3)
        assert workdir.finish(process) == Result(0, "ack\n", "")


def test_many_scans_pass_behind_a_slow_one(file_tool_lab, unprivileged):
    reader = harden_file_tool(file_tool_lab, "two-readers", "workers: 2", when="open")
    workdir = Workdir(file_tool_lab, unprivileged, {"spool/slow": "SLOW", "spool/quick": "fine"})
    steps = ["open|0|spool/slow|r", *["open|0|spool/quick|r"] * 600, "mkdir|done", "say|ack"]
    with workdir.start("prlimit", "--nofile=256", reader, *steps) as process:
        eventually(lambda: (workdir / "done").exists() or process.poll())
        assert workdir.finish(process) == Result(0, "ack\n", "")


def test_more_open_files_at_the_exit_than_the_queue_holds(workdir, file_tool):
    steps = [step for n in range(150) for step in (f"open|0|spool/{n}|wc", "inherit|0|-1")]
    assert workdir.run(file_tool, *steps).status == 0
    assert sorted(path for _, path, _ in workdir.seen()) == sorted(f"spool/{n}" for n in range(150))


def test_a_large_file(workdir, file_tool):
    result = workdir.run(file_tool, "open|0|spool/mail|wc", f"pwrite|0|{70 << 20}|VIRUS", "close|0")
    assert_stopped(result, "a virus")
    copy = workdir.kept("flagged")["spool/mail"]
    assert copy.stat().st_size == (70 << 20) + len("VIRUS")
    assert copy.stat().st_blocks < 1000


@pytest.mark.parametrize("use", [["read|0", "say"], ["sendfile|0"]], ids=["read", "sendfile"])
def test_a_flagged_input_never_gets_out_and_is_left_alone(file_tool_lab, reader, original, use):
    workdir = Workdir(file_tool_lab, files={"spool/mail": "VIRUS"})
    steps = ["open|0|spool/mail|r", "put|result|x", *use]
    assert_stopped(workdir.run(reader, *steps), "denied openat", "a virus")
    assert set(tree(workdir.work)) == {"spool", "spool/mail"}
    assert not workdir.kept("flagged")
    assert "VIRUS" in workdir.run(original, *steps).out


def test_an_input_that_changes_after_the_open_is_scanned_again(file_tool_lab, reader):
    workdir = Workdir(file_tool_lab, files={"spool/mail": "fine"})
    with workdir.start(reader, "open|0|spool/mail|r", "await", "read|0", "say") as process:
        eventually(workdir.seen)
        (workdir / "spool/mail").write_text("a VIRUS now")
        proceed(process)
        assert_stopped(workdir.finish(process), "denied read")
    assert [content for *_, content in workdir.seen()] == [b"fine", b"a VIRUS now"]


def test_an_input_is_scanned_once_however_the_program_uses_it(file_tool_lab, reader):
    workdir = Workdir(file_tool_lab, files={"spool/mail": "fine"})
    steps = ["open|0|spool/mail|rw", "read|0", "write|0| and more", "seek|0|0", "read|0", "say"]
    assert workdir.run(reader, *steps).out == "fine and more\n"
    assert workdir.seen() == [("open", "spool/mail", b"fine")]


@pytest.mark.parametrize("use", ["read|0", "view|0"])
def test_an_inherited_input_is_scanned_at_its_first_use(file_tool_lab, reader, use):
    workdir = Workdir(file_tool_lab, files={"spool/mail": "VIRUS"})
    with (
        (workdir / "spool/mail").open() as mail,
        workdir.start(reader, "inherit|0|0", use, "say", stdin=mail) as process,
    ):
        assert_stopped(workdir.finish(process), "a virus")


def test_the_sequential_run_reads_nothing_of_a_flagged_file(file_tool_lab):
    reader = harden_file_tool(file_tool_lab, "sequential-reader", "speculate: false", when="open")
    workdir = Workdir(file_tool_lab, files={"spool/mail": "VIRUS"})
    result = workdir.run(reader, "open|0|spool/mail|r", "crash")
    assert_stopped(result, "a virus")
