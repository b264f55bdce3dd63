"""asc seal and asc rekey."""

import shutil
import signal

import pytest

from tests.integration.upgrades.scenario import LENIENT, ONE_FILE
from tests.support.paths import ASC
from tests.support.requirements import need
from tests.support.results import KILLED, assert_one_line


def test_the_administrators_meta_policy_outlives_upgrades(scenario, lab):
    program, other = scenario.program(), lab.write("other", "")
    copy = shutil.copy(program, lab / "copy")
    assert lab.check(program, "open", other) == "1"
    lab.check(ASC, "seal", "--meta", lab.meta(ONE_FILE), program)
    assert [lab.check(program, "open", path) for path in (lab / "app.c", other)] == ["1", "0"]

    scenario.upgrade()
    lab.check(ASC, "refresh", copy)
    assert [lab.check(file, "open", other) for file in (program, copy)] == ["0", "0"]

    scenario.program(traced=True, name="newer").replace(program)
    assert scenario.states()["app.asc"] == "stale"
    lab.check(ASC, "refresh")
    assert lab.check(program, "open", other) == "0"

    lab.check(ASC, "seal", "--reset", program)
    assert lab.check(program, "open", other) == "1"


def test_modes(scenario, lab):
    program = scenario.program()
    for mode in ("audit", "enforce"):
        lab.check(ASC, "seal", "--mode", mode, program)
        assert scenario.has_sites(program) == (mode == "enforce")
        (status,) = scenario.asc_json("status")["programs"]
        assert (status["state"], status["mode"], status["seal"]) == ("current", mode, "store")
        assert status["back_end"] == ("tracer" if mode == "audit" else "filter")


def test_a_new_install_ends_the_seal(scenario, lab):
    program = scenario.program()
    lab.check(ASC, "seal", "--mode", "audit", program)
    assert scenario.has_sites(lab.harden(scenario.original))


def test_checks_come_with_a_seal_and_stay_while_it_is_stale(scenario, lab):
    program, bad = scenario.program(), lab.write("mail/bad", "poison")
    lab.write("mail.yar", 'rule bad { strings: $a = "poison" condition: $a }')
    check = "checks: [{check: yara, rules: mail.yar, when: open, path: $LAB/mail/*}]"
    assert lab.check(program, "open", bad) == "1"
    lab.check(ASC, "seal", "--meta", lab.meta(f"{check}\n{LENIENT}"), program)
    for version in (1, 2):
        scenario.upgrade(version)
        assert lab.check(program) == f"version {version}"
        result = lab.run(program, "open", lab.write("mail/bad", "poison"))
        assert (result.status in KILLED, result.out) == (True, "")


def test_a_seal_brings_and_ends_landlock_rules(scenario, lab):
    program, meta = scenario.program(), lab.meta(f"{ONE_FILE}\npaths: landlock\n{LENIENT}")
    lab.check(ASC, "seal", "--meta", meta, program)
    # The ancestor's rules hide the store, so its tracer has to hand the seal over.
    rules = (
        'allow: [{call: open, path: ["$LAB/*.yaml", "$LAB/app.*", "$LAB/lib*/**", "$LAB/*.so*"]}]'
    )
    runner = lab.compile("int main(int n, char **a) { execv(a[1], a + 1); }", name="runner")
    ancestor = lab.harden(runner, rules)
    assert lab.check(ancestor, scenario.original, "open", meta) == "1"
    for launcher in ((), (ancestor,)):
        assert [lab.check(*launcher, program, "open", f) for f in ("app.c", meta)] == ["1", "0"]
    scenario.upgrade(2)
    stale = lab.run(program, "open", meta)
    # Only Landlock refuses without a word.
    assert (stale.out, meta.name in stale.err) == ("0", False)
    lab.check(ASC, "seal", "--meta", lab.meta(LENIENT), program)
    assert lab.check(program, "open", meta) == "1"


def test_what_it_refuses_changes_nothing(scenario, lab):
    program = scenario.program()
    assert_one_line(lab.asc("seal", scenario.original), 1, "not hardened")
    elsewhere = {"ASC_HOME": str(lab / "elsewhere")}
    assert_one_line(lab.asc("seal", program, env=elsewhere), 1, "belongs to the store")
    holes = lab.asc("seal", "--meta", lab.meta("require: {open: [path]}"), program)
    assert_one_line(holes, 3, "app.asc.template.yaml")
    assert scenario.seals() == []
    assert scenario.states() == {"app.asc": "current"}


def test_a_new_key(scenario, lab, unprivileged):
    refreshed = scenario.program(name="refreshed")
    scenario.upgrade()
    lab.check(ASC, "refresh")
    _, protected = lab.pair("volatile int v; int main(void) { return v; }", meta="protect: [v]")
    unknown = scenario.program(name="unknown").rename(lab / "moved")
    lab.check(ASC, "forget", "unknown.asc")
    old = (lab.store.path / "key").read_bytes()

    assert "seals 2 programs" in lab.check(ASC, "rekey")
    assert (lab.store.path / "key").read_bytes() != old
    for user in (None, unprivileged):
        assert scenario.has_sites(refreshed, user=user)
        assert lab.run(protected, user=user).status == 0
        assert_one_line(lab.run(unknown, user=user), 126, "another key", "`asc seal`")
    assert_one_line(lab.asc("refresh", unknown), 1, "`asc seal`")
    assert "another key" in lab.asc("seal", unknown).err
    assert scenario.has_sites(unknown)


@pytest.mark.slow
def test_a_rotation_can_be_killed_at_any_step(scenario, lab, unprivileged):
    programs = [scenario.program(name=name) for name in ("a", "b")]
    for count in range(1, 100):
        old = (lab.store.path / "key").read_bytes()
        killer = [need("strace"), "-o/dev/null", f"-einject=rename:signal=KILL:when={count}"]
        status = lab.run(*killer, ASC, "rekey").status
        for user in (None, unprivileged):
            assert [lab.check(program, user=user) for program in programs] == ["version 1"] * 2
        if status == 0:
            break
        assert status == -signal.SIGKILL
        lab.check(ASC, "rekey")
        assert (lab.store.path / "key").read_bytes() != old
        assert not lab.store.retiring_key.exists()
    assert count > 5


def test_a_start_that_a_seal_overtakes_is_not_left_without_rules(lab):
    """The runtime reads its table before the constructors, and the verifier after them."""
    library = lab.library(
        "libwait.so",
        '__attribute__((constructor)) void wait_(void) { dprintf(1, "waiting\\n"); getchar(); }',
    )
    source = """
    int main(int count, char **a) {
        return count > 2 ? execv(a[2], a + 2) : printf("%d", open(a[1], O_RDONLY) >= 0) < 0;
    }"""
    rules = f"children: []\ndeny: [chmod, chown, utimes, xattr]\n{ONE_FILE}"
    original, program = lab.pair(source, "-Wl,--no-as-needed", library, meta=rules)
    secret = lab.write("secret", "")
    assert lab.check(original, secret) == "waiting\n1"

    def overtaken_by(meta):
        with lab.start(program, secret) as process:
            assert process.stdout.readline() == "waiting\n"
            lab.check(ASC, "seal", "--meta", lab.meta(meta), program)
            out, err = process.communicate("")
        return process.returncode, out, "start it again" in err

    assert overtaken_by(f"{rules}\n{LENIENT}") == (0, "0", False)
    assert overtaken_by(f"{rules}\npaths: landlock") == (126, "", True)
    assert lab.check(program, secret) == "waiting\n0"
