"""The quarantine gets a copy of whatever an undo destroys, and the explanation says where."""

import json
import mmap
import re
import signal
from pathlib import Path

import pytest

from tests.integration.checks.workdir import (
    INFECT,
    Workdir,
    assert_stopped,
    harden_file_tool,
    kill_tracer,
    tree,
)
from tests.support.processes import current_call, eventually
from tests.support.requirements import need

FILES = {"a": "first", "b": "second"}
# Each kind of change has a step, its line in changes.jsonl, and the copies that it needs.
KINDS = {
    "overwrite": ("put|a|ours", {"change": "write", "path": "a"}, {"a": "ours"}),
    "append": ("append|a|ours", {"change": "write", "path": "a"}, {"a": "firstours"}),
    "truncate": ("truncate|a|2", {"change": "write", "path": "a"}, {"a": "fi"}),
    "create": ("put|n|ours", {"change": "create", "path": "n", "mode": "0644"}, {"n": "ours"}),
    "mkdir": ("mkdir|e", {"change": "create", "path": "e", "mode": "0755"}, {}),
    "chmod": ("chmod|a|640", {"change": "chmod", "path": "a", "mode": "0640"}, {}),
    "link": ("link|a|n", {"change": "link", "path": "n", "to": "a"}, {}),
    "unlink": ("unlink|a", {"change": "unlink", "path": "a"}, {}),
    "rename": ("rename|a|b", {"change": "rename", "path": "a", "to": "b"}, {}),
}


@pytest.fixture(scope="module")
def file_tool(shared_lab):
    """The program has a store of its own, since some tests leave an undo log."""
    return harden_file_tool(shared_lab.use_own_store(), "hardened", "workers: 1")


def directory_named_in(text):
    return Path(re.search(r"kept a list and copies in (\S+/later-\w+)", text)[1])


def listed(workdir, directory):
    text = (directory / "changes.jsonl").read_text().replace(f"{workdir.work}/", "")
    return [json.loads(line) for line in text.splitlines()]


def contents(workdir, kind):
    return {name: path.read_text() for name, path in workdir.kept(kind).items()}


@pytest.mark.parametrize("cause", ["a failed check", "a recovery"])
@pytest.mark.parametrize(("step", "line", "copies"), KINDS.values(), ids=KINDS)
def test_each_kind_of_change(shared_lab, file_tool, cause, step, line, copies):
    workdir = Workdir(shared_lab, files=FILES)
    before = tree(workdir.work)
    with workdir.ahead(file_tool, INFECT, step) as process:
        if cause == "a recovery":
            kill_tracer(process)
            (workdir / "spool/mail").unlink()
            said = workdir.run(file_tool).err
        else:
            said = workdir.finish(process).err
    assert tree(workdir.work) == before
    directory = directory_named_in(said)
    assert directory == directory_named_in(workdir.events()[-1]["aftermath"])
    assert line | {"outcome": "undone"} in listed(workdir, directory)
    assert contents(workdir, "later") == copies


def test_files_that_had_one_name_are_all_kept(shared_lab, file_tool):
    workdir, name = Workdir(shared_lab), 'a "name"\n'
    steps = [step for text in "123" for step in (f"unlink|{name}", f"put|{name}|{text}")]
    with workdir.ahead(file_tool, INFECT, *steps) as process:
        directory = directory_named_in(workdir.finish(process).err)
    assert sorted(path.read_text() for path in directory.rglob(name)) == ["1", "2", "3"]
    assert {line["path"] for line in listed(workdir, directory)} == {name, "done"}


