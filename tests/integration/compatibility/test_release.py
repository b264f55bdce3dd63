"""This version opens everything that the last release wrote, and loses nothing."""

import json
import shutil
from pathlib import Path

import pytest

from policygen.metapolicy.language import read_meta_policy
from tests.integration.loading import hosts
from tests.integration.upgrades.fake_libc import RAN, UNAVAILABLE, install_libc, link_program
from tests.integration.upgrades.scenario import LENIENT, ONE_FILE, PROGRAM, UpgradeScenario
from tests.integration.upgrades.test_stale_code import HOST, LOADER, assert_killed
from tests.support.outer_filters import under_systemd
from tests.support.paths import ASC, CHECKOUT
from tests.support.requirements import need
from tests.support.results import KILLED, assert_one_line, policy_of

pytestmark = pytest.mark.slow

SAMPLES = CHECKOUT / "samples"


@pytest.mark.parametrize(
    ("meta", "options", "traced"),
    [
        (None, (), False),
        (None, (), True),
        (ONE_FILE, (), False),
        (f"paths: landlock\n{ONE_FILE}", (), False),
        (None, ("--encrypt",), False),
        (None, ("--encrypt", "--resident-pages", "4"), False),
    ],
    ids=["filter", "tracer", "exact", "landlock", "encrypted", "paged"],
)
def test_a_hardened_file_starts_confined_and_can_be_undone(lab, release, meta, options, traced):
    scenario = UpgradeScenario(lab)
    original = lab.compile(PROGRAM, scenario.library, traced=traced)
    hardened = release.harden(original, meta, *options)
    shown = json.loads(release("show", "--json", hardened))
    release.upgrade_asc()

    assert lab.same(original, hardened) == "version 1"
    assert (scenario.has_sites(original), scenario.has_sites(hardened)) == (False, True)
    assert lab.same(original, hardened, "open", "app.c") == "1"
    assert lab.check(hardened, "open", "app") == ("0" if meta else "1")
    assert scenario.states() == {"app.asc": "current"}
    assert scenario.asc_json("show", hardened)["syscalls"] == shown["syscalls"]
    lab.check(ASC, "undo", hardened)
    assert hardened.read_bytes() == original.read_bytes()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("variables/saved_uid", ["0", "name"]),
        ("epochs/tainted_jump", ["stack"]),
        ("scans/mail_drop", ["."]),
    ],
)
def test_a_file_with_deeper_checks_starts(lab, root, release, name, arguments):
    original = lab.compile(SAMPLES / f"{name}.c", name=Path(name).name)
    hardened = release.harden(original, None, "--meta", SAMPLES / f"{name}.yaml")
    release.upgrade_asc()
    expected, actual = (
        lab.run(program, *arguments, input="Hi\n.\n", cwd=lab.workspace())
        for program in (original, hardened)
    )
    assert (expected.status, actual, lab.events()) == (0, expected, [])


def test_a_later_seal_keeps_the_tracer_that_an_old_runtime_needs(lab, release):
    original = lab.compile('int main(void) { printf("%d", unlink("app.c") ? errno : 0); }')
    hardened = release.harden(original, "deny: [unlink]")
    release.upgrade_asc()
    lab.check(ASC, "seal", hardened)
    report = policy_of(hardened)
    assert (report["seal"], report["detours"]) == ("store", [])
    assert "an older asc wrote its file, so install it again" in report["tracer"][-1]
    assert (lab.check(hardened), lab.check(original)) == ("13", "0")
    assert policy_of(lab.harden(original, "deny: [unlink]"))["tracer"] == []


def test_a_tracer_holds_the_children_of_an_old_runtime(lab, release):
    original = lab.compile("int main(int n, char **a) { return execv(a[1], a + 1), errno; }")
    hardened = release.harden(original)
    release.upgrade_asc()
    assert lab.run(hardened, "/bin/false").status == 1
    lab.check(ASC, "seal", "--meta", lab.meta("children: [/bin/true]"), hardened)
    assert "an older asc wrote its file" in policy_of(hardened)["tracer"][-1]
    assert [lab.run(hardened, name).status for name in ("/bin/true", "/bin/false")] == [0, 13]


def test_a_stored_landlock_policy_gains_no_tracer_until_it_is_installed_again(lab, release):
    """Its unit may forbid ptrace, so a refresh must not start to check the metadata calls."""
    scenario, meta = UpgradeScenario(lab), f"paths: landlock\n{ONE_FILE}"
    source = 'int main(int n, char **a) { printf("%d %d", !chmod(a[1], 0644), open(a[1], 0) > 0); }'
    link = ("-Wl,--no-as-needed", scenario.library)
    hardened = release.harden(original := lab.compile(source, *link), meta)
    release.upgrade_asc()
    secret = lab.write("secret", "")
    assert lab.check(original, secret) == "1 1"
    # The first change brings a later seal, and the second a new file.
    for change in (scenario.upgrade, lambda: lab.compile(f"int newer; {source}", *link)):
        change()
        lab.check(ASC, "refresh")
        policy = policy_of(hardened)
        assert (lab.check(hardened, secret), policy["tracer"]) == ("1 0", [])
        assert any("Landlock lets chmod through" in warning for warning in policy["warnings"])
    assert policy["seal"] != "store"
    assert lab.check(lab.harden(original, meta), secret) == "0 0"


