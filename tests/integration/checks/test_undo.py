"""After a failed check, the directory is as the sequential run leaves it."""

import os
import stat

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.integration.checks.workdir import INFECT, Workdir, assert_stopped, harden_file_tool, tree
from tests.support.processes import NOBODY, current_call, eventually

FILES = {"a": "first file", "b": "the second file", "d/c": "third", "spool/old": "older mail"}


def step(verb, *parts):
    return st.tuples(st.just(verb), *parts).map(lambda words: "|".join(map(str, words)))


names = st.sampled_from(["a", "b", "n", "d/c", "e/c", "spool/old", "spool/mail"])
directories = st.sampled_from(["d", "e", "d/e", "spool/e"])
slots, sizes, texts = st.integers(0, 1), st.integers(0, 24), st.text("xyz", max_size=12)
modes = st.sampled_from(["600", "640", "755"])
steps = st.lists(
    st.one_of(
        step("put", names, texts),
        step("append", names, texts),
        step("open", slots, names, st.sampled_from(["rw", "rwc", "wca", "wt", "wcx", "r"])),
        step("write", slots, texts),
        step("writev", slots, texts, texts),
        step("pwrite", slots, sizes, texts),
        step("seek", slots, sizes),
        step("ftruncate", slots, sizes),
        step("close", slots),
        step("truncate", names, sizes),
        step("rename", names, names),
        step("move", directories, directories),
        step("link", names, names),
        step("unlink", names),
        step("mkdir", directories),
        step("chmod", names, modes),
    ),
    max_size=16,
)
HOLD_TWO = ["open|0|a|rw", "open|1|b|rw"]


def has_its_answer(workdir, process):
    """A few steps can't be undone, such as a write to a file that has lost one of two names."""
    stops = []

    def is_at_rest():
        stops.append(current_call(process.pid))
        is_stuck = len(stops) > 20 and len(set(stops[-20:])) == 1 and "running" not in stops[-1]
        return (workdir / "done").exists() or (is_stuck and workdir.seen())

    eventually(is_at_rest)
    return (workdir / "done").exists()


@pytest.mark.slow
def test_random_changes_around_a_failure(file_tool_lab, file_tool, sequential, original, user):
    ran_ahead = []

    @settings(max_examples=60)
    @given(before=steps, after=steps)
    @example([], ["link|a|n", "unlink|a", "append|n|x", "unlink|n", "put|a|y"])
    @example([], ["unlink|a", "write|0|xyz", "rename|b|a", "ftruncate|1|2", "rename|a|d/c"])
    @example([], ["append|spool/mail|x", "rename|spool/mail|a", "unlink|a", "put|spool/mail|y"])
    @example(["link|a|spool/mail"], ["move|d|e", "mkdir|d", "put|d/c|x", "chmod|e/c|600"])
    def check(before, after):
        script = [*HOLD_TWO, *before, INFECT, *after]
        ahead, behind, plain = (Workdir(file_tool_lab, user, FILES) for _ in range(3))
        with ahead.start(file_tool, *script, "mkdir|done", "say|ack") as process:
            ran_ahead.append(has_its_answer(ahead, process))
            assert_stopped(ahead.finish(process), "a virus")
        assert_stopped(behind.run(sequential, *script, "say|ack"), "a virus")
        assert tree(ahead.work) == tree(behind.work)
        assert not ahead.kept("earlier")

        assert plain.run(original, *HOLD_TWO, *before, INFECT, "say|ack").out == "ack\n"
        assert ahead.kept("flagged")["spool/mail"].read_text() == "SLOW VIRUS"
        os.truncate(plain / "spool/mail", 0)
        (plain / "spool/mail").unlink()
        assert tree(ahead.work) == tree(plain.work)

    check()
    assert ran_ahead.count(True) > 0.9 * len(ran_ahead)


@settings(max_examples=25)
@given(script=steps)
def test_random_changes_stay_when_the_checks_pass(file_tool_lab, file_tool, original, script):
    script = [*HOLD_TWO, "put|spool/first|SLOW", *script]
    hardened, plain = Workdir(file_tool_lab, files=FILES), Workdir(file_tool_lab, files=FILES)
    with hardened.start(file_tool, *script, "mkdir|done", "say|ack") as process:
        has_its_answer(hardened, process)
        assert hardened.finish(process) == plain.run(original, *script, "mkdir|done", "say|ack")
    assert tree(hardened.work) == tree(plain.work)


def test_it_goes_back_to_the_earliest_failure(workdir, file_tool):
    script = ["put|kept|1", INFECT, "put|gone|2", "put|spool/later|VIRUS"]
    with workdir.ahead(file_tool, *script) as process:
        eventually(lambda: len(workdir.seen()) == 2 or os.cpu_count() == 1)
        assert_stopped(workdir.finish(process), "spool/mail")
    assert set(tree(workdir.work)) == {"kept", "spool"}
    assert set(workdir.kept("flagged")) == {"spool/mail"}


def test_what_precedes_the_failure_stays_although_it_was_speculative(workdir, file_tool):
    with workdir.ahead(
        file_tool, "put|spool/good|SLOW", "put|kept|1", "put|spool/bad|VIRUS"
    ) as process:
        assert_stopped(workdir.finish(process), "spool/bad", "undid 1 change,")
    assert set(tree(workdir.work)) == {"kept", "spool", "spool/good"}


def test_times_come_back(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files=FILES)
    for name in FILES:
        os.utime(workdir / name, ns=(1, 123_456_789_123))
    with workdir.ahead(file_tool, INFECT, "append|a|x", "unlink|b", "put|d/c|x") as process:
        assert_stopped(workdir.finish(process))
    assert {(workdir / name).stat().st_mtime_ns for name in FILES} == {123_456_789_123}


