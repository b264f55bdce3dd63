"""A failed scan takes away what the program has written, and costs other writers nothing."""

import mmap
import shlex
import signal

import pytest

from tests.integration.checks.workdir import INFECT, Workdir, assert_stopped, tree
from tests.support.processes import NOBODY, eventually, status_field

OLD = "older mail\n"


@pytest.mark.parametrize("steps", [[], ["write|0|"], ["ftruncate|0|5"], ["read|0"]])
def test_a_file_that_was_only_open_for_writing_stays(file_tool_lab, file_tool, steps):
    workdir = Workdir(file_tool_lab, files={"spool/log": "VIRUS"})
    result = workdir.run(file_tool, "open|0|spool/log|rw", *steps, "close|0", "say|ack")
    assert_stopped(result, "the program has not written to it")
    assert ((workdir / "spool/log").read_text(), workdir.kept("flagged")) == ("VIRUS", {})


@pytest.mark.parametrize(
    "steps",
    [
        ["pwrite|0|0|VIRUS"],
        ["writev|0|VI|RUS"],
        ["map|0", "store|VIRUS"],
        ["open|1|source|r", "copy|0|1"],
    ],
    ids=["pwrite", "writev", "mapping", "copy_file_range"],
)
def test_each_way_to_change_a_file_counts(file_tool_lab, file_tool, steps):
    workdir = Workdir(file_tool_lab, files={"spool/mail": OLD, "source": "VIRUS"})
    result = workdir.run(file_tool, "open|0|spool/mail|rw", *steps, "close|0", "say|ack")
    assert_stopped(result, "moved the file")
    assert not (workdir / "spool/mail").exists()
    assert workdir.kept("flagged")["spool/mail"].read_text().startswith("VIRUS")


def test_a_write_is_remembered_however_many_files_follow(workdir, file_tool):
    others = [f"put|{number}|x" for number in range(4200)]
    result = workdir.run(file_tool, "open|0|spool/mail|wc", "write|0|VIRUS", *others, "close|0")
    assert_stopped(result, "moved the file")


def test_only_the_appended_bytes_leave_a_mailbox(file_tool_lab, file_tool, user):
    workdir = Workdir(file_tool_lab, user, {"spool/box": OLD})
    first_child = ["fork", "append|spool/box|VIRUS 1", "exit"]
    steps = ["append|spool/box|good\n", "say|ack", *first_child, "append|spool/box|VIRUS 22"]
    result = workdir.run(file_tool, *steps, "say|late")
    assert (result.status, result.out) == (-signal.SIGKILL, "ack\n")
    assert ["cut off the 7 bytes" in result.err, "cut off the 8 bytes" in result.err] == [True] * 2
    assert (workdir / "spool/box").read_text() == f"{OLD}good\n"
    assert workdir.kept("flagged")["spool/box"].read_text().startswith(f"{OLD}good\nVIRUS")