@pytest.mark.parametrize("is_still_mapped", [True, False])
def test_a_store_through_someone_elses_mapping(shared_lab, file_tool, is_still_mapped):
    workdir = Workdir(shared_lab, files={"table": "version1"})
    with (workdir / "table").open("r+") as file:
        page = mmap.mmap(file.fileno(), 0)
    # Later stores to the same page leave the file's times alone.
    page[:] = b"version2"
    with page, workdir.ahead(file_tool, INFECT, "open|0|table|w", "write|0|AAAAAAAA") as process:
        page[:] = b"precious"
        if not is_still_mapped:
            page.close()
        assert_stopped(workdir.finish(process))
    versions = (
        (workdir / "table").read_text(),
        contents(workdir, "earlier"),
        contents(workdir, "later"),
    )
    if is_still_mapped:
        assert versions == ("precious", {"table": "version2"}, {})
    else:
        assert versions == ("version2", {}, {"table": "precious"})


def test_a_file_that_someone_merely_has_open_is_restored(shared_lab, file_tool):
    workdir = Workdir(shared_lab, files=FILES)
    with (
        (workdir / "a").open("a") as log,
        workdir.ahead(file_tool, INFECT, "append|a|ours") as process,
    ):
        assert_stopped(workdir.finish(process))
        log.write(", later line")
    assert (workdir / "a").read_text() == "first, later line"


def test_a_new_file_that_someone_has_opened_stays(shared_lab, file_tool):
    workdir = Workdir(shared_lab)
    with (
        workdir.ahead(file_tool, INFECT, "put|log|") as process,
        (workdir / "log").open("a") as log,
    ):
        result = workdir.finish(process)
        log.write("later line")
    assert (workdir / "log").read_text() == "later line"
    assert listed(workdir, directory_named_in(result.err))[-1]["outcome"] == "left"


def test_a_change_to_a_file_that_could_not_be_copied_waits(shared_lab, file_tool, unprivileged):
    workdir = Workdir(shared_lab, unprivileged, FILES)
    (workdir / "a").chmod(0o200)
    with workdir.start(file_tool, INFECT, "append|a|x") as process:
        eventually(workdir.seen)
        eventually(lambda: current_call(process.pid).startswith("1 "))
        assert_stopped(workdir.finish(process))
    assert (workdir / "a").stat().st_size == len(FILES["a"])


@pytest.mark.usefixtures("root")
@pytest.mark.parametrize(
    ("step", "limit"),
    [
        *(pytest.param(step, "nr_inodes=1", id=kind) for kind, (step, *_) in KINDS.items()),
        pytest.param("append|a|" + "x" * 100_000, "size=64k", id="room for the list alone"),
    ],
)
def test_nothing_is_undone_until_there_is_room_for_its_copy(shared_lab, file_tool, step, limit):
    workdir = Workdir(shared_lab, files=FILES)
    (workdir.home / "quarantine").mkdir(mode=0o700, exist_ok=True)
    before = tree(workdir.work)
    mount = f"mount -t tmpfs -o {limit},mode=700 none {workdir.home}/quarantine"
    when_full = [need("unshare"), "-m", "sh", "-c", f'{mount} && exec "$@"', "-"]
    with workdir.start(
        *when_full, file_tool, "put|spool/mail|SLOW TROUBLE", step, "await"
    ) as process:
        eventually(workdir.seen)
        (workdir / "spool/mail").unlink()
        eventually(lambda: current_call(process.pid).startswith("0 0x0 "))
        changed = tree(workdir.work)
        result = workdir.finish(process)
    assert_stopped(result, "could not copy and undo", "No space left", "`asc recover`")
    assert tree(workdir.work) == changed != before

    store = shared_lab.store
    result = workdir.run(*when_full, store.tracer, "recover", store.path)
    assert (result.status, "make room" in result.err, tree(workdir.work)) == (1, True, changed)
    assert "undid" in workdir.run(store.tracer, "recover", store.path).out
    assert tree(workdir.work) == before


def test_audit_mode_leaves_nothing_to_recover(shared_lab, file_tool):
    workdir = Workdir(shared_lab)
    audited = harden_file_tool(shared_lab, "audited", "workers: 1", audit=True)
    with workdir.ahead(audited, INFECT, "put|report|precious") as process:
        kill_tracer(process)
    assert process.returncode == -signal.SIGKILL
    assert (workdir.run(file_tool).err, (workdir / "report").read_text()) == ("", "precious")
