"""Which parts of a path another user could alter."""

from asc.store.ownership import untrusted_component


def test_a_writable_directory_counts_even_if_only_a_symlink_passes_through_it(lab):
    file = lab.write("bin/app", "")
    (lab / "links").mkdir()
    (lab / "links/app").symlink_to("../bin/app")
    (lab / "name").symlink_to("links/app")
    assert untrusted_component(lab / "name") is None
    (lab / "links").chmod(0o775)
    assert (untrusted_component(lab / "name"), untrusted_component(file)) == (lab / "links", None)


def test_a_sticky_directory_protects_all_but_an_original(lab):
    file = lab.write("shared/app", "")
    file.parent.chmod(0o1777)
    assert untrusted_component(file) is None
    assert untrusted_component(file, is_original=True) == file.parent