def test_a_delivery_whose_scan_is_pending_is_not_cut_off_with_the_next(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/box": OLD})
    first = shlex.join(
        [str(file_tool_lab / "file_tool"), "append|spool/box|SLOW\n", "say|delivered"]
    )
    second = shlex.join(
        [str(file_tool_lab / "file_tool"), "append|spool/box|VIRUS", "say|delivered too"]
    )
    with workdir.start(file_tool, f"shell|{first} & read line; {second}; wait") as process:
        eventually(workdir.seen)
        print(file=process.stdin, flush=True)
        eventually(lambda: (workdir / "spool/box").read_text().endswith("VIRUS"))
        result = workdir.finish(process)
    assert (result.out, "cut off the 5 bytes" in result.err) == ("delivered\n", True)
    assert (workdir / "spool/box").read_text() == f"{OLD}SLOW\n"


def test_a_copy_that_the_kernel_refuses_to_append_is_no_change(file_tool_lab, file_tool):
    """`cat source >> box` tries copy_file_range before it writes."""
    workdir = Workdir(file_tool_lab, files={"spool/box": OLD, "source": "VIRUS"})
    steps = ["open|0|spool/box|wa", "open|1|source|r", "copy|0|1", "write|0|VIRUS", "close|0"]
    assert_stopped(workdir.run(file_tool, *steps, "say|ack"), "cut off the 5 bytes")
    assert (workdir / "spool/box").read_text() == OLD


def test_threads_that_append_at_once_have_still_only_appended(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/log": OLD})
    steps = ["open|0|spool/log|wa", *["latecomer|VIRUS"] * 8, "join", "close|0", "say|ack"]
    with workdir.start(file_tool, *steps) as process:
        eventually(lambda: status_field(process.pid, "Threads") == "9")
        assert_stopped(workdir.finish(process), "cut off the 40 bytes")
    assert (workdir / "spool/log").read_text() == OLD


@pytest.mark.parametrize("more", ["", ", and more"])
def test_a_writer_that_has_come_and_gone_keeps_its_line(file_tool_lab, file_tool, more):
    workdir = Workdir(file_tool_lab, files={"spool/log": OLD})
    steps = ["open|0|spool/log|wa", "write|0|VIRUS", "say|ready", "await", f"write|0|{more}"]
    with workdir.start(file_tool, *steps, "close|0", "say|ack") as process:
        assert process.stdout.readline() == "ready\n"
        with (workdir / "spool/log").open("a") as log:
            log.write(", theirs")
        assert_stopped(workdir.finish(process), "someone else has changed it")
    assert (workdir / "spool/log").read_text() == f"{OLD}VIRUS, theirs{more}"
    assert set(workdir.kept("flagged")) == {"spool/log"}


def test_an_append_that_was_undone_does_not_count_later(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/box": OLD})
    child = ["fork", INFECT, "append|spool/box|another VIRUS", "mkdir|done", "exit"]
    with workdir.start(file_tool, *child, "append|spool/box|VIRUS", "say|ack") as process:
        eventually((workdir / "done").exists)
        assert "cut off the 5 bytes" in workdir.finish(process).err
    assert (workdir / "spool/box").read_text() == OLD


def test_the_next_to_close_it_takes_away_what_had_to_stay(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/box": OLD})
    child = ["fork", "write|0|VIRUS", "exit"]
    result = workdir.run(
        file_tool, "open|0|spool/box|wa", *child, "write|0|ok", "close|0", "say|ack"
    )
    assert (result.out, "cut off the 7 bytes" in result.err) == ("", True)
    assert (workdir / "spool/box").read_text() == OLD


@pytest.mark.parametrize("earlier", ["", OLD])
@pytest.mark.parametrize("ending", ["close|0", "exit"])
def test_another_writer_keeps_its_lines(file_tool_lab, file_tool, earlier, ending):
    workdir = Workdir(file_tool_lab, files={"spool/log": earlier})
    with (workdir / "spool/log").open("a") as log:
        result = workdir.run(file_tool, "open|0|spool/log|wa", "write|0|VIRUS", ending, "say|ack")
        log.write("later line")
    assert_stopped(result, "zeroed the 5 bytes")
    assert (workdir / "spool/log").read_text() == earlier + "\0" * 5 + "later line"
    assert workdir.kept("flagged")["spool/log"].read_text() == f"{earlier}VIRUS"


@pytest.mark.usefixtures("root")
@pytest.mark.parametrize(("owner", "ending"), [(NOBODY, "close|0"), (0, "exit")])
def test_a_writer_that_the_tracer_cannot_see(file_tool_lab, file_tool, owner, ending):
    workdir = Workdir(file_tool_lab, owner, {"spool/log": ""})
    workdir.top.chmod(0o777)
    (workdir / "spool").chmod(0o777)
    (workdir / "spool/log").chmod(0o666)
    with (workdir / "spool/log").open("a") as log:
        steps = ["open|0|spool/log|wa", "write|0|VIRUS", ending, "say|ack"]
        assert_stopped(workdir.run(file_tool, *steps, user=NOBODY), "zeroed the 5 bytes")
        log.write("later line")
    assert (workdir / "spool/log").read_text() == "\0" * 5 + "later line"


def test_a_shared_file_stays_if_the_programs_bytes_are_mixed_with_others(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/table": OLD})
    with (workdir / "spool/table").open("r+"):
        result = workdir.run(
            file_tool, "open|0|spool/table|w", "write|0|VIRUS", "close|0", "say|ack"
        )
    assert_stopped(result, "another process may still write to it")
    assert (workdir / "spool/table").read_text() == "VIRUS mail\n"
    assert workdir.kept("flagged")["spool/table"].read_text() == "VIRUS mail\n"


def test_a_store_through_a_mapping_after_the_scan_survives(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"spool/table": "." * 16})
    with (workdir / "spool/table").open("r+") as file, mmap.mmap(file.fileno(), 0) as page:
        # Later stores to the same page leave the file's times alone.
        page[:1] = b"x"
        with workdir.ahead(
            file_tool, "open|0|spool/table|w", "write|0|SLOW VIRUS", "close|0"
        ) as process:
            page[10:] = b"theirs"
            page.close(), file.close()
            assert_stopped(workdir.finish(process), "someone else has changed it")
    assert (workdir / "spool/table").read_text() == "SLOW VIRUStheirs"


def test_the_last_process_of_the_tree_to_close_it_takes_it_away(workdir, file_tool):
    steps = ["open|0|spool/mail|wc", "fork", "write|0|VIRUS", "exit", "await", "close|0", "say|ack"]
    with workdir.start(file_tool, *steps) as process:
        assert "another process may still write to it" in process.stderr.readline()
        eventually(lambda: (workdir / "spool/mail").read_text() == "VIRUS")
        assert_stopped(workdir.finish(process), "moved the file")
    assert set(tree(workdir.work)) == {"spool"}
