"""Who may open the store's key and the LSM's maps, and who must still be able to."""

import os

import pytest

from policygen.policy.encryption import Encryption
from tests.support.paths import ASC
from tests.support.processes import eventually
from tests.system.guest import SLOWDOWN
from tests.system.guest.daemon import ASCD, Daemon
from tests.system.kernel.clients import ONE_FILE, READER, ask, wait_until_idle
from tests.system.kernel.pins import lsms_of

RUNNER = "int main(int count, char **a) { return execv(a[1], a + 1); }"


@pytest.fixture(scope="module")
def readers(shared_lab):
    return shared_lab.pair(READER, name="reader")


def gets_map(driver, pin):
    text = driver.mmap(0, 4096, 3, 0x22, -1, 0)
    source = driver.memfd_create("", 0)
    driver.write(source, pin, len(str(pin))), driver.pread64(source, text, 4096, 0)
    return isinstance(driver.bpf(7, text.to_bytes(16, "little"), 16), int)  # BPF_OBJ_GET


@pytest.mark.left_to_the_tracer
@pytest.mark.parametrize(
    ("meta", "audit"),
    [(None, False), ("allow: [{call: mkdir, path: none}]", False), (ONE_FILE, True)],
    ids=["no rules", "rules", "declined"],
)
def test_no_hardened_program_reads_the_key_or_the_maps(harness, daemon, meta, audit):
    key, alias = daemon.store_path / "key", harness.lab / "alias"
    alias.hardlink_to(key)
    pin = lsms_of(daemon)[0] / "map-key"
    harness.harden(meta, audit=audit)

    def reaches(hardened):
        with harness.run(hardened) as driver:
            return driver.opens(key), driver.opens(alias), gets_map(driver, pin)

    assert reaches(hardened=False) == ("ok", "ok", True)
    assert reaches(hardened=True) == ("EACCES", "EACCES", False)
    daemon.stop()
    assert reaches(hardened=True) == ("EACCES", "EACCES", False)
    daemon.start()
    assert [event["rule"] for event in harness.lab.events()].count("secret") == 6
    alias.unlink()


def test_a_program_without_rules_never_meets_ascd(shared_lab, readers, daemon):
    wait_until_idle(daemon)
    before = daemon.status()
    with shared_lab.start(readers[1]) as reader:
        assert ask(reader, daemon.store_path / "key") == "0"
        assert daemon.status() == before | {"keyless_processes": 1, "threads": 1}


@pytest.mark.parametrize(
    ("meta", "output"),
    [
        (None, "1"),
        ("allow: [{call: mkdir, path: none}]", "1"),
        ("allow: [{call: exec, path: READER}]", "0"),
        ("children: [READER]", "0"),
    ],
    ids=["no rules", "rules", "exec rule", "children"],
)
def test_children_keep_the_key_unless_exec_is_limited(lab, readers, daemon, meta, output):
    reader, key = lab / "reader", daemon.store_path / "key"
    reader.hardlink_to(readers[0])
    original, hardened = lab.pair(RUNNER, meta=meta and meta.replace("READER", str(reader)))
    assert lab.check(original, reader, key) == "1"
    assert lab.check(hardened, reader, key) == output


@pytest.mark.slow
@pytest.mark.timeout(300 * SLOWDOWN)
def test_asc_works_below_a_hardened_program(lab, readers):
    _, login = lab.pair(RUNNER)
    lab.check(ASC, "install", "-o", "warm", readers[0])
    lab.check(login, ASC, "install", "-o", "again", readers[0])
    assert (lab.check(lab / "again", "app.c"), lab.events()) == ("1", [])


@pytest.mark.slow
def test_helpers_work_below_a_program_that_has_given_up_the_key(lab, daemon):
    """An encrypted child needs the decryption helper, and then the verifier."""
    child = lab.harden(lab.compile(READER, name="child"), encryption=Encryption(0))
    _, hardened = lab.pair(RUNNER, meta=f"allow: [{{call: exec, path: {child}}}]")
    assert lab.check(hardened, child, "app.c") == "1"
    assert lab.events() == []
    assert lab.check(hardened, child, daemon.store_path / "key") == "0"


def test_a_key_that_is_replaced_is_guarded_too(shared_lab, readers, daemon):
    key, copy = daemon.store_path / "key", daemon.store_path / "copy"
    with shared_lab.start(readers[1]) as reader:
        with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(key.read_bytes())
        assert ask(reader, copy) == "1"
        copy.rename(key)
        eventually(lambda: ask(reader, key) == "0")


@pytest.mark.slow
@pytest.mark.timeout(300 * SLOWDOWN)
def test_ascd_takes_the_first_key_and_the_next(lab):
    lab.store = type(lab.store)(lab / "store")
    lab.store.path.mkdir()
    lab.write("ok/a", ""), lab.write("secret", "")
    daemon = lab.daemon = Daemon(lab.store).start()
    try:
        _, hardened = lab.pair(READER, meta=ONE_FILE)
        assert lab.check(hardened, "ok/a", "secret") == "10"
        lab.check(ASC, "seal", hardened)
        lab.check(ASC, "rekey")
        assert lab.check(hardened, "ok/a", "secret") == "10"
        assert (daemon.status()["admitted"], daemon.status()["declined"]) == (2, 0)
        wait_until_idle(daemon)
    finally:
        daemon.stop()
    lab.check(ASCD, "--unload")
