"""asc refresh and asc status."""

import os
import shutil
import signal

import pytest

from asc.store.condition import Condition, condition_of
from tests.integration.upgrades.scenario import LENIENT, LIBRARY, ONE_FILE, PROGRAM
from tests.support.paths import ASC
from tests.support.processes import NOBODY
from tests.support.requirements import need
from tests.support.results import assert_one_line


@pytest.mark.quick_cases("root")
def test_it_follows_an_upgrade_and_leaves_the_file_alone(scenario, lab, user):
    program = scenario.program()
    content = program.read_bytes()
    assert scenario.asc_json("refresh") == []
    scenario.upgrade(also="getsid(0) >= 0")
    assert_one_line(lab.run(program), 126, "stale", "`asc refresh`")
    assert scenario.states() == {"app.asc": "stale"}

    assert "; gained getsid\n" in lab.check(ASC, "refresh")
    assert lab.check(program, user=user) == "version 2"
    assert scenario.has_sites(program, user=user)
    assert scenario.states(user=None) == {"app.asc": "current"}
    assert program.read_bytes() == content
    assert "getsid" in scenario.asc_json("show", program)["syscalls"]

    scenario.upgrade(3)
    (result,) = scenario.asc_json("refresh")
    assert (result["gained"], result["lost"]) == ([], ["getsid"])
    assert len(scenario.seals()) == 1


@pytest.mark.parametrize("paths", ["exact", "landlock"])
def test_it_applies_the_meta_policy_as_it_was(scenario, lab, paths):
    program = scenario.program(f"{ONE_FILE}\npaths: {paths}")
    other = lab.meta("allow: [{call: open, path: /**}]")
    scenario.upgrade()
    lab.check(ASC, "refresh")
    assert [lab.check(program, "open", path) for path in (lab / "app.c", other)] == ["1", "0"]
    assert lab.check(scenario.original, "open", other) == "1"
    assert bool(scenario.asc_json("show", program)["tracer"]) == (paths == "exact")


def test_it_remembers_the_library_path(scenario, lab):
    source = 'long version(void); int main(void) { printf("%ld", version()); }'
    original, env = lab.compile(source, "-L.", "-lversion"), {"LD_LIBRARY_PATH": "."}
    lab.check(ASC, "install", original, env=env)
    scenario.upgrade()
    lab.check(ASC, "refresh", cwd="/")
    assert lab.check(lab / "app.asc", env=env) == "2"


def test_it_notices_a_new_plug_in(scenario, lab):
    (lab / "plugins").mkdir()
    program = scenario.program("libraries: [plugins/*.so]")
    env = {"LD_PRELOAD": str(lab.library("plugins/new.so", "int unused;"))}
    assert lab.run(program, env=env).status == 126
    lab.check(ASC, "refresh")
    assert lab.check(program, env=env) == "version 1"


def test_it_names_what_a_new_version_has_gained(scenario, lab):
    program, newer = (
        scenario.program(),
        lab.compile(PROGRAM, scenario.library, name="new", traced=True),
    )
    lab.check(ASC, "install", "--unsealed", "--store", lab.store.path, newer, "-o", program)
    assert "execve" in scenario.asc_json("refresh")[0]["gained"]
    scenario.upgrade()
    assert scenario.asc_json("refresh")[0]["gained"] == []


@pytest.fixture
def relative(scenario, lab):
    """Returns a program that looks for its library beside itself, and then in the lab."""
    (lab / "first").mkdir()
    search = f"-Wl,-rpath,$ORIGIN:{lab.directory}"
    original = lab.compile(PROGRAM, "-L.", "-lversion", search).rename(lab / "first/app")
    lab.check(ASC, "install", "--in-place", original)
    return original


def test_it_notices_a_library_that_hides_the_analysed_one(scenario, lab, relative):
    shutil.copy(scenario.library, lab / "first")
    assert (lab.check(relative), scenario.states()) == ("version 1", {"app": "current"})
    lab.library("first/libversion.so", LIBRARY % ("1", 2))
    assert (lab.run(relative).status, scenario.states()) == (126, {"app": "stale"})
    assert_one_line(lab.asc("export", "--format=oci", relative), 1, "stale", "first/libversion")
    lab.check(ASC, "refresh")
    assert (lab.check(relative), scenario.states()) == ("version 2", {"app": "current"})


