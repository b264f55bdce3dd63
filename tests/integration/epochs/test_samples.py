"""Each sample's fault is caught, in the epoch of its input or a later one, and nothing gets out."""

import subprocess

import pytest

from tests.integration.checks.workdir import assert_stopped
from tests.integration.epochs.modes import (
    SAMPLES,
    SECRET,
    TAINT,
    TOKEN,
    harden,
    run_with_statistics,
)
from tests.support.results import Result, assert_one_line

HIDDEN = TOKEN.read_bytes().strip().hex()
HARMLESS = b"k7Qz-Vb2x_9LmT-w4Rd".hex()
LATER = "80"
EPOCHS = pytest.mark.parametrize("rounds", ["0", LATER], ids=["same epoch", "later epoch"])


@pytest.fixture(scope="module")
def decoder(shared_lab):
    return shared_lab.compile(SAMPLES / "brief_secret.c", name="brief_secret")


@pytest.fixture(scope="module")
def hardened_decoder(shared_lab, decoder, mode):
    return harden(shared_lab, decoder, SECRET, mode=mode, more="epoch: 4")


@pytest.fixture(scope="module")
def greeter(shared_lab):
    flags = ("-no-pie", "-fno-stack-protector")
    return shared_lab.compile(SAMPLES / "tainted_jump.c", *flags, name="tainted_jump")


@pytest.fixture(scope="module")
def hardened_greeter(shared_lab, greeter, mode):
    return harden(shared_lab, greeter, TAINT, mode=mode, more="epoch: 4")


@pytest.fixture(scope="module")
def exploit(greeter):
    return subprocess.run([greeter, "--exploit"], capture_output=True, check=True).stdout


def attack(lab, program, *arguments, payload):
    (directory := lab.workspace()).with_suffix(".input").write_bytes(payload)
    with directory.with_suffix(".input").open() as stream:
        result = lab.run(program, *arguments, input=None, stdin=stream, cwd=directory)
    return result, [path.name for path in directory.iterdir()]


@EPOCHS
def test_a_secret_that_is_wiped_at_once(shared_lab, decoder, hardened_decoder, rounds):
    assert shared_lab.check(decoder, rounds, input=HIDDEN).startswith("checksum")
    result = shared_lab.run(hardened_decoder, rounds, input=HIDDEN)
    assert_stopped(result, "a secret has been in the program's memory", "brief_secret+0x")
    assert shared_lab.same(decoder, hardened_decoder, rounds, input=HARMLESS).startswith("checksum")


def test_the_secret_is_in_no_file_that_asc_writes(shared_lab, hardened_decoder):
    shared_lab.run(hardened_decoder, input=HIDDEN)
    secret = TOKEN.read_bytes().strip()
    pieces = [secret[at : at + 8] for at in range(len(secret) - 7)]
    files = [hardened_decoder, shared_lab.store.path / "log.jsonl"]
    assert not [file for file in files for piece in pieces if piece in file.read_bytes()]


@pytest.mark.quick_cases("parallel", "same epoch")
@EPOCHS
@pytest.mark.parametrize("fault", ["stack", "pointer"])
def test_an_overflow(shared_lab, greeter, hardened_greeter, exploit, fault, rounds):
    gained = (Result(0, "welcome, administrator\n", ""), ["loot"])
    assert attack(shared_lab, greeter, fault, rounds, payload=exploit) == gained
    result, left = attack(shared_lab, hardened_greeter, fault, rounds, payload=exploit)
    assert_stopped(result, "input has decided where the program jumps", "tainted_jump+0x")
    assert left == []
    assert shared_lab.same(greeter, hardened_greeter, fault, rounds, input="Ada") == "hello, Ada\n"


def test_the_later_runs_do_span_several_epochs(shared_lab, hardened_greeter):
    _, statistics = run_with_statistics(shared_lab, hardened_greeter, "stack", LATER, input="Ada")
    assert statistics["epochs"] >= 3


@pytest.mark.parametrize("filler", [b"AAAAAAAA", b"AAAA\0\0\0\0"], ids=["no address", "unmapped"])
@pytest.mark.parametrize("fault", ["stack", "pointer"])
def test_an_overflow_that_only_crashes_is_explained(shared_lab, hardened_greeter, fault, filler):
    result, _ = attack(shared_lab, hardened_greeter, fault, payload=filler * 6)
    assert_stopped(result, "input has decided")


def test_audit_mode_explains_and_lets_it_run(lab, greeter, exploit, mode):
    hardened = harden(lab.use_own_store(), greeter, TAINT, mode=mode, audit=True)
    result, left = attack(lab, hardened, "pointer", payload=exploit)
    assert (result.status, result.out, left) == (0, "welcome, administrator\n", ["loot"])
    assert [(event["rule"], event["action"]) for event in lab.events()] == [("taint", "audited")]


def test_both_checks_at_once_as_any_user(lab, decoder, user):
    hardened = harden(lab, decoder, TAINT, SECRET)
    assert lab.same(decoder, hardened, input=HARMLESS, user=user).startswith("checksum")
    assert_stopped(lab.run(hardened, input=HIDDEN, user=user), "a secret has been", "meta.yaml:2")


def test_beside_path_rules(lab, greeter, exploit):
    rules = 'allow: [{call: open, path: "$LAB/*/loot", access: write}]'
    hardened = harden(lab, greeter, TAINT, more=rules)
    assert lab.same(greeter, hardened, "stack", input="Ada") == "hello, Ada\n"
    result, left = attack(lab, hardened, "stack", payload=exploit)
    assert_stopped(result, "input has decided")
    assert left == []


@pytest.mark.parametrize("name", ["brief_secret", "tainted_jump"])
def test_the_samples_own_policies_install(lab, decoder, name):
    assert lab.asc("install", "--meta", SAMPLES / f"{name}.yaml", decoder).status == 0
    assert "in epochs of 50 ms" in lab.asc("show", "brief_secret.asc").out


@pytest.mark.parametrize("launcher", ["another program", "itself"])
def test_a_program_that_is_executed_under_a_tracer(lab, launcher):
    source = f"""
    #define main decode
    #include "{SAMPLES}/brief_secret.c"
    #undef main
    int main(int count, char **arguments) {{
        return count > 1 ? execv(arguments[1], arguments + 1) : decode(count, arguments);
    }}
    """
    original = lab.compile(source)
    hardened = harden(lab, original, SECRET, more="worker_user: root")
    first = hardened if launcher == "itself" else lab.harden(original)
    assert lab.check(first, hardened, input=HARMLESS) == lab.check(original, input=HARMLESS)
    assert_stopped(lab.run(first, hardened, input=HIDDEN), "a secret has been")


def test_an_encrypted_program(lab, decoder):
    install = ("install", "--encrypt", "--meta", SAMPLES / "brief_secret.yaml", decoder)
    assert_one_line(lab.asc(*install, "--resident-pages", "8"), 1, "leave out --resident-pages")
    assert lab.asc(*install).status == 0
    assert lab.same(decoder, lab / "brief_secret.asc", input=HARMLESS).startswith("checksum")
    assert_stopped(lab.run(lab / "brief_secret.asc", input=HIDDEN), "a secret has been")
