"""The store's records and later seals."""

from dataclasses import replace
from pathlib import Path

import pytest

from asc.store.installation import Installation
from asc.store.registry import Record, Registry
from asc.store.store import Store
from policygen.errors import AscError
from policygen.policy.recipe import Recipe

RECORD = Record(
    Path("/opt/app"),
    "table",
    overrides={"audit": True},
    calls=("read",),
    installation=Installation(Recipe(), Path("/opt/original"), "ab", resident_pages=0),
)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def registry(store):
    registry = Registry(store)
    registry.save(RECORD)
    registry.save_seal(RECORD.table, b"seal")
    return registry


def test_a_record_is_read_back_whole_until_it_is_forgotten(registry):
    assert registry.records() == {RECORD.path: RECORD}
    registry.forget(RECORD.path)
    assert registry.record_of(RECORD.path) is None


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_damaged_record_hides_no_other_and_protects_all_seals(store, registry, text):
    (store.programs / "damaged.json").write_text(text)
    assert (list(registry.records()), len(registry.errors)) == ([RECORD.path], 1)
    with pytest.raises(AscError, match=r"damaged\.json"):
        registry.set_unused_seals_aside()


def test_only_unused_seals_are_set_aside(store, registry):
    registry.save_seal("unused", b"other")
    assert registry.set_unused_seals_aside() == 1
    assert (store.later_seal("table"), store.later_seal("unused")) == (b"seal", None)
    assert (store.previous / "seals/unused").read_bytes() == b"other"


def test_a_failure_restores_the_record_and_the_seal(store, registry):
    def fail_halfway():
        with registry.restoring(RECORD):
            registry.save(replace(RECORD, calls=()))
            (store.seals / RECORD.table).unlink()
            raise RuntimeError

    with pytest.raises(RuntimeError):
        fail_halfway()
    assert (registry.record_of(RECORD.path), store.later_seal("table")) == (RECORD, b"seal")


def test_an_install_may_not_discard_the_seal_of_an_identical_file(registry):
    registry.check_seal_is_free(Record(RECORD.path, RECORD.table))
    with pytest.raises(AscError, match="would equal /opt/app"):
        registry.check_seal_is_free(Record(Path("/opt/copy"), RECORD.table))
