"""A program or its meta-policy changes after it has been hardened."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.integration.upgrades.scenario import ONE_FILE, PROGRAM
from tests.support.paths import ASC
from tests.support.processes import NOBODY, eventually
from tests.support.results import assert_one_line, policy_of

DENIAL = "deny: [chown]"


@pytest.fixture
def app(scenario, lab):
    (lab / "bin").mkdir()
    return lab.compile(PROGRAM, scenario.library).rename(lab / "bin/app")


@pytest.fixture
def upgrade(scenario, lab, app):
    def replace(word="release"):
        source = PROGRAM.replace("version %ld", f"{word} %ld")
        lab.compile(source, scenario.library, name="new").replace(app)
        return app.read_bytes()

    return replace


@pytest.fixture(params=["in-place", "copy"])
def install(request, lab, app):
    def run(*options):
        is_copy = request.param == "copy"
        lab.check(ASC, "install", *options, *([] if is_copy else ["--in-place"]), app)
        return lab / "app.asc" if is_copy else app

    return run


def drift(scenario, *files):
    (program,) = scenario.asc_json("status", *files)["programs"]
    return program["state"], [item["kind"] for item in program["drift"]]


def opens(lab, program):
    return [lab.check(program, "open", lab / name) for name in ("app.c", "libversion.so.c")]


def test_a_new_version_gets_every_setting(scenario, lab, app, install, upgrade):
    program = install("--meta", lab.meta(ONE_FILE), "--encrypt", "--resident-pages", "5")
    plain = upgrade()
    program.chmod(0o750)
    previous = program.read_bytes()
    expected = ("replaced", ["replaced"]) if program == app else ("outdated", ["original-changed"])
    assert drift(scenario) == drift(scenario, program) == expected
    assert "; run `asc refresh`" in lab.asc("status").out

    line = lab.check(ASC, "refresh")
    assert (lab.check(program), drift(scenario)) == ("release 1", ("current", []))
    assert opens(lab, program) == ["1", "0"]
    assert policy_of(program)["encryption"]["resident_pages"] == 5
    assert program.stat().st_mode & 0o777 == 0o750
    if program == app:
        assert ("`asc undo`" in line, lab.store.previous.exists()) == (True, False)
    else:
        kept = Path(line.split()[-1])
        assert (kept.read_bytes(), lab.check(kept)) == (previous, "version 1")
        assert opens(lab, app) == ["1", "1"]

    lab.check(ASC, "undo", program, env={"ASC_HOME": str(lab / "elsewhere")})
    assert (scenario.asc_json("refresh"), scenario.states(), program.read_bytes()) == (
        [],
        {},
        plain,
    )


def test_the_mode_and_the_library_path_stay(scenario, lab):
    source = 'long version(void); int main(void) { printf("%d.%%ld", version()); }'
    env = {"LD_LIBRARY_PATH": str(lab.directory)}
    original = lab.compile(source % 1, "-L.", "-lversion")
    lab.check(ASC, "install", "--mode", "audit", original, env=env)
    lab.compile(source % 2, "-L.", "-lversion")
    (result,) = scenario.asc_json("refresh", cwd="/")
    assert result["original"] == str(original)
    assert lab.check(lab / "app.asc", env=env) == "2.1"
    assert policy_of(lab / "app.asc")["mode"] == "audit"


@pytest.mark.quick_cases("in-place")
def test_what_a_seal_set_stays_until_it_is_reset(scenario, lab, install, upgrade):
    program = install()
    lab.check(ASC, "seal", "--meta", lab.meta(ONE_FILE), program)
    upgrade()
    lab.check(ASC, "refresh")
    assert (opens(lab, program), drift(scenario)) == (["1", "0"], ("current", []))
    lab.check(ASC, "seal", "--reset", program)
    assert (opens(lab, program), drift(scenario)) == (["1", "1"], ("current", []))


def test_installing_again_keeps_the_policy(scenario, lab, app, upgrade):
    lab.check(ASC, "install", "--in-place", "--encrypt", "--meta", lab.meta(ONE_FILE), app)
    upgrade()
    assert "it keeps its meta-policy" in lab.asc("install", "--in-place", app).err
    assert (opens(lab, app), bool(policy_of(app)["encryption"])) == (["1", "0"], True)
    lab.check(ASC, "undo", app)
    lab.check(ASC, "install", "--in-place", app)
    assert opens(lab, app) == ["1", "1"]


def test_a_package_that_begins_to_ship_hardened_keeps_the_policy(scenario, lab, app, upgrade):
    lab.check(ASC, "install", "--in-place", "--meta", lab.meta(ONE_FILE), app)
    upgrade()
    lab.check(ASC, "install", "--unsealed", "--store", lab.store.path, "--in-place", app)
    lab.check(ASC, "refresh")
    assert opens(lab, app) == ["1", "0"]


def test_only_a_trusted_original_is_hardened(scenario, lab, root, app, install, upgrade):
    program = install()
    upgrade()
    before = program.read_bytes()
    for path, owner, mode in [
        (app, NOBODY, 0o755),
        (app, 0, 0o775),
        (app.parent, NOBODY, 0o755),
        (app.parent, 0, 0o1777),
    ]:
        os.chown(path, owner, 0)
        path.chmod(mode)
        assert_one_line(lab.asc("refresh"), 1, f"another user could alter {path};")
        os.chown(path, 0, 0)
        path.chmod(0o755)
    app.chmod(0o4755)
    assert_one_line(lab.asc("refresh"), 1, "is setuid")
    app.chmod(0o755)
    assert (program.read_bytes(), drift(scenario)[0] != "current") == (before, True)
    lab.check(ASC, "refresh")
    assert (lab.check(program), scenario.has_sites(program)) == ("release 1", True)


def test_a_copy_follows_its_libraries_but_no_untrusted_link(scenario, lab, app, upgrade):
    (lab / "links").mkdir()
    (lab / "links/app").symlink_to(app)
    (lab / "name").symlink_to("links/app")
    lab.check(ASC, "install", "name")
    (lab / "links").chmod(0o777)
    upgrade()
    scenario.upgrade()
    result = lab.asc("refresh")
    assert (result.status, f"could alter {lab / 'links'};" in result.err) == (1, True)
    assert lab.check(lab / "name.asc") == "version 2"


@pytest.mark.slow
def test_a_copy_of_a_program_that_is_hardened_in_place_too(scenario, lab, app, upgrade):
    copy = lab.harden(app, DENIAL)
    lab.check(ASC, "install", "--in-place", app)
    assert set(scenario.states().values()) == {"current"}
    upgrade()
    lab.check(ASC, "refresh", app)
    lab.check(ASC, "refresh")
    assert [lab.check(file) for file in (app, copy)] == ["release 1"] * 2
    assert ["chown" in policy_of(file)["denied"] for file in (app, copy)] == [False, True]


def test_a_copy_that_is_moved_over_its_original(scenario, lab, app, upgrade):
    lab.harden(app, DENIAL).replace(app)
    assert (scenario.asc_json("refresh"), scenario.states()) == ([], {"app": "current"})
    upgrade()
    lab.check(ASC, "refresh")
    assert "chown" in policy_of(app)["denied"]


def test_a_directory_is_merged_into_another(scenario, lab, app, upgrade):
    lab.check(ASC, "install", "--in-place", "--meta", lab.meta(DENIAL), app)
    (lab / "usr").mkdir()
    (lab / "bin").rename(lab / "usr/bin")
    (lab / "bin").symlink_to("usr/bin")
    upgrade()
    assert drift(scenario) == drift(scenario, app) == ("replaced", ["replaced"])
    (result,) = scenario.asc_json("refresh", "--discover", "-", input=f"{app}\n")
    assert (result["file"], drift(scenario)) == (str(lab / "usr/bin/app"), ("current", []))
    assert "chown" in policy_of(app)["denied"]


def test_what_is_no_new_version_is_left_alone(scenario, lab, app):
    other = shutil.copy(app, lab / "other")
    lab.check(ASC, "install", "--in-place", app)
    app.unlink()
    app.symlink_to(other)
    assert_one_line(lab.asc("refresh"), 1, "no longer hardened", "`asc forget")
    app.unlink()
    lab.write("bin/app", "#!/bin/sh\n")
    assert_one_line(lab.asc("refresh"), 1, "was not hardened again", "is a script")
    assert (scenario.has_sites(other), app.read_text()) == (False, "#!/bin/sh\n")
    lab.check(ASC, "forget", app)
    assert (scenario.asc_json("refresh"), scenario.states()) == ([], {})
    assert_one_line(lab.asc("forget", app), 1, "doesn't know")


def test_a_link_to_a_namesake_is_followed_only_if_that_is_hardened(scenario, lab, app):
    (lab / "usr").mkdir()
    plain, namesake = app.read_bytes(), lab / "usr/app"
    lab.check(ASC, "install", "--in-place", app)
    app.rename(lab / "hardened")
    app.symlink_to(namesake)
    namesake.write_bytes(plain)
    assert_one_line(lab.asc("refresh"), 1, f"{app}: it is no longer hardened")
    assert namesake.read_bytes() == plain
    (lab / "hardened").replace(namesake)
    lab.check(ASC, "refresh")
    assert [item["file"] for item in scenario.asc_json("status")["programs"]] == [str(namesake)]


def test_an_undo_that_waits_for_the_store_spares_a_new_version(lab, app, upgrade):
    lab.check(ASC, "install", "--in-place", app)
    with ExitStack() as processes:
        with lab.store.lock():
            undo = processes.enter_context(lab.start(ASC, "undo", app))
            eventually(lambda: f"WRITE {undo.pid} " in Path("/proc/locks").read_text())
            newer = upgrade()
        assert (undo.wait(), app.read_bytes() == newer) == (1, True)


def test_a_program_that_is_removed_and_comes_back(scenario, lab, app, upgrade):
    lab.check(ASC, "install", "--in-place", "--meta", lab.meta(DENIAL), app)
    app.unlink()
    assert "its file is gone" in lab.asc("refresh").err
    assert drift(scenario) == ("missing", ["missing"])
    upgrade()
    lab.check(ASC, "refresh")
    assert "chown" in policy_of(app)["denied"]


def test_a_service_that_was_restarted_before_the_refresh_is_named(lab, app, upgrade):
    lab.harden(app).replace(app)
    lab.check(ASC, "refresh")
    upgrade()
    with lab.start(app, "wait") as service:
        assert service.stdout.readline() == "ready\n"
        assert f"still running (pid {service.pid}); restart" in lab.asc("refresh").err


def test_a_copy_can_keep_its_version(scenario, lab, app, upgrade):
    copy = lab.harden(app)
    upgrade()
    lab.check(ASC, "forget", "--original", copy)
    scenario.upgrade()
    lab.check(ASC, "refresh")
    assert (lab.check(copy), drift(scenario)) == ("version 2", ("current", []))


def test_a_meta_policy_is_edited_and_lost(scenario, lab):
    program, meta = scenario.program(DENIAL), lab / "meta.yaml"
    meta.write_bytes(b"\xef\xbb\xbf# Ours.\r\nDeny:\r\n  - 'CHOWN'\r\nversion: 1\r\n")
    assert drift(scenario) == ("current", [])
    lab.meta("deny: [chown, mkdir]")
    assert drift(scenario) == ("outdated", ["meta-policy-edited"])
    assert f"run `asc seal --meta {meta} {program}`" in lab.asc("status").out
    lab.check(ASC, "seal", "--meta", meta, program)
    assert drift(scenario) == ("current", [])
    meta.unlink()
    assert drift(scenario) == ("outdated", ["meta-policy-missing"])
    meta.write_text(lab.check(ASC, "show", "--meta-text", program))
    assert drift(scenario) == ("current", [])


def test_the_letter_case_of_a_path_is_an_edit(scenario, lab):
    scenario.program(ONE_FILE)
    lab.meta(ONE_FILE.replace("app.c", "APP.c"))
    assert drift(scenario) == ("outdated", ["meta-policy-edited"])


def test_a_meta_policy_from_a_pipe_has_no_file_to_miss(scenario, lab, app):
    lab.check(ASC, "install", "--meta", "/dev/stdin", app, input=f"version: 1\n{DENIAL}\n")
    assert drift(scenario) == ("current", [])
