"""`on_stale: numbers-only`."""

import signal

from tests.integration.upgrades.scenario import LENIENT, ONE_FILE
from tests.support.results import KILLED, assert_one_line


def test_a_stale_program_keeps_its_numbers_and_loses_its_sites(scenario, lab, traced):
    program = scenario.program(LENIENT, traced)
    assert not scenario.has_sites(scenario.original)
    assert scenario.has_sites(program)
    scenario.upgrade()
    assert lab.same(scenario.original, program) == "version 2"
    assert not scenario.has_sites(program)
    assert lab.check(program, "foreign-call", "loot") == "Function not implemented"
    assert not (lab / "loot").exists()
    assert lab.check(scenario.original, "foreign-call", "loot") == "made"


def test_each_start_is_logged(scenario, lab, traced):
    program = scenario.program(LENIENT, traced)
    lab.check(program)
    scenario.upgrade()
    lab.check(program)
    lab.check(program)
    events = [(e["rule"], e["action"], e["program"], e["object"]) for e in lab.events()]
    assert events == [("stale", "numbers-only", str(program), str(scenario.library))] * 2
    explanation = lab.asc("why").out
    assert "`asc refresh`" in explanation
    assert "ENOSYS" in explanation


def test_denied_calls_stay_denied(scenario, lab):
    program = scenario.program(f"{LENIENT}\ndeny: [getppid]\non_violation: kill")
    scenario.upgrade()
    assert lab.check(scenario.original) == "version 2"
    assert (result := lab.run(program)).status in KILLED
    assert "denied getppid" in result.err


def test_path_rules_stay(scenario, lab):
    program = scenario.program(f"{LENIENT}\n{ONE_FILE}")
    scenario.upgrade()
    other = lab.write("other", "")
    assert [lab.check(program, "open", path) for path in (lab / "app.c", other)] == ["1", "0"]
    assert lab.check(scenario.original, "open", other) == "1"


def test_children_keep_their_own_policies(scenario, lab):
    parent = scenario.program(LENIENT, traced=True)
    scenario.upgrade()
    child = scenario.program(name="child")
    assert lab.check(parent, "exec", scenario.original, "foreign-call", "allowed") == "made"
    assert lab.check(parent, "exec", child) == "version 2"
    # With equal addresses, the parent's filter would let the child's stray call through.
    for layout in ([], ["setarch", "-R"]):
        assert lab.run(*layout, parent, "exec", child, "own-call-elsewhere").status in KILLED


def test_a_stale_child_of_a_current_parent(scenario, lab):
    child = scenario.program(LENIENT, name="child")
    scenario.upgrade()
    parent = scenario.program(traced=True)
    assert lab.check(parent, "exec", child) == "version 2"
    assert lab.check(parent, "exec", child, "foreign-call", "loot") == "Function not implemented"
    assert [event["program"] for event in lab.events()] == [str(child)] * 2


def test_it_excuses_no_preload_and_no_altered_file(scenario, lab):
    program = scenario.program(LENIENT)
    preload = {"LD_PRELOAD": str(lab.library("preload.so", "int unused;"))}
    assert_one_line(lab.run(program, env=preload), 126, "not part of the policy")
    scenario.upgrade()
    program.write_bytes(program.read_bytes().replace(b"version %ld", b"VERSION %ld"))
    assert_one_line(lab.run(program), 126, "altered")


def test_sigsys_from_outside_still_kills(scenario, lab):
    program = scenario.program(LENIENT)
    scenario.upgrade()
    with lab.start(program, "wait") as running:
        assert running.stdout.readline() == "ready\n"
        running.send_signal(signal.SIGSYS)
        try:
            assert running.wait(30) == -signal.SIGSYS
        finally:
            running.kill()


def test_protected_variables_rule_it_out(lab):
    program = lab.compile("volatile int flag; int main(int count) { flag = count; return !flag; }")
    result = lab.asc("install", "--meta", lab.meta(f"{LENIENT}\nprotect: [flag]"), program)
    assert_one_line(result, 1, "protected variables", "on_stale")
