"""Which files are scanned, and which bytes the scan gets."""

import pytest

from tests.checks.office import Office, assert_stopped, harden_clerk, tree
from tests.support import eventually


@pytest.fixture(scope="module")
def reader(clerks):
    return harden_clerk(clerks, "reader", "workers: 1", when="open")


def proceed(process):
    process.stdin.write("x")
    process.stdin.flush()


def test_only_matching_files_that_were_open_for_writing(clerks, clerk):
    office = Office(clerks, files={"spool/old": "VIRUS"})
    steps = [
        "open|0|spool/old|r",
        "close|0",
        "put|elsewhere|VIRUS",
        "put|spool/a b|mail",
        "say|ack",
    ]
    assert office.run(clerk, *steps).out == "ack\n"
    assert office.seen() == [("close", "spool/a b", b"mail")]


def test_the_scan_gets_the_bytes_of_that_moment(clerks):
    clerk = harden_clerk(clerks, "one-worker", "workers: 1")
    office = Office(clerks)
    steps = ["put|spool/first|SLOW", "put|spool/mail|VIRUS", "put|spool/mail|wiped"]
    with office.ahead(clerk, *steps) as process:
        assert (office / "spool/mail").read_text() == "wiped"
        assert_stopped(office.finish(process), "a virus")
    assert office.seen()[1] == ("close", "spool/mail", b"VIRUS")


@pytest.mark.parametrize("ending", ["dup2|0", "close-all", "shell|echo ack", "exit", "crash"])
def test_each_way_to_close_a_file(office, clerk, ending):
    result = office.run(clerk, "open|0|spool/mail|wce", "write|0|VIRUS", ending, "say|ack")
    assert (result.out, result.status < 0) == ("", True)
    assert office.seen() == [("close", "spool/mail", b"VIRUS")]
    assert set(tree(office.work)) == {"spool"}


def test_a_file_that_has_lost_its_name(office, clerk):
    steps = ["open|0|spool/mail|wc", "link|spool/mail|other", "write|0|VIRUS", "unlink|spool/mail"]
    assert_stopped(office.run(clerk, *steps, "close|0", "say|ack"))
    assert (office / "other").read_text() == ""


def test_more_open_files_at_the_exit_than_the_queue_holds(office, clerk):
    steps = [step for n in range(150) for step in (f"open|0|spool/{n}|wc", "inherit|0|-1")]
    assert office.run(clerk, *steps).status == 0
    assert sorted(path for _, path, _ in office.seen()) == sorted(f"spool/{n}" for n in range(150))


def test_a_large_file(office, clerk):
    result = office.run(clerk, "open|0|spool/mail|wc", f"pwrite|0|{70 << 20}|VIRUS", "close|0")
    assert_stopped(result, "a virus")
    copy = office.kept("flagged")["spool/mail"]
    assert copy.stat().st_size == (70 << 20) + len("VIRUS")
    copy.unlink()


@pytest.mark.parametrize("use", [["read|0", "say"], ["sendfile|0"]], ids=["read", "sendfile"])
def test_a_flagged_input_never_gets_out_and_is_left_alone(clerks, reader, original, use):
    office = Office(clerks, files={"spool/mail": "VIRUS"})
    steps = ["open|0|spool/mail|r", "put|result|x", *use]
    assert_stopped(office.run(reader, *steps), "denied openat", "a virus")
    assert set(tree(office.work)) == {"spool", "spool/mail"}
    assert not office.kept("flagged")
    assert "VIRUS" in office.run(original, *steps).out


def test_an_input_that_changes_after_the_open_is_scanned_again(clerks, reader):
    office = Office(clerks, files={"spool/mail": "fine"})
    with office.start(reader, "open|0|spool/mail|r", "await", "read|0", "say") as process:
        eventually(office.seen)
        (office / "spool/mail").write_text("a VIRUS now")
        proceed(process)
        assert_stopped(office.finish(process), "denied read")
    assert [content for *_, content in office.seen()] == [b"fine", b"a VIRUS now"]


def test_an_input_is_scanned_once_however_the_program_uses_it(clerks, reader):
    office = Office(clerks, files={"spool/mail": "fine"})
    steps = ["open|0|spool/mail|rw", "read|0", "write|0| and more", "seek|0|0", "read|0", "say"]
    assert office.run(reader, *steps).out == "fine and more\n"
    assert office.seen() == [("open", "spool/mail", b"fine")]


def test_an_inherited_input_is_scanned_at_its_first_read(clerks, reader):
    office = Office(clerks, files={"spool/mail": "VIRUS"})
    with (
        (office / "spool/mail").open() as mail,
        office.start(reader, "await", "say|ack", stdin=mail) as process,
    ):
        assert_stopped(office.finish(process), "a virus")


def test_the_sequential_run_reads_nothing_of_a_flagged_file(clerks):
    reader = harden_clerk(clerks, "sequential-reader", "speculate: false", when="open")
    office = Office(clerks, files={"spool/mail": "VIRUS"})
    result = office.run(reader, "open|0|spool/mail|r", "crash")
    assert_stopped(result, "a virus")