def test_sealing_a_copy_with_other_libraries_spares_the_first(lab, relative):
    copy = shutil.copytree(lab / "first", lab / "second") / "app"
    lab.check(ASC, "refresh", copy)
    lab.library("second/libversion.so", LIBRARY % ("1", 2))
    lab.library("first/libversion.so", LIBRARY % ("1", 3))
    lab.check(ASC, "refresh", relative)
    for command in ("seal", "refresh"):
        assert_one_line(lab.asc(command, copy), 1, f"its copy {relative}", "`asc undo`")
    lab.check(ASC, "undo", copy)
    lab.check(ASC, "install", "--in-place", copy)
    assert [lab.check(file) for file in (copy, relative)] == ["version 2", "version 3"]


def test_a_program_that_has_moved_keeps_its_seal(scenario, lab):
    program = scenario.program()
    scenario.upgrade()
    lab.check(ASC, "refresh")
    moved = program.rename(lab / "moved")
    for command in ("refresh", "rekey", "refresh"):
        lab.check(ASC, command)
        assert lab.check(moved) == "version 2"
    scenario.upgrade(3)
    scenario.program()
    scenario.upgrade(2)
    lab.check(ASC, "refresh", "--forget")
    assert lab.check(moved) == "version 2"
    assert f"1 seal moved to {lab.store.previous}/seals" in lab.check(ASC, "forget", "--seals")
    assert (lab.run(moved).status, lab.check(program)) == (126, "version 2")
    assert len(os.listdir(lab.store.previous / "seals")) == 1


def test_a_program_that_has_moved_keeps_the_administrators_policy(scenario, lab):
    program = scenario.program()
    lab.check(ASC, "seal", "--meta", lab.meta(ONE_FILE), program)
    moved = program.rename(lab / "moved")
    scenario.program(traced=True, name="newer").replace(program)
    for files in ([], [moved]):
        lab.check(ASC, "refresh", *files)
        assert lab.check(moved, "open", moved) == "0"
    assert lab.check(scenario.original, "open", moved) == "1"


def test_status_goes_on_past_a_bad_file(scenario, lab):
    program, looped = scenario.program(), scenario.program(name="looped")
    looped.unlink()
    looped.symlink_to(looped.name)
    assert scenario.states() == {"app.asc": "current", "looped.asc": "missing"}
    result = lab.asc("status", looped, scenario.original, program)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{looped}\n  its file is gone" in result.out
    assert f"{program}\n" in result.out


def test_one_failure_stops_no_other(scenario, lab):
    altered, intact = scenario.program(name="altered"), scenario.program()
    altered.write_bytes(altered.read_bytes().replace(b"version %ld", b"VERSION %ld"))
    scenario.upgrade()
    result = lab.asc("refresh")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{altered} has been altered" in result.err
    assert [lab.run(program).status for program in (altered, intact)] == [126, 0]
    assert scenario.states() == {"altered.asc": "refused", "app.asc": "current"}


@pytest.mark.parametrize("part", ["app.asc", "libversion.so"])
def test_root_refreshes_only_roots_files(scenario, lab, root, part):
    program = scenario.program()
    scenario.upgrade()
    os.chown(lab / part, NOBODY, NOBODY)
    assert_one_line(lab.asc("refresh"), 1, "another user could alter", "`asc seal`")
    assert scenario.seals() == []
    lab.check(ASC, "seal", program)
    assert lab.check(program) == "version 2"


def test_programs_that_come_and_go(scenario, lab):
    moved, replaced, undone = (scenario.program(name=name) for name in ("a", "b", "c"))
    scenario.upgrade()
    lab.check(ASC, "refresh")
    lab.check(ASC, "undo", undone)
    shutil.copy(scenario.original, replaced)
    arrived = moved.rename(lab / "arrived")
    assert scenario.states() == {"a.asc": "missing", "b.asc": "replaced"}

    os.mkfifo(lab / "fifo")
    paths = [str(path)[1:] for path in (*lab.directory.iterdir(), lab / "absent")]
    result = lab.asc("refresh", "--discover", "-", input="\n".join(paths))
    assert_one_line(result, 1, f"{replaced}: it is no longer hardened")
    lab.check(ASC, "refresh", "--forget")
    assert scenario.states() == {"arrived": "current"}
    assert lab.check(arrived) == "version 2"
    assert_one_line(lab.asc("refresh", replaced), 1, "not a hardened program")


def test_damage_in_the_store(scenario, lab):
    program = scenario.program()
    scenario.upgrade()
    lab.check(ASC, "refresh")
    (seal,) = lab.store.seals.iterdir()
    intact = seal.read_bytes()
    for content in (b"", intact[:-9], intact.replace(b"libversion", b"libVERSION")):
        seal.write_bytes(content)
        assert_one_line(lab.run(program), 126)
        lab.check(ASC, "refresh")
        assert lab.check(program) == "version 2"
    seal.chmod(0o666)
    assert_one_line(lab.run(program), 126, "another user could alter it")
    seal.chmod(0o644)

    (record,) = lab.store.programs.iterdir()
    record.write_text("[]")
    assert_one_line(lab.asc("refresh"), 1, f"{record} is damaged")
    assert lab.check(program) == "version 2"


