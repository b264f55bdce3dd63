"""The sample whose command line can be injected runs its helper, and nothing else of use."""

import pytest

from tests.support.paths import CHECKOUT
from tests.support.results import policy_of

SAMPLES = CHECKOUT / "samples/children"
LOADER = "/lib64/ld-linux-x86-64.so.2"
SHELL, SOCKET = "the attacker has a shell\n", "the attacker has a socket\n"
INJECTIONS = {
    "shell": ("/bin/sh commands", SHELL),
    "shell-by-loader": (f"{LOADER} /bin/sh commands", SHELL),
    "shell-by-memfd": ("@/bin/sh commands", SHELL),
    "shell-by-script": ("./shell_script", SHELL),
    "socket": ("./open_socket", SOCKET),
    "socket-by-loader": (f"{LOADER} ./open_socket", SOCKET),
    "socket-by-memfd": ("@./open_socket", SOCKET),
    "socket-by-script": ("./socket_script", SOCKET),
}


@pytest.fixture(scope="module", params=["zone", "tracer"])
def sample(request, shared_lab, open_socket):
    lab, name = shared_lab.use_own_store(), request.param
    lab.write("text", "one two three\n")
    lab.write("commands", f"echo {SHELL}")
    lab.write("shell_script", f"#!/bin/sh\necho {SHELL}").chmod(0o755)
    lab.write("socket_script", f"#!{open_socket}\n").chmod(0o755)
    if not (lab / "open_socket").exists():
        (lab / "open_socket").symlink_to(open_socket)
    original = lab.compile(SAMPLES / "word_count.c", name=name, traced=name == "tracer")
    hardened = lab / f"{name}.asc"
    lab.harden(original, (SAMPLES / "word_count.yaml").read_text().replace("version: 1", ""))
    assert bool(policy_of(hardened)["tracer"]) == (name == "tracer")
    return lab, original, hardened


@pytest.mark.parametrize("options", [(), ("--hijacked",)])
def test_it_runs_its_helper(sample, options):
    lab, original, hardened = sample
    assert lab.same(original, hardened, *options, "text") == "3 text\n"


@pytest.mark.parametrize("name", INJECTIONS)
def test_an_injected_command_is_refused_and_explained(sample, name):
    (lab, original, hardened), (command, loot) = sample, INJECTIONS[name]
    assert lab.check(original, f"text; {command}") == f"3 text\n{loot}"
    lab.clear_log()
    result = lab.run(hardened, f"text; {command}")
    assert (result.status, result.out) == (126, "3 text\n")
    assert "not listed under `children`" in result.err
    assert [(event["rule"], event["action"]) for event in lab.events()] == [("unlisted", "errno")]


@pytest.mark.parametrize("name", INJECTIONS)
def test_an_attacker_who_skips_that_check_gains_nothing(sample, name):
    (lab, original, hardened), (command, loot) = sample, INJECTIONS[name]
    assert lab.check(original, "--hijacked", f"text; {command}") == f"3 text\n{loot}"
    result = lab.run(hardened, "--hijacked", f"text; {command}")
    assert result.out == "3 text\n"
    # A tracer sees the exec wherever it comes from. A zone's filter stops the child instead.
    assert result.status == (126 if original.name == "tracer" else 128 + 31), result
