"""The samples reproduce the three attacks of the DTrace paper, and asc stops each of them."""

import os
import re

import pytest

from tests.integration.protect.guarded import assert_caught
from tests.support.paths import CHECKOUT
from tests.support.processes import NOBODY
from tests.support.results import policy_of

SAMPLES = CHECKOUT / "samples/variables"


def sample(lab, name, **options):
    original = lab.compile(SAMPLES / f"{name}.c", "-g", name=name, **options)
    meta = (SAMPLES / f"{name}.yaml").read_text().removeprefix("version: 1\n")
    return original, lab.harden(original, meta)


def instruction_at(lab, program, load):
    address = int(re.search(r"\+(0x\w+)", load)[1], 16)
    limits = (f"--start-address={address}", f"--stop-address={address + 15}")
    return re.search(rf"{address:x}:.*", lab.check("objdump", "-d", *limits, program))[0]


def test_an_access_rule(lab, traced):
    original, hardened = sample(lab.use_own_store(), "access_rule", traced=traced)
    assert lab.same(original, hardened, "10.0.0.1", "GET /") == "403 Forbidden\n"
    assert "secret" in lab.same(original, hardened, "192.168.0.1", "GET /")
    assert "secret" in lab.check(original, "10.0.0.1", "--exploit")

    result = lab.run(hardened, "10.0.0.1", "--exploit")
    assert_caught(result, "denied write(0x1, ", "server.rule.deny was 0x1", "(is_denied) read 0x0")
    (event,) = lab.events()
    assert [event[key] for key in ("rule", "action", "variable", "stored", "loaded")] == [
        *("data", "killed", "server.rule.deny", "0x1", "0x0")
    ]
    assert "<server+0x20>" in instruction_at(lab, original, event["load"])
    assert "server.rule.deny" in lab.asc("log").out
    assert f"stored:    0x1\nloaded:    0x0, at {event['load']}" in lab.asc("why").out


def test_a_saved_uid(lab, user):
    original, hardened = sample(lab, "saved_uid")
    own = user or os.getuid()
    assert lab.same(original, hardened, str(NOBODY), "hi", user=user) == f"hi running as {NOBODY}\n"
    assert lab.check(original, "4321", "--exploit", user=user).endswith(f"running as {own}\n")
    result = lab.run(hardened, "4321", "--exploit", user=user)
    assert_caught(result, f"denied setuid({own:#x})", "saved_uid was 0x10e1", f"read {own:#x}")
    assert not lab.warnings
    assert "asc's recorder" in lab.asc("show", "--why", "remap_file_pages", hardened).out
    assert lab.asc("show", "--html", "report.html", hardened).status == 0
    assert "<code>saved_uid</code>" in (lab / "report.html").read_text()


def test_a_function_pointer(lab):
    original, hardened = sample(lab, "function_pointer")
    assert [v["name"] for v in policy_of(hardened)["protection"]["variables"]] == ["greet"]
    assert lab.same(original, hardened, "world") == "hello, world\n"
    lab.check(original, "--exploit")
    (lab / "loot").rmdir()
    assert_caught(lab.run(hardened, "--exploit"), "greet was 0x", "(serve) read 0x")
    assert not (lab / "loot").exists()


@pytest.mark.parametrize("stripper", ["strip", "eu-strip"])
def test_undo_and_strip_work_on_a_protected_program(lab, stripper):
    original, hardened = sample(lab, "access_rule")
    lab.check("cp", hardened, "undone")
    assert lab.asc("undo", "undone").status == 0
    assert (lab / "undone").read_bytes() == original.read_bytes()
    lab.check(stripper, hardened)
    lab.same(original, hardened, "10.0.0.1", "GET /")
    assert_caught(lab.run(hardened, "10.0.0.1", "--exploit"))


def test_a_stripped_program_by_address(lab):
    original = lab.compile(SAMPLES / "access_rule.c")
    server = int(re.search(r"(\w+) B server", lab.check("nm", original))[1], 16)
    lab.check("strip", original)
    hardened = lab.harden(original, f"protect: [{{address: {server + 32:#x}, size: 8}}]")
    assert "no symbol bounds it" in lab.warnings
    lab.same(original, hardened, "10.0.0.1", "GET /")
    result = lab.run(hardened, "10.0.0.1", "--exploit")
    assert_caught(result, f"the variable at {server + 32:#x} was 0x1")


def test_audit_mode_explains_and_goes_on(lab):
    original = lab.use_own_store().compile(SAMPLES / "access_rule.c", "-g")
    hardened = lab.harden(original, "protect: [server.rule.deny]", audit=True)
    result = lab.run(hardened, "10.0.0.1", "--exploit")
    assert (result.status, result.out) == (0, "200 OK: the secret report\n")
    assert [(e["rule"], e["action"]) for e in lab.events()] == [("data", "audited")]
