"""Only an intact program gets its pages, and only on the host that they are for."""

import shutil

import pytest

from asc.store.programs import read_hardened
from policygen.elf.digest import content_digest
from policygen.elf.file import PAGE_SIZE, ElfFile, read_elf
from rewriter import format as stored
from rewriter.recipients import box_for, open_box
from rewriter.table.build import Mode, build_table
from tests.integration.encryption.encrypted_programs import encrypt, leaked_pages
from tests.support.lab import Lab
from tests.support.paths import ASC
from tests.support.processes import NOBODY
from tests.support.results import assert_one_line, policy_of


def flipped(data, first, _second):
    data[first + 100] ^= 1


def swapped(data, first, second):
    one, other = (slice(at, at + PAGE_SIZE) for at in (first, second))
    data[one], data[other] = data[other], data[one]


def swapped_with_tags(data, first, second):
    swapped(data, first, second)
    records = (
        bytes(stored.Piece(at, PAGE_SIZE))[: stored.Piece.tag.offset] for at in (first, second)
    )
    starts = (data.rindex(record) + stored.Piece.tag.offset for record in records)
    one, other = (slice(at, at + stored.TAG_SIZE) for at in starts)
    data[one], data[other] = data[other], data[one]


def altered(lab, encrypted, change):
    data, code = bytearray(encrypted.read_bytes()), read_elf(encrypted).section(".text")
    first = (code.addr // PAGE_SIZE + 10) * PAGE_SIZE
    change(data, first, first + 3 * PAGE_SIZE)
    shutil.copy(encrypted, copy := lab / "altered")
    copy.write_bytes(data)
    return copy


def seal_as_it_is(lab, path, with_new_box):
    """Seals the altered file with the store's key, so that only the cipher can detect a change."""
    keys, hardened = lab.store.prepare(), read_hardened(path)
    size, box = len(hardened.own_table), hardened.key_box
    digest = content_digest(ElfFile(path, hardened.elf.data), size)
    if with_new_box:
        key = open_box(box, [keys.identity])[: stored.KEY_SIZE]
        box = box_for(keys.identity.public_key, key + digest)
    lab.store.seals.mkdir(exist_ok=True)
    table = build_table(hardened.policy, Mode.ENFORCE, digest, keys, key_box=box)
    (lab.store.seals / hardened.name).write_bytes(table)


@pytest.mark.quick_cases("flipped")
@pytest.mark.parametrize("change", [flipped, swapped, swapped_with_tags])
def test_a_changed_page_never_runs(lab, wide, limit, change):
    encrypted = encrypt(lab.use_own_store(), wide, limit=limit)
    assert lab.same(wide, encrypted, "threads")
    copy = altered(lab, encrypted, change)
    assert_one_line(lab.run(copy, "threads"), 126, "altered since it was hardened")
    seal_as_it_is(lab, copy, with_new_box=False)
    assert_one_line(
        lab.run(copy, "threads"), 126, "the program has been altered since it was encrypted"
    )
    seal_as_it_is(lab, copy, with_new_box=True)
    assert_one_line(lab.run(copy, "threads"), -9 if limit else 126, "page at 0x")
    assert_one_line(lab.asc("undo", copy), 1, "altered")


@pytest.mark.slow
def test_each_file_has_a_key_of_its_own(lab, wide):
    first, second = (encrypt(lab, wide, name=name) for name in ("first", "second"))
    assert not leaked_pages(first, second.read_bytes(), read_elf(wide).code_ranges)


@pytest.fixture
def other_host():
    return Lab().use_own_store()


def encrypt_for(lab, host, program, limit=None, key=None):
    key = key or host.check(ASC, "key").strip()
    return encrypt(lab, program, "--recipient", key, "--store", host.store.path, limit=limit)


def test_a_copy_is_useless_on_another_host(lab, wide, other_host):
    encrypted = encrypt(lab.use_own_store(), wide)
    assert lab.same(wide, encrypted)
    for name in ("key", "key.pub"):
        shutil.copy(other_host.store.path / name, lab.store.path)
    assert_one_line(lab.run(encrypted), 126, "key")
    before = encrypted.read_bytes()
    for command in ("seal", "undo"):
        assert_one_line(lab.asc(command, encrypted), 1, "encrypted for a key")
    assert encrypted.read_bytes() == before
    seal_as_it_is(lab, encrypted, with_new_box=False)
    assert_one_line(lab.run(encrypted), 126, "encrypted for another key", "asc key")


@pytest.mark.quick_cases("paged")
def test_a_recipient(lab, wide, other_host, limit):
    encrypted = encrypt_for(lab, other_host, wide, limit)
    assert not leaked_pages(wide, encrypted.read_bytes())
    assert_one_line(other_host.run(encrypted), 126, "asc seal")
    other_host.check(ASC, "seal", encrypted)
    assert other_host.same(wide, encrypted, "spawns")
    assert policy_of(encrypted)["encryption"]["resident_pages"] == limit
    other_host.check(ASC, "undo", encrypted)
    assert encrypted.read_bytes() == wide.read_bytes()


def test_another_recipient(lab, wide, other_host):
    encrypted = encrypt_for(
        lab, other_host, wide, key=Lab().use_own_store().check(ASC, "key").strip()
    )
    assert_one_line(other_host.asc("seal", encrypted), 1, "encrypted for a key")


def test_a_mistyped_key(lab, wide):
    key = lab.check(ASC, "key").strip()
    for wrong in (key[:-1], key[4:], "", "asc1zz", key[:9] + "01"[key[9] == "0"] + key[10:]):
        assert_one_line(lab.asc("install", "--recipient", wrong, wide), 1, "asc key")


def test_programs_still_run_after_the_key_is_rotated(lab, wide, other_host):
    known = encrypt(other_host, wide, limit=4)
    in_transit = encrypt_for(lab, other_host, wide)
    keys = {other_host.check(ASC, "key")}
    for _ in range(3):
        other_host.check(ASC, "rekey")
        keys.add(other_host.check(ASC, "key"))
        assert other_host.same(wide, known)
    assert len(keys) == 4
    other_host.check(ASC, "seal", in_transit)
    assert other_host.same(wide, in_transit)
    other_host.check(ASC, "undo", known)
    assert known.read_bytes() == wide.read_bytes()
    (other_host.store.path / stored.RETIRED_KEYS_NAME).unlink()
    assert_one_line(other_host.run(in_transit), 126, "another key")
    assert_one_line(other_host.asc("verify", in_transit), 1, "another key")


def test_other_users_need_ascd(root, lab, wide, encrypted_wide):
    assert lab.same(wide, lab.harden(wide), user=NOBODY)
    assert_one_line(lab.run(encrypted_wide(), user=NOBODY), 126, "ascd")
    starter = lab.compile(
        f"int main(int n, char **v) {{ setgid({NOBODY}); setuid({NOBODY}); execv(v[1], v + 1); }}"
    )
    traced = lab.harden(starter)
    assert lab.check(traced, wide)
    assert_one_line(lab.run(traced, encrypted_wide()), 126, "ascd")