def test_a_refresh_keeps_a_plug_in_host_as_open_as_it_was(lab, release):
    scenario = UpgradeScenario(lab)
    original = lab.compile(hosts.HOST, "-Wl,--no-as-needed", scenario.library)
    hardened = release.harden(original)
    sources = (hosts.IMPORTS, hosts.OWN_SITE)
    plugins = [lab.library(f"lib{index}.so", source) for index, source in enumerate(sources)]
    arguments = hosts.commands(*plugins, called=["getsid"])
    release.upgrade_asc()
    assert lab.same(original, hardened, *arguments) == "ran\n" * 3

    scenario.upgrade()
    assert "this seal has `libraries: any`" in lab.asc("refresh").err
    assert (scenario.states(), policy_of(hardened)["seal"]) == ({"app.asc": "current"}, "store")
    assert lab.same(original, hardened, *arguments) == "ran\n" * 3
    assert policy_of(lab.harden(original))["other_libraries"] == "checked"


def test_a_refresh_keeps_a_list_of_libraries(lab, release):
    scenario = UpgradeScenario(lab)
    original = lab.compile(hosts.HOST, "-Wl,--no-as-needed", scenario.library)
    listed, other = (lab.library(f"{n}.so", hosts.OWN_SITE + f" int {n};") for n in ("a", "b"))
    hardened = release.harden(original, f"libraries: [{listed}]")
    release.upgrade_asc()
    scenario.upgrade()
    lab.check(ASC, "refresh")
    assert lab.same(original, hardened, "load", listed) == "ran\n"
    assert lab.check(original, "load", other) == "ran\n"
    assert lab.run(hardened, "load", other).status in KILLED


def test_a_store_keeps_its_keys_seals_and_overrides(lab, release):
    scenario = UpgradeScenario(lab)
    encrypted = release.harden(
        lab.compile(PROGRAM, scenario.library, name="secret"), None, "--encrypt"
    )
    packaged = lab.compile(PROGRAM, scenario.library)
    packaged = release.harden(packaged, None, "--unsealed", "--store", lab.store.path)
    release("seal", "--meta", lab.meta(ONE_FILE), packaged)
    release("rekey")
    release.upgrade_asc()

    for version in (1, 2):
        assert scenario.states() == {"secret.asc": "current", "app.asc": "current"}
        assert lab.check(encrypted) == lab.check(packaged) == f"version {version}"
        assert [lab.check(packaged, "open", name) for name in ("app.c", "app")] == ["1", "0"]
        scenario.upgrade(version + 1)
        lab.check(ASC, "refresh")


def test_its_programs_follow_their_new_versions(lab, release):
    scenario = UpgradeScenario(lab)
    original = lab.compile(PROGRAM, scenario.library)
    copy = release.harden(original, ONE_FILE, "--encrypt")
    in_place = shutil.copy(original, lab / "in-place")
    release("install", "--in-place", "--meta", f"{original}.yaml", in_place)
    lab.compile(PROGRAM.replace("version %ld", "release %ld"), scenario.library)
    assert scenario.states() == {"app.asc": "outdated", "in-place": "current"}
    release.upgrade_asc()
    shutil.copy(original, in_place)
    lab.check(ASC, "refresh")
    for program in (copy, in_place):
        assert lab.check(program) == "release 1"
        assert [lab.check(program, "open", name) for name in ("app.c", "app")] == ["1", "0"]
    assert policy_of(copy)["encryption"]


def test_a_replaced_program_is_hardened_again_if_a_seal_tells_how(lab, release):
    scenario = UpgradeScenario(lab)
    original = lab.compile(PROGRAM, scenario.library)
    sealed, unknown = (shutil.copy(original, lab / name) for name in ("sealed", "unknown"))
    release("install", "--in-place", "--meta", lab.meta(ONE_FILE), sealed, unknown)
    release("seal", sealed)
    for program in (sealed, unknown):
        shutil.copy(original, program)
    result = lab.asc("refresh")
    assert (result.status, "the options that it had" in result.err) == (1, True)
    assert scenario.states() == {"sealed": "current", "unknown": "replaced"}
    assert [lab.check(program, "open", "app") for program in (sealed, unknown)] == ["0", "1"]


def test_a_missing_key_of_its_store_is_not_replaced(lab, release):
    release.harden(lab.compile(PROGRAM, UpgradeScenario(lab).library), None, "--encrypt")
    lab.store.key.unlink()
    assert_one_line(lab.asc("refresh"), 1, "key is missing")


