"""asc refresh and asc status."""

import os
import shutil
import signal

import pytest

from tests.integration.upgrades.scene import LENIENT, LIBRARY, ONE_FILE, PROGRAM
from tests.support.paths import ASC
from tests.support.processes import NOBODY
from tests.support.requirements import need
from tests.support.results import assert_one_line


def test_it_follows_an_upgrade_and_leaves_the_file_alone(scene, lab, user):
    program = scene.program()
    content = program.read_bytes()
    assert scene.asc_json("refresh") == []
    scene.upgrade(also="getsid(0) >= 0")
    assert_one_line(lab.run(program), 126, "stale", "`asc refresh`")
    assert scene.states() == {"app.asc": "stale"}

    assert "; gained getsid\n" in lab.check(ASC, "refresh")
    assert lab.check(program, user=user) == "version 2"
    assert scene.has_sites(program, user=user)
    assert scene.states(user=None) == {"app.asc": "current"}
    assert program.read_bytes() == content
    assert "getsid" in scene.asc_json("show", program)["syscalls"]

    scene.upgrade(3)
    (result,) = scene.asc_json("refresh")
    assert (result["gained"], result["lost"]) == ([], ["getsid"])
    assert len(scene.seals()) == 1


@pytest.mark.parametrize("paths", ["exact", "landlock"])
def test_it_applies_the_meta_policy_as_it_was(scene, lab, paths):
    program = scene.program(f"{ONE_FILE}\npaths: {paths}")
    other = lab.meta("allow: [{call: open, path: /**}]")
    scene.upgrade()
    lab.check(ASC, "refresh")
    assert [lab.check(program, "open", path) for path in (lab / "app.c", other)] == ["1", "0"]
    assert lab.check(scene.original, "open", other) == "1"
    assert bool(scene.asc_json("show", program)["tracer"]) == (paths == "exact")


def test_it_remembers_the_library_path(scene, lab):
    source = 'long version(void); int main(void) { printf("%ld", version()); }'
    original, env = lab.compile(source, "-L.", "-lversion"), {"LD_LIBRARY_PATH": "."}
    lab.check(ASC, "install", original, env=env)
    scene.upgrade()
    lab.check(ASC, "refresh", cwd="/")
    assert lab.check(lab / "app.asc", env=env) == "2"


def test_it_notices_a_new_plug_in(scene, lab):
    (lab / "plugins").mkdir()
    program = scene.program("libraries: [plugins/*.so]")
    env = {"LD_PRELOAD": str(lab.library("plugins/new.so", "int unused;"))}
    assert lab.run(program, env=env).status == 126
    lab.check(ASC, "refresh")
    assert lab.check(program, env=env) == "version 1"


def test_it_names_what_a_new_version_has_gained(scene, lab):
    program, newer = scene.program(), lab.compile(PROGRAM, scene.library, name="new", traced=True)
    lab.check(ASC, "install", "--unsealed", "--store", lab.store.path, newer, "-o", program)
    assert "execve" in scene.asc_json("refresh")[0]["gained"]
    scene.upgrade()
    assert scene.asc_json("refresh")[0]["gained"] == []


@pytest.fixture
def relative(scene, lab):
    """It looks for its library beside it, and then in the lab."""
    (lab / "first").mkdir()
    search = f"-Wl,-rpath,$ORIGIN:{lab.directory}"
    original = lab.compile(PROGRAM, "-L.", "-lversion", search).rename(lab / "first/app")
    lab.check(ASC, "install", "--in-place", original)
    return original


def test_it_notices_a_library_that_hides_the_analysed_one(scene, lab, relative):
    shutil.copy(scene.library, lab / "first")
    assert (lab.check(relative), scene.states()) == ("version 1", {"app": "current"})
    lab.library("first/libversion.so", LIBRARY % ("1", 2))
    assert (lab.run(relative).status, scene.states()) == (126, {"app": "stale"})
    assert_one_line(lab.asc("export", "--format=oci", relative), 1, "stale", "first/libversion")
    lab.check(ASC, "refresh")
    assert (lab.check(relative), scene.states()) == ("version 2", {"app": "current"})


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


def test_a_program_that_has_moved_keeps_its_seal(scene, lab):
    program = scene.program()
    scene.upgrade()
    lab.check(ASC, "refresh")
    moved = program.rename(lab / "moved")
    for command in ("refresh", "rekey", "refresh"):
        lab.check(ASC, command)
        assert lab.check(moved) == "version 2"
    scene.upgrade(3)
    scene.program()
    scene.upgrade(2)
    lab.check(ASC, "refresh", "--forget")
    assert lab.check(moved) == "version 2"
    assert f"1 seal moved to {lab.store.previous}/seals" in lab.check(ASC, "forget", "--seals")
    assert (lab.run(moved).status, lab.check(program)) == (126, "version 2")
    assert len(os.listdir(lab.store.previous / "seals")) == 1


def test_a_program_that_has_moved_keeps_the_administrators_policy(scene, lab):
    program = scene.program()
    lab.check(ASC, "seal", "--meta", lab.meta(ONE_FILE), program)
    moved = program.rename(lab / "moved")
    scene.program(traced=True, name="newer").replace(program)
    for files in ([], [moved]):
        lab.check(ASC, "refresh", *files)
        assert lab.check(moved, "open", moved) == "0"
    assert lab.check(scene.original, "open", moved) == "1"


