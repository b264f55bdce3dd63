"""`on_stale: numbers-only`."""

import signal

from tests.integration.upgrades.scene import LENIENT, ONE_FILE
from tests.support.results import KILLED, assert_one_line


def test_a_stale_program_keeps_its_numbers_and_loses_its_sites(scene, lab, traced):
    program = scene.program(LENIENT, traced)
    assert not scene.has_sites(scene.original)
    assert scene.has_sites(program)
    scene.upgrade()
    assert lab.same(scene.original, program) == "version 2"
    assert not scene.has_sites(program)
    assert lab.check(program, "foreign-call", "loot") == "Function not implemented"
    assert not (lab / "loot").exists()
    assert lab.check(scene.original, "foreign-call", "loot") == "made"


def test_each_start_is_logged(scene, lab, traced):
    program = scene.program(LENIENT, traced)
    lab.check(program)
    scene.upgrade()
    lab.check(program)
    lab.check(program)
    events = [(e["rule"], e["action"], e["program"], e["object"]) for e in lab.events()]
    assert events == [("stale", "numbers-only", str(program), str(scene.library))] * 2
    explanation = lab.asc("why").out
    assert "`asc refresh`" in explanation
    assert "ENOSYS" in explanation


def test_denied_calls_stay_denied(scene, lab):
    program = scene.program(f"{LENIENT}\ndeny: [getppid]\non_violation: kill")
    scene.upgrade()
    assert lab.check(scene.original) == "version 2"
    assert (result := lab.run(program)).status in KILLED
    assert "denied getppid" in result.err


def test_path_rules_stay(scene, lab):
    program = scene.program(f"{LENIENT}\n{ONE_FILE}")
    scene.upgrade()
    other = lab.write("other", "")
    assert [lab.check(program, "open", path) for path in (lab / "app.c", other)] == ["1", "0"]
    assert lab.check(scene.original, "open", other) == "1"


def test_children_keep_their_own_policies(scene, lab):
    parent = scene.program(LENIENT, traced=True)
    scene.upgrade()
    child = scene.program(name="child")
    assert lab.check(parent, "exec", scene.original, "foreign-call", "allowed") == "made"
    assert lab.check(parent, "exec", child) == "version 2"
    # With equal addresses, the parent's filter would let the child's stray call through.
    for layout in ([], ["setarch", "-R"]):
        assert lab.run(*layout, parent, "exec", child, "own-call-elsewhere").status in KILLED


def test_a_stale_child_of_a_current_parent(scene, lab):
    child = scene.program(LENIENT, name="child")
    scene.upgrade()
    parent = scene.program(traced=True)
    assert lab.check(parent, "exec", child) == "version 2"
    assert lab.check(parent, "exec", child, "foreign-call", "loot") == "Function not implemented"
    assert [event["program"] for event in lab.events()] == [str(child)] * 2


def test_it_excuses_no_preload_and_no_altered_file(scene, lab):
    program = scene.program(LENIENT)
    preload = {"LD_PRELOAD": str(lab.library("preload.so", "int unused;"))}
    assert_one_line(lab.run(program, env=preload), 126, "not part of the policy")
    scene.upgrade()
    program.write_bytes(program.read_bytes().replace(b"version %ld", b"VERSION %ld"))
    assert_one_line(lab.run(program), 126, "altered")


def test_sigsys_from_outside_still_kills(scene, lab):
    program = scene.program(LENIENT)
    scene.upgrade()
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
