"""A package's refresh makes no key, which every machine from the same image would share."""

from asc.store.store import Store
from tests.support.paths import ASC


def test_a_refresh_makes_the_first_key_only_to_seal_a_program(lab):
    program, store = lab.compile('int main(void) { puts("ran"); }'), Store(lab / "new")
    lab.check(ASC, "install", "--unsealed", "--store", store.path, "-o", "shipped", program)
    facts, lab.store = lab.store.facts.resolve(), store
    assert lab.check(ASC, "refresh", "--json") == "[]\n"
    assert not list(store.path.glob("key*"))
    assert lab.check(lab / "shipped") == "ran\n"
    assert "\nunsealed " in lab.asc("status", "shipped").out

    store.facts.symlink_to(facts)
    lab.write("list", f"{lab / 'shipped'}\n")
    assert "sealed" in lab.check(ASC, "refresh", "--discover", "list")
    assert store.key.exists()