def test_status_goes_on_past_a_bad_file(scene, lab):
    program, looped = scene.program(), scene.program(name="looped")
    looped.unlink()
    looped.symlink_to(looped.name)
    assert scene.states() == {"app.asc": "current", "looped.asc": "missing"}
    result = lab.asc("status", looped, scene.original, program)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{looped}\n  its file is gone" in result.out
    assert f"{program}\n" in result.out


def test_one_failure_stops_no_other(scene, lab):
    altered, intact = scene.program(name="altered"), scene.program()
    altered.write_bytes(altered.read_bytes().replace(b"version %ld", b"VERSION %ld"))
    scene.upgrade()
    result = lab.asc("refresh")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{altered} has been altered" in result.err
    assert [lab.run(program).status for program in (altered, intact)] == [126, 0]
    assert scene.states() == {"altered.asc": "refused", "app.asc": "current"}


@pytest.mark.parametrize("part", ["app.asc", "libversion.so"])
def test_root_refreshes_only_roots_files(scene, lab, root, part):
    program = scene.program()
    scene.upgrade()
    os.chown(lab / part, NOBODY, NOBODY)
    assert_one_line(lab.asc("refresh"), 1, "another user could alter", "`asc seal`")
    assert scene.seals() == []
    lab.check(ASC, "seal", program)
    assert lab.check(program) == "version 2"


def test_programs_that_come_and_go(scene, lab):
    moved, replaced, undone = (scene.program(name=name) for name in ("a", "b", "c"))
    scene.upgrade()
    lab.check(ASC, "refresh")
    lab.check(ASC, "undo", undone)
    shutil.copy(scene.original, replaced)
    arrived = moved.rename(lab / "arrived")
    assert scene.states() == {"a.asc": "missing", "b.asc": "replaced"}

    os.mkfifo(lab / "fifo")
    paths = [str(path)[1:] for path in (*lab.directory.iterdir(), lab / "absent")]
    result = lab.asc("refresh", "--discover", "-", input="\n".join(paths))
    assert_one_line(result, 1, f"{replaced}: it is no longer hardened")
    lab.check(ASC, "refresh", "--forget")
    assert scene.states() == {"arrived": "current"}
    assert lab.check(arrived) == "version 2"
    assert_one_line(lab.asc("refresh", replaced), 1, "no hardened program")


def test_damage_in_the_store(scene, lab):
    program = scene.program()
    scene.upgrade()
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


def test_an_image_that_has_no_key(scene, lab, user):
    program, other = scene.program(), scene.program(name="other")
    for command in (["refresh", other], ["seal", other], ["install", scene.original], ["key"]):
        (lab.store.path / "key").unlink()
        assert lab.check(program) == "version 1"
        result = lab.asc(*command)
        assert (result.status, "had no key" in result.err) == (0, True)
        assert not lab.store.retiring_key.exists()
        assert all(scene.has_sites(file, user=user) for file in (program, other))


@pytest.mark.parametrize("lost", [["key"], ["key", "key.pub"]], ids=["encrypted", "both keys"])
def test_a_key_that_a_program_needs_is_not_replaced(scene, lab, lost):
    original, program = lab.compile(PROGRAM, scene.library), lab / "app.asc"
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


def test_protected_variables_need_a_new_install(scene, lab):
    source = "long version(void); volatile long v; int main(void) { v = version(); return !v; }"
    lab.pair(source, scene.library, meta="protect: [v]")
    scene.upgrade()
    assert_one_line(lab.asc("refresh"), 1, "protected variables", "asc-install")


@pytest.mark.slow
def test_a_kill_at_any_change_of_the_store_leaves_every_program_runnable(scene, lab):
    programs = [scene.program(LENIENT, name=name) for name in ("a", "b")]
    scene.upgrade()
    lab.check(ASC, "refresh")
    version, kills = 2, 0
    for calls in ("fchmod", "rename", "unlink"):
        for count in range(1, 100):
            scene.upgrade(version := version + 1)
            killer = [need("strace"), "-o/dev/null", f"-einject={calls}:signal=KILL:when={count}"]
            status = lab.run(*killer, ASC, "refresh").status
            assert [lab.check(program) for program in programs] == [f"version {version}"] * 2
            if status == 0:
                break
            assert status == -signal.SIGKILL
            kills += 1
    assert kills >= 6
    assert all(map(scene.has_sites, programs))
    assert len(scene.seals()) == 2


def test_its_workers_end_with_it(scene, lab):
    programs = [scene.program(LENIENT, name=name) for name in ("a", "b", "c", "d")]
    scene.upgrade()
    with lab.start(ASC, "refresh") as refresh:
        assert [refresh.stdout.readline().count("sealed") for _ in range(2)] == [1, 1]
        refresh.kill()
    lab.check(ASC, "refresh")
    assert all(map(scene.has_sites, programs))


def test_two_at_once(scene, lab):
    programs = [scene.program(LENIENT, name=name) for name in ("a", "b", "c")]
    scene.upgrade()
    with lab.start(ASC, "refresh") as first, lab.start(ASC, "refresh") as second:
        while None in (first.poll(), second.poll()):
            assert [lab.check(program) for program in programs] == ["version 2"] * 3
        assert (first.returncode, second.returncode) == (0, 0)
        assert (first.stdout.read() + second.stdout.read()).count("sealed") == 3
    assert all(map(scene.has_sites, programs))
