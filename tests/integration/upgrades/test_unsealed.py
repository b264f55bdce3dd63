"""asc-install --unsealed."""

import json
import os
import shutil

import pytest

from tests.integration.upgrades.scenario import LIBRARY, ONE_FILE, PROGRAM
from tests.support.paths import ASC
from tests.support.results import assert_one_line


@pytest.fixture
def unsealed(scenario, lab):
    scenario.original = lab.compile(PROGRAM, scenario.library)

    def install(meta=None):
        options = ["--meta", lab.meta(meta)] if meta else []
        lab.check(
            ASC, "install", "--unsealed", "--store", lab.store.path, *options, scenario.original
        )
        return lab / "app.asc"

    return install


def test_it_runs_by_numbers_until_it_is_sealed(scenario, lab, unsealed, user):
    program = unsealed()
    assert lab.same(scenario.original, program, user=user) == "version 1"
    assert not scenario.has_sites(program)
    assert lab.check(program, "foreign-call", "loot") == "Function not implemented"
    assert {(e["rule"], e["action"]) for e in lab.events()} == {("unsealed", "numbers-only")}
    assert scenario.asc_json("status", program)["programs"][0]["state"] == "unsealed"
    assert_one_line(lab.asc("verify", program), 1, "not been sealed")
    assert_one_line(lab.asc("export", "--format", "oci", program), 1, "`asc seal`")
    for options in ([], ["--sites"], ["--why", "getppid"]):
        assert "getppid" in lab.check(ASC, "show", *options, program)

    lab.check(ASC, "refresh", program)
    assert scenario.has_sites(program, user=user)
    scenario.upgrade()
    assert lab.check(program, user=user) == "version 2"


def test_its_rules_come_with_the_seal(scenario, lab, unsealed):
    program, other = unsealed(f"{ONE_FILE}\non_stale: refuse"), lab.write("other", "")
    assert_one_line(lab.run(program), 126, "not been sealed", "`asc seal`")
    lab.check(ASC, "seal", program)
    assert [lab.check(program, "open", path) for path in (lab / "app.c", other)] == ["1", "0"]


def test_damage_is_refused_and_never_sealed(lab, unsealed):
    program = unsealed("deny: [ptrace]")
    intact = program.read_bytes()
    for old in (b"deny: [ptrace]", b"version %ld"):
        program.write_bytes(intact.replace(old, old.upper()))
        assert_one_line(lab.run(program), 126, "altered")
        assert_one_line(lab.asc("seal", program), 1, "altered")


def build_tree(lab, name):
    """The library lies in a package of its own, behind an absolute symlink."""
    for directory in ("app/usr/bin", "app/usr/share", "lib/usr/lib/app"):
        (lab / name / directory).mkdir(parents=True)
    library = lab.library("libv.so.1.0", LIBRARY % ("getsid(0)", 1), "-Wl,-soname,libv.so.1")
    program = lab.compile(PROGRAM, library, "-s", "-Wl,-rpath,$ORIGIN/../lib/app")
    library.rename(lab / name / "lib/usr/lib/app" / library.name)
    (lab / name / "lib/usr/lib/app/libv.so.1").symlink_to("/usr/lib/app/libv.so.1.0")
    lab.write(f"{name}/app/usr/share/app.yaml", "version: 1\ndeny: [ptrace]\n" + ONE_RULE)
    return program.rename(lab / name / "app/usr/bin/app")


ONE_RULE = "allow: [{call: open, path: /srv/**}]\n"


@pytest.mark.slow
def test_two_builds_give_the_same_bytes(lab):
    results = []
    for name, home in (("here", ""), ("somewhere/else", str(lab.store.path))):
        program = build_tree(lab, name)
        env = {"ASC_HOME": home, "PYTHONHASHSEED": str(len(name)), "LD_LIBRARY_PATH": name}
        options = ["--root", "app", "--root", "lib", "--meta", "app/usr/share/app.yaml", "--json"]
        report = lab.check(ASC, "install", "--unsealed", *options, cwd=lab / name, env=env)
        assert "getsid" in json.loads(report)[0]["syscalls"]
        results.append(program.read_bytes())
    assert results[0] == results[1]
    assert b"/var/lib/asc\0" in results[0]
    assert os.fsencode(lab.directory) not in results[0]


def test_a_whole_tree(lab):
    (lab / "tree").mkdir()
    for name in ("plain", "setuid", "excluded"):
        lab.compile("int main(void) {}", name=name).rename(lab / "tree" / name)
    (lab / "tree/setuid").chmod(0o4755)
    (lab / "tree/twin").hardlink_to(lab / "tree/plain")
    (lab / "tree/symlink").symlink_to("/usr/bin/true")
    lab.library("library.so", "int unused;").rename(lab / "tree/library.so")
    lab.write("tree/script", "#!/bin/sh\n").chmod(0o755)

    command = ["install", "--unsealed", "--root", "tree", "--exclude", "/excl", "--json"]
    result = lab.asc(*command)
    assert [(r["output"], r["links"]) for r in json.loads(result.out)] == [
        ("tree/plain", ["tree/twin"])
    ]
    assert "tree/setuid is setuid" in result.err
    assert (lab / "tree/twin").samefile(lab / "tree/plain")
    assert json.loads(lab.asc(*command).out) == []


def test_a_symlink_in_a_tree_never_leads_to_the_hosts_file(lab):
    host = lab.compile("int main(void) {}")
    original, staged = host.read_bytes(), lab / "tree" / host.relative_to("/")
    staged.parent.mkdir(parents=True)
    shutil.copy(host, staged)
    (lab / "tree/link").symlink_to(host)
    (lab / "tree/directory").symlink_to(lab.directory)
    (lab / "tree/above").symlink_to("../app")

    command = ["install", "--unsealed", "--root", "tree", "--in-place"]
    for name in ("directory/app", "above"):
        assert_one_line(lab.asc(*command, f"tree/{name}"), 1, "leads out of")
    lab.check(ASC, *command, "tree/link")
    assert host.read_bytes() == original != staged.read_bytes()


@pytest.mark.parametrize(
    "options",
    ["--root . app", "--unsealed", "--unsealed --store here app", "--unsealed --ghidra app"],
)
def test_wrong_usage(lab, options):
    result = lab.asc("install", *options.split())
    assert (result.status, result.out) == (2, "")