def test_saved_contents_are_private(lab, user):
    lab.use_own_store()
    workdir = Workdir(lab, user, FILES)
    with workdir.ahead(harden_file_tool(lab, "hardened"), INFECT, "unlink|a") as process:
        (log,) = (workdir.home / "undo").iterdir()
        assert b"first file" in log.read_bytes()
        assert stat.S_IMODE(log.stat().st_mode) == 0o600
        assert_stopped(workdir.finish(process))
    assert not log.exists()
    assert stat.S_IMODE(workdir.kept("flagged")["spool/mail"].stat().st_mode) == 0o600
    assert stat.S_IMODE((workdir.home / "quarantine").stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("change", "name", "earlier"),
    [
        ("put|a|ours", "a", "first file"),
        ("append|a|ours", "a", "first file"),
        ("unlink|a", "a", "first file"),
        ("rename|b|a", "a", "first file"),
        ("put|n|ours", "n", ""),
    ],
)
def test_both_copies_are_kept_if_someone_else_has_written(
    file_tool_lab, file_tool, change, name, earlier
):
    workdir = Workdir(file_tool_lab, files=FILES)
    with workdir.ahead(file_tool, INFECT, change) as process:
        with (workdir / name).open("a") as file:
            file.write(", and theirs")
        theirs = (workdir / name).read_text()
        result = workdir.finish(process)
    assert_stopped(result)
    assert (workdir / name).read_text() == theirs
    assert "someone else" in result.err
    assert workdir.kept("earlier")[name].read_text() == earlier


def test_a_file_that_someone_has_taken_keeps_its_content(workdir, file_tool):
    with workdir.ahead(file_tool, INFECT, "put|new|good mail") as process:
        (workdir / "new").rename(workdir / "spool/new")
        assert_stopped(workdir.finish(process), "someone else")
    assert (workdir / "spool/new").read_text() == "good mail"


def test_someone_elses_write_between_two_of_its_own_is_kept(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files=FILES)
    with workdir.start(
        file_tool, INFECT, "append|a|1", "await", "append|a|2", "mkdir|done"
    ) as process:
        eventually(lambda: (workdir / "a").read_text().endswith("1"))
        with (workdir / "a").open("a") as file:
            file.write("theirs")
        process.stdin.write("x")
        process.stdin.flush()
        eventually((workdir / "done").exists)
        assert_stopped(workdir.finish(process))
    assert (workdir / "a").read_text() == "first file1theirs"
    assert workdir.kept("earlier")["a"].read_text() == "first file"


def test_a_flagged_file_that_someone_has_added_to_stays(workdir, file_tool):
    with workdir.ahead(file_tool, INFECT) as process:
        (workdir / "spool/mail").write_text("a new message")
        assert_stopped(workdir.finish(process), "left it in its place")
    assert (workdir / "spool/mail").read_text() == "a new message"
    assert workdir.kept("flagged")["spool/mail"].read_text() == "SLOW VIRUS"


def test_a_directory_that_someone_has_filled_stays(workdir, file_tool):
    with workdir.ahead(file_tool, INFECT, "mkdir|e") as process:
        (workdir / "e/theirs").write_text("x")
        assert_stopped(workdir.finish(process), "left 1 change")
    assert (workdir / "e/theirs").exists()


def test_undo_follows_descriptors_and_not_names(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files=FILES | {"bystander/c": "not yours", "bystander/n": ""})
    with workdir.ahead(file_tool, INFECT, "put|d/c|x", "put|d/n|") as process:
        (workdir / "d").rename(workdir / "moved")
        (workdir / "d").symlink_to("bystander")
        assert_stopped(workdir.finish(process))
    assert {name: entry[2] for name, entry in tree(workdir / "moved").items()} == {"c": b"third"}
    assert (workdir / "bystander/c").read_text() == "not yours"
    assert (workdir / "bystander/n").exists()


@pytest.mark.usefixtures("root")
def test_undo_has_only_the_programs_rights(file_tool_lab, file_tool):
    """The tracer is root's, and the program has become nobody."""
    workdir = Workdir(file_tool_lab, NOBODY, FILES)
    workdir.home, workdir.options["user"] = file_tool_lab.store.path, None
    with workdir.ahead(file_tool, f"become|{NOBODY}", INFECT, "unlink|a", "put|d/n|x") as process:
        for directory in ("d", "spool"):
            os.chown(workdir / directory, 0, 0)
        assert_stopped(workdir.finish(process), "left 1 change")
    assert ((workdir / "a").read_text(), (workdir / "a").stat().st_uid) == ("first file", NOBODY)
    assert (workdir / "d/n").read_text() == (workdir / "spool/mail").read_text() == ""
    assert workdir.kept("flagged")["spool/mail"].read_text() == "SLOW VIRUS"


def test_threads_changes_are_undone_together(workdir, file_tool):
    threads = [f"thread|log{n}" for n in range(3)]
    result = workdir.run(file_tool, *threads, "join", "say|ack")
    assert (result.out, (workdir / "log2").read_text()) == ("ack\n", "line\n" * 200)

    workdir = Workdir(workdir.lab)
    with workdir.start(file_tool, *threads, INFECT, "mkdir|done", "join", "say|ack") as process:
        eventually(workdir.seen)
        result = workdir.finish(process)
    assert_stopped(result)
    assert "someone else" not in result.err
    assert not (workdir / "done").exists()