def test_a_stale_file_starts_as_its_meta_policy_says(lab, release):
    scenario = UpgradeScenario(lab)
    lenient = release.harden(lab.compile(PROGRAM, scenario.library, name="lenient"), LENIENT)
    strict = release.harden(lab.compile(PROGRAM, scenario.library, name="strict"))
    release.upgrade_asc()
    scenario.upgrade()
    assert (lab.check(lenient), lab.run(strict).status) == ("version 2", 126)


def test_stale_and_unsealed_files_gain_the_equivalent_calls(lab, release):
    libc = install_libc(lab, "newfstatat")
    options = {"stale": (), "unsealed": ("--unsealed", "--store", lab.store.path)}
    programs = [release.harden(link_program(lab, libc, n), LENIENT, *o) for n, o in options.items()]
    install_libc(lab, "fstat")
    assert [lab.run(program).status for program in programs] == [UNAVAILABLE] * 2
    install_libc(lab, "newfstatat")
    release.upgrade_asc()
    install_libc(lab, "fstat")
    assert [lab.run(program).status for program in programs] == [RAN] * 2


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_an_unsealed_file_loads_a_library_that_makes_calls(lab, release, flags):
    original = lab.compile(LOADER % UpgradeScenario(lab).library, *flags)
    program = release.harden(original, None, "--unsealed", "--store", lab.store.path)
    release("refresh")
    assert lab.check(program) == "1"
    release.upgrade_asc()
    assert lab.check(program) == "1"


def test_an_unsealed_file_is_confined_with_or_without_ptrace(lab, release):
    original = lab.compile(HOST, UpgradeScenario(lab).library)
    program = release.harden(original, None, "--unsealed", "--store", lab.store.path)
    release("refresh")
    release.upgrade_asc()
    for launcher in ([], under_systemd(lab), [need("strace"), "-o", "/dev/null"]):
        assert lab.check(*launcher, original, "anonymous") == "called"
        assert_killed(lab.run(*launcher, program, "anonymous"), "no system call from this address")


def test_a_log_is_read_and_explained(lab, release):
    hardened = release.harden(lab.compile(PROGRAM, UpgradeScenario(lab).library))
    assert lab.run(hardened, "own-call-elsewhere").status in KILLED
    (logged,) = json.loads(release("log", "--json"))
    release.upgrade_asc()
    (event,) = json.loads(lab.check(ASC, "log", "--json"))
    assert logged.items() <= event.items()
    assert "getppid" in lab.check(ASC, "why")


def test_a_trace_is_replayed(lab, release):
    script = "date +%N; cat input | sort; ls /proc/self/fd"
    lab.write("input", "what it read\n")
    recorded = release("record", "-o", "trace", "--", "sh", "-c", script)
    (lab / "input").unlink()
    assert "what it read" in recorded
    assert lab.check(ASC, "replay", "trace", "--", "sh", "-c", script) == recorded


@pytest.mark.usefixtures("release")
def test_its_meta_policies_are_read():
    files = sorted(CHECKOUT.glob("build/release/meta-policies/*.yaml"))
    assert len(files) >= 5
    for file in files:
        assert read_meta_policy(file).document.content == file.read_text()


def test_a_released_program_stops_once_for_an_open(lab, release):
    original = lab.compile(CHECKOUT / "tests/programs/opener.c")
    hardened = release.harden(original, "allow: [{call: open, path: $LAB/file}]")
    assert lab.check(hardened, "stops", lab.write("file", "")) == "3 2"
    release.upgrade_asc()
    assert lab.check(hardened, "stops", lab / "file") == "3 1"


def test_a_stored_landlock_policy_keeps_the_tracer_that_admits_its_children(lab, release):
    source = "int main(int n, char **a) { return execv(a[1], a + 1); }"
    child = release.harden(lab.compile('int main(void) { puts("ran"); }', name="child"))
    meta = f"paths: landlock\nallow: [{{call: open, path: {child}}}]"
    parent = release.harden(lab.compile(source), meta)
    release.upgrade_asc()
    assert lab.check(parent, child) == "ran\n"
    lab.compile(f"int newer; {source}")
    lab.check(ASC, "refresh")
    assert (policy_of(parent)["seal"], lab.check(parent, child)) == ("file", "ran\n")
    assert "no list of `children`" in policy_of(parent)["tracer"][-1]


def test_a_running_tracer_of_the_release_admits_no_policy_that_it_would_weaken(lab, release):
    source = "int main(int n, char **a) { return execv(a[1], a + 1), errno; }"
    waiter = 'int main(int n, char **a) { dprintf(1, "up\\n"); getchar(); execv(a[1], a + 1); }'
    ancestor = release.harden(lab.compile(waiter, name="ancestor"))
    with lab.start(ancestor, lab / "app.asc", "/bin/echo", "ran") as process:
        assert process.stdout.readline() == "up\n"
        release.upgrade_asc()
        hardened = lab.harden(lab.compile(source), "children: [/bin/true]")
        out, err = process.communicate("")
    assert (process.returncode, out) == (126, "")
    assert "tracer from an older asc" in err
    lab.check(ancestor, hardened, "/bin/true")
