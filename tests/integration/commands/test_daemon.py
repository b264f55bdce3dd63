"""ascd and `asc status`, as far as they go without an LSM. tests/system/kernel has the rest."""

import json
import socket
import subprocess
import threading

import pytest

from tests.support.paths import ASC, CHECKOUT
from tests.support.requirements import need

ASCD = ASC.with_name("ascd")
READER = 'int main(int count, char **a) { printf("%d", open(a[1], O_RDONLY) >= 0); }'


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        (["--nonsense"], 2, "`--nonsense` is no option"),
        (["--status", "stray"], 2, "`stray` is no option"),
        (["--status", "--store"], 2, "`--store` needs a value"),
        (["--status", "--capacity", "-1"], 2, "give a number from 1 to"),
        (["--status", "--patience", "2s"], 2, "`2s` is no value for --patience"),
        (["--status", "--protect", "missing"], 2, "name a directory that exists"),
        (["--status", "--protect", "/bin/sh"], 2, "name a directory whose programs"),
        (["--status", "--store", "missing"], 1, "can't open the store missing"),
        (["--status", "--store", "."], 1, "no ascd listens at"),
        (["--status", "--store", "x" * 100], 1, "too long for a socket"),
    ],
)
def test_mistakes(lab, arguments, status, phrase):
    (lab / ("x" * 100)).mkdir()
    result = lab.run(ASCD, *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert result.err.startswith("ascd: ")
    assert phrase in result.err


def test_status_without_a_daemon(lab):
    program = lab.use_own_store().compile(READER)
    plain = lab.harden(program, output=lab / "plain")
    ruled = lab.harden(program, "allow: [{call: open, path: none}]")
    report = json.loads(lab.check(ASC, "status", "--json", plain, ruled))
    assert (report["back_end"], report["daemon"]) == ("tracer", None)
    assert [program["back_end"] for program in report["programs"]] == ["filter", "tracer"]
    assert f"deep rules: tracer, since {report['reason']}\n" in lab.check(ASC, "status")
    assert f"the tracer enforces deep rules, since {report['reason']}\n" in lab.asc("doctor").out


@pytest.mark.parametrize("messages", [None, [], [b"12345678"], [b"12345678", b"\1" * 99]])
def test_a_daemon_that_gives_no_answer_leaves_the_rules_to_the_tracer(lab, messages):
    original, hardened = lab.use_own_store().pair(READER, meta="allow: [{call: open, path: none}]")

    def answer(listener):
        with listener.accept()[0] as client:
            for message in messages:
                client.send(message)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(lab.store.path / "ascd.sock"))
        if messages is not None:
            listener.listen()
            threading.Thread(target=answer, args=[listener], daemon=True).start()
        assert [lab.check(program, "app.c") for program in (original, hardened)] == ["1", "0"]


def test_systemd_accepts_the_unit(lab):
    unit = (CHECKOUT / "packaging/ascd.service").read_text()
    path = lab.write("ascd.service", unit.replace("=ascd ", f"={ASCD} "))
    verdict = subprocess.run(
        [need("systemd-analyze"), "verify", "--man=no", path], capture_output=True, text=True
    )
    assert (verdict.returncode, verdict.stderr) == (0, "")
