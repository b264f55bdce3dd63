"""Refusals, audit mode and `deny`, as the user sees them."""

import json
import os

import pytest

from asc.store.events import FIELDS, LOG_LIMIT
from tests.support.processes import NOBODY
from tests.support.results import KILLED, assert_one_line, policy_of

STRAY = (
    '#include "attacks.h"\nint main(void) { %s; injected_mkdir("loot"); injected_mkdir("loot"); }'
)
UNLINK = """
int main(void) {
    sigblock(~0);
    close(creat("file", 0600));
    printf("%s", unlink("file") ? strerror(errno) : "gone");
}
"""


def test_the_line_the_log_and_why_agree(lab, traced):
    source = """
    #include "attacks.h"
    int main(void) { enter(site_in(make_private_dir), SYS_mkdir, (long)"loot", 0777); }
    """
    _, hardened = lab.use_own_store().pair(source, traced=traced)
    line = lab.run(hardened).err
    (event,) = json.loads(lab.asc("log", "--json").out)
    assert event.keys() == {*FIELDS, "id", "unit", "user", "count", "sampled", "audit"}
    assert (event["call"], event["arguments"][1], event["object"]) == (
        "mkdir",
        "0x1ff",
        str(hardened),
    )
    assert line.startswith(
        f"asc: denied mkdir({', '.join(event['arguments'])}) at {hardened}+{event['site']}"
    )
    assert event["site"] in [site["address"] for site in policy_of(hardened)["sites"]]
    assert event["id"] in lab.asc("log").out

    why = lab.asc("why", event["id"])
    assert why == lab.asc("why")
    assert "make_private_dir" in why.out
    assert "mkdir with argument 1 = 0x1c0" in why.out
    assert_one_line(lab.asc("why", "00000000"), 1, "asc log")


def test_no_line_goes_into_a_file_that_took_standard_errors_place(lab, traced):
    _, hardened = lab.use_own_store().pair(STRAY % 'dup2(creat("data", 0600), 2)', traced=traced)
    assert lab.run(hardened).status in KILLED
    assert (lab / "data").read_text() == ""
    assert len(lab.events()) == 1


def test_a_user_who_cannot_write_the_store_logs_at_home(lab, traced, root):
    _, hardened = lab.pair(STRAY % 'if (getenv("BEHAVE")) return 0', traced=traced)
    home = lab.workspace(NOBODY)
    env = {"HOME": str(home), "XDG_STATE_HOME": ""}
    lab.check(hardened, user=NOBODY, env=env | {"BEHAVE": "1"})
    assert not any(home.iterdir())
    assert lab.run(hardened, user=NOBODY, env=env).status in KILLED
    assert (home / ".local/state/asc/log.jsonl").stat().st_uid == NOBODY
    assert str(hardened) in lab.asc("log", env=env).out


@pytest.mark.slow
def test_a_full_log_is_rotated(lab, traced):
    _, hardened = lab.use_own_store().pair(STRAY % "", traced=traced)
    lab.run(hardened)
    log = lab.store.path / "log.jsonl"
    log.write_bytes(log.read_bytes().ljust(LOG_LIMIT, b"\n"))
    lab.run(hardened)
    assert len(lab.events()) == 1
    assert len(json.loads(lab.asc("log", "--json").out)) == 2


def test_a_hostile_file_name_forges_nothing(lab, traced):
    name = os.fsdecode(b'a"\x1b[2J\\\xff\xc3\xa9')
    hardened = lab.use_own_store().harden(lab.compile(STRAY % "", traced=traced), output=lab / name)
    texts = [lab.run(hardened).err, lab.asc("log").out, lab.asc("why").out]
    assert all(text and "\x1b" not in text for text in texts)
    assert os.fsencode(lab.events()[0]["program"]) == os.fsencode(hardened)


def test_nonsense_in_the_log_is_passed_over(lab):
    lab.use_own_store().write("store/log.jsonl", '{"time": "x"}\n[1]\nnot json\n' + "[" * 9999)
    assert lab.asc("log", "--json").out == "[]\n"
    assert_one_line(lab.asc("why"), 1, "nothing has been refused")


def test_audit_mode_explains_each_site_once_and_stops_nothing(lab):
    source = """
    #include "attacks.h"
    int main(void) {
        void *code = inject("\\x0f\\x05\\xc3");
        for (int i = 0; i < 3; i++)
            enter(code, SYS_mkdir, (long)"loot", 0700);
        return rmdir("loot");
    }
    """
    hardened = lab.use_own_store().harden(lab.compile(source), "deny: [rmdir]", audit=True)
    result = lab.run(hardened)
    assert (result.status, result.err.count("asc: denied"), result.err.count("audit")) == (0, 2, 2)
    assert [(e["rule"], e["action"]) for e in lab.events()] == [
        ("site", "audited"),
        ("deny", "audited"),
    ]


def test_deny_gives_eacces_and_names_its_line(lab):
    original, hardened = lab.use_own_store().pair(UNLINK, meta="deny:\n  - mount\n  - unlink")
    assert lab.check(original) == "gone"
    result = lab.run(hardened)
    assert (result.status, result.out, (lab / "file").exists()) == (0, "Permission denied", True)
    assert result.err.startswith("asc: denied unlink(")
    assert f"{lab / 'meta.yaml'}:4" in lab.asc("why").out
    assert "unlink" not in policy_of(hardened)["syscalls"]


def test_deny_can_kill_and_then_needs_no_tracer(lab):
    original, hardened = lab.pair(UNLINK, meta="deny: [unlink]\non_violation: kill", traced=False)
    assert lab.check(original) == "gone"
    assert lab.run(hardened).status in KILLED
    assert (lab / "file").exists()


@pytest.mark.parametrize("response", ["errno", "kill"])
def test_deny_binds_a_site_that_takes_any_number(lab, response):
    source = 'int main(int c, char **v) { return syscall(atol(v[1]), "loot", 0700) < 0; }'
    original, hardened = lab.pair(source, meta=f"deny: [mkdir, exec]\non_violation: {response}")
    lab.check(hardened, "39")
    assert lab.run(hardened, "83").status in ((1,) if response == "errno" else KILLED)
    assert not (lab / "loot").exists()
    lab.check(original, "83")


@pytest.mark.slow
def test_deny_binds_a_child_at_the_same_addresses_as_its_laxer_parent(lab):
    source = 'int main(int c, char **v) { return c > 1 ? execv(v[1], v + 1) : !!mkdir("loot", 0); }'
    original, lax = lab.pair(source, "-static")
    strict = lab.harden(original, "deny: [mkdir]", output=lab / "strict")
    assert (lab.run(lax, strict).status, (lab / "loot").exists()) == (1, False)
    lab.check(lax, lax)


def test_denying_exec_closes_the_way_out(lab):
    original, hardened = lab.pair(
        'int main(void) { return system("mkdir loot") != 0; }', meta="deny: [exec]"
    )
    assert "way out" not in lab.warnings
    assert (lab.run(hardened).status, (lab / "loot").exists()) == (1, False)
    lab.check(original)
