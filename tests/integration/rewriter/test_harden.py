"""Tests that hardening changes little, can be reversed, and copes with damaged files."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asc.store.programs import read_hardened
from asc.store.store import Store
from policygen.analyse import analyse
from policygen.elf.file import read_elf
from policygen.errors import AscError
from policygen.facts.cache import FactCache
from policygen.metapolicy.language import MetaPolicy
from policygen.policy import Grant
from rewriter.format import MAX_DESCRIPTORS
from rewriter.table.build import Mode, build_table
from tests.support.paths import CHECKOUT
from tests.support.results import policy_of

BUSY = CHECKOUT / "tests/programs/busy.c"


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_only_the_headers_change_and_they_can_be_restored(lab, compiler):
    original, hardened = lab.pair(BUSY, compiler=compiler)
    elf, result = read_elf(original), read_hardened(hardened)
    # With musl the program headers grow over the loader's tables, so the dynamic section changes to
    # point to their new place.
    end_of_headers = elf.header.phoff + result.elf.header.phnum * elf.header.phentsize
    changed = {
        at for at in range(end_of_headers, len(elf.data)) if elf.data[at] != result.elf.data[at]
    }
    dynamic = elf.section(".dynamic")
    assert changed <= set(range(dynamic.offset, dynamic.offset + dynamic.size))
    assert bool(changed) == (compiler == "musl-gcc")
    assert result.original() == elf.data
    assert lab.run("readelf", "-a", hardened).err == ""


def test_the_table_holds_the_whole_policy_and_is_reproducible(lab):
    original, hardened = lab.pair(BUSY)
    assert lab.harden(original, output=lab / "again").read_bytes() == hardened.read_bytes()
    derived = analyse(read_elf(original), MetaPolicy(), FactCache(lab.store.facts)).policy
    stored = read_hardened(hardened).policy
    assert [set(item.grants) for item in stored.objects] == [set(i.grants) for i in derived.objects]


def test_too_many_descriptors_are_refused(lab):
    policy = read_hardened(lab.pair(BUSY)[1]).policy
    grants = tuple(Grant(site, 39) for site in range(MAX_DESCRIPTORS + 1))
    policy = replace(policy, objects=(replace(policy.objects[0], grants=grants),))
    with pytest.raises(AscError, match="limits"):
        build_table(policy, Mode.ENFORCE, bytes(32), lab.store.prepare())


def test_concurrent_installs_end_up_with_one_private_key(lab):
    store = Store(lab / "new/store")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: store.prepare(), range(8)))) == 1
    assert (store.path / "key").stat().st_mode & 0o777 == 0o600
    (store.path / "key").chmod(0o644)
    with pytest.raises(AscError, match="other users can read"):
        store.prepare()


@pytest.fixture(scope="module")
def small(shared_lab):
    return shared_lab.pair(
        "int main(void) { return getppid() < 0; }", "-static", compiler="musl-gcc"
    )


def mutations(size):
    near_the_ends = st.integers(0, 700) | st.integers(size - 2500, size - 1)
    return st.lists(
        st.tuples(near_the_ends | st.integers(0, size - 1), st.integers(0, 255)), max_size=6
    )


@pytest.mark.slow
@settings(max_examples=150)
@given(data=st.data(), is_hardened=st.booleans())
def test_a_mangled_file_gives_a_result_or_an_explanation(shared_lab, small, data, is_hardened):
    content = bytearray(small[is_hardened].read_bytes())
    for offset, byte in data.draw(mutations(len(content))):
        content[offset] = byte
    (mangled := shared_lab / "mangled").write_bytes(content)
    with contextlib.suppress(AscError):
        result = mangled if is_hardened else shared_lab.harden(mangled)
        assert isinstance(policy_of(result)["syscalls"], list)
        assert is_hardened or read_hardened(result).original() == content
