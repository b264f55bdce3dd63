"""`asc show`, `asc verify` and `asc doctor`."""

import json

import pytest

from policygen.host import landlock_abi
from tests.support.paths import ASC
from tests.support.results import assert_one_line

SOURCE = """
__attribute__((noinline)) long nap(void) { return RAW_CALL(SYS_alarm, 7, 0); }
int main(void) { return nap(); }
"""


def test_show(lab):
    _, hardened = lab.pair(SOURCE, meta="deny: [sync]")
    report = json.loads(lab.asc("show", "--json", hardened).out)
    assert report["syscalls"] == sorted(report["syscalls"])
    assert ("alarm" in report["syscalls"], report["denied"]) == (True, ["sync"])
    (site,) = (site for site in report["sites"] if site["object"] == "app")
    assert (site["call"], site["function"], site["arguments"]) == ("alarm", "nap", {"0": ["0x7"]})
    listing = lab.check("objdump", "-d", f"--start-address={site['address']}", hardened)
    assert "syscall" in listing.split(f"{site['address'][2:]}:")[1].splitlines()[0]

    assert "by the filter alone" in lab.asc("show", hardened).out
    assert "alarm arg0=0x7  in nap" in lab.asc("show", "--sites", hardened).out


@pytest.mark.parametrize("command", ["show", "verify", "undo"])
def test_a_file_that_is_not_hardened(lab, command):
    assert_one_line(lab.asc(command, lab.compile(SOURCE)), 1, "is not hardened")


def test_verify(lab):
    _, hardened = lab.pair(SOURCE)
    assert lab.asc("verify", hardened).status == 0
    hardened.write_bytes(hardened.read_bytes().replace(b"\xbf\x07\0\0\0", b"\xbf\x08\0\0\0", 1))
    assert_one_line(lab.asc("verify", hardened), 1, "altered")


def test_doctor_on_a_sound_host(lab):
    result = lab.asc("doctor")
    assert (result.status, "MISSING" in result.out) == (0, False)
    assert f"Landlock has ABI {landlock_abi()} here, and covers files" in result.out
    drop_in = lab.asc("doctor", "--systemd").out
    assert drop_in.startswith("[Service]\n")
    assert drop_in in result.out
    assert f"ReadWritePaths=-{lab.store.path}\n" in drop_in


@pytest.mark.parametrize("call", ["ptrace", "seccomp"])
def test_doctor_and_a_start_both_name_what_a_sandbox_forbids(lab, call):
    source = f"""
    #include <seccomp.h>
    int main(int count, char **arguments) {{
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS({call}), 0);
        if (SCMP_SYS({call}) == SYS_seccomp)
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SYS_prctl, 1,
                             SCMP_A0(SCMP_CMP_EQ, PR_SET_SECCOMP));
        CHECK(seccomp_load(filter) == 0);
        execv(arguments[1], arguments + 1);
    }}
    """
    sandbox = lab.compile(source, "-lseccomp", name="sandbox")
    result = lab.run(sandbox, ASC, "doctor")
    assert (result.status, f"MISSING  {call}" in result.out) == (1, True)
    assert_one_line(lab.run(sandbox, lab.pair(SOURCE, traced=True)[1]), 126, call, "asc doctor")