@pytest.mark.quick_cases("root")
def test_an_image_that_has_no_key(scenario, lab, user):
    program, other = scenario.program(), scenario.program(name="other")
    for command in (["refresh", other], ["seal", other], ["install", scenario.original], ["key"]):
        (lab.store.path / "key").unlink()
        assert lab.check(program) == "version 1"
        result = lab.asc(*command)
        assert (result.status, "had no key" in result.err) == (0, True)
        assert not lab.store.retiring_key.exists()
        assert all(scenario.has_sites(file, user=user) for file in (program, other))


@pytest.mark.parametrize("lost", [["key"], ["key", "key.pub"]], ids=["encrypted", "both keys"])
def test_a_key_that_a_program_needs_is_not_replaced(scenario, lab, lost):
    original, program = lab.compile(PROGRAM, scenario.library), lab / "app.asc"
    lab.check(ASC, "install", *["--encrypt"] * (len(lost) == 1), original)
    backup = lab.workspace()
    for name in lost:
        (lab.store.path / name).rename(backup / name)
    for command in (["install", original], ["refresh"], ["seal", program], ["key"], ["rekey"]):
        assert_one_line(lab.asc(*command), 1, f"key is missing, and {program}", "--lost-key")
    shutil.copytree(backup, lab.store.path, dirs_exist_ok=True)
    assert lab.check(program) == "version 1"

    for name in lost:
        (lab.store.path / name).unlink()
    lab.check(ASC, "rekey", "--lost-key")
    assert lab.check(lab.harden(original)) == "version 1"


def test_protected_variables_need_a_new_install(scenario, lab):
    source = "long version(void); volatile long v; int main(void) { v = version(); return !v; }"
    lab.pair(source, scenario.library, meta="protect: [v]")
    scenario.upgrade()
    assert_one_line(lab.asc("refresh"), 1, "protected variables", "asc-install")


@pytest.mark.slow
def test_a_kill_at_any_change_of_the_store_leaves_every_program_runnable(scenario, lab):
    programs = [scenario.program(LENIENT, name=name) for name in ("a", "b")]
    scenario.upgrade()
    lab.check(ASC, "refresh")
    version, kills = 2, 0
    for calls in ("fchmod", "rename", "unlink"):
        for count in range(1, 100):
            scenario.upgrade(version := version + 1)
            killer = [need("strace"), "-o/dev/null", f"-einject={calls}:signal=KILL:when={count}"]
            status = lab.run(*killer, ASC, "refresh").status
            assert [lab.check(program) for program in programs] == [f"version {version}"] * 2
            if status == 0:
                break
            assert status == -signal.SIGKILL
            kills += 1
    assert kills >= 6
    assert all(map(scenario.has_sites, programs))
    assert len(scenario.seals()) == 2


@pytest.mark.slow
def test_its_workers_end_with_it(scenario, lab):
    programs = [scenario.program(LENIENT, name=name) for name in ("a", "b", "c", "d")]
    scenario.upgrade()
    with lab.start(ASC, "refresh") as refresh:
        assert [refresh.stdout.readline().count("sealed") for _ in range(2)] == [1, 1]
        refresh.kill()
    lab.check(ASC, "refresh")
    assert all(map(scenario.has_sites, programs))


@pytest.mark.slow
def test_two_at_once(scenario, lab):
    programs = [scenario.program(LENIENT, name=name) for name in ("a", "b", "c")]
    scenario.upgrade()
    with lab.start(ASC, "refresh") as first, lab.start(ASC, "refresh") as second:
        while None in (first.poll(), second.poll()):
            assert [lab.check(program) for program in programs] == ["version 2"] * 3
        assert (first.returncode, second.returncode) == (0, 0)
        assert (first.stdout.read() + second.stdout.read()).count("sealed") == 3
    assert all(map(scenario.has_sites, programs))


def test_a_library_that_the_user_cannot_read_is_not_called_stale(scenario, lab, root, monkeypatch):
    program = scenario.program()
    scenario.library.chmod(0o700)
    # The unprivileged user may be unable to reach the verifier in the checkout.
    monkeypatch.setattr("asc.store.verifier.verifier_path", lambda: lab.store.verifier)
    assert condition_of(program, lab.store.path, {}).state == "current"
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        condition = condition_of(program, lab.store.path, {})
    finally:
        os.setresuid(0, 0, 0)
    assert condition == Condition("unknown", f"you have no permission to read {scenario.library}")
