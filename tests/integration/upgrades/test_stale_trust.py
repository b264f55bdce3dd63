"""Which changes let a program start under `on_stale: numbers-only`."""

import os
import shutil

import pytest

from tests.integration.upgrades.scenario import LENIENT, LIBRARY, PROGRAM
from tests.support.processes import NOBODY
from tests.support.requirements import need
from tests.support.results import assert_one_line

SONAME = "libv.so.1"
UNTRUSTED = "another user could alter"
UNRELATED = "no sealed library's name leads to it"
NEEDS_HELPER = "long help(void); long version(void) { return help(); }"
HELPER = LIBRARY.replace("version", "help")
# This library's constructor changes files between loading and admission, as a concurrent package
# manager could.
UPGRADES_AT_START = """
__attribute__((constructor)) static void upgrade(void) {
    if (getenv("RENAME"))
        CHECK(rename(getenv("RENAME"), getenv("TO")) == 0);
    if (getenv("REMOVE"))
        CHECK(unlink(getenv("REMOVE")) == 0);
}
"""


class Host:
    """A program that searches first/ and then lib/, which is a symlink to usr/lib/."""

    def __init__(self, lab):
        self.lab = lab
        (lab / "usr/lib").mkdir(parents=True)
        (lab / "lib").symlink_to("usr/lib")
        self.library = self.install(1)
        self.other = self.build("usr/lib/libother.so", UPGRADES_AT_START, soname="libother.so")
        flags = ["-Wl,--no-as-needed", f"-Wl,-rpath,{lab / 'first'}:{lab / 'lib'}"]
        self.original = lab.compile(PROGRAM, *flags, self.library, self.other)
        self.program = lab.harden(self.original, LENIENT)

    def build(self, name, source, *flags, soname=SONAME):
        (self.lab / name).parent.mkdir(exist_ok=True)
        flags = [*flags, *[f"-Wl,-soname,{soname}"] * bool(soname)]
        return self.lab.library("built.so", source, *flags).replace(self.lab / name)

    def install(self, version, *flags, source=None):
        source = source or LIBRARY % ("1", version)
        library = self.build(f"usr/lib/{SONAME}.{version}", source, *flags)
        self.link(library.name)
        return library

    def link(self, target):
        (self.lab / "lib" / SONAME).unlink(missing_ok=True)
        (self.lab / "lib" / SONAME).symlink_to(target)

    def assert_stale(self, version, *prefix, **options):
        self.lab.clear_log()
        assert self.lab.check(*prefix, self.program, **options) == f"version {version}"
        events = [(event["action"], event["object"]) for event in self.lab.events()]
        assert events == [("numbers-only", str(self.lab / "lib" / SONAME))]

    def assert_refused(self, *phrases, prefix=(), **options):
        self.lab.check(*prefix, self.original, **options)
        assert_one_line(self.lab.run(*prefix, self.program, **options), 126, *phrases)


@pytest.fixture
def host(lab):
    return Host(lab.use_own_store())


def test_the_name_leads_through_symlinks_to_a_new_file(host, lab, unprivileged):
    library = host.install(2)
    host.library.unlink()
    host.assert_stale(2)
    assert lab.check(host.program, user=unprivileged) == "version 2"
    # The environment doesn't matter as long as it leads to the same file.
    for target in (library, f"../../lib/./{library.name}"):
        host.link(target)
        host.assert_stale(2, env={"LD_LIBRARY_PATH": str(lab / "usr/lib")})


def test_the_loader_finds_the_name_elsewhere(host, lab):
    host.build(f"first/{SONAME}", LIBRARY % ("1", 2))
    host.assert_stale(2)
    (lab / "lib" / SONAME).unlink()
    host.assert_stale(2)


def test_only_variables_that_bear_on_the_search_stop_a_moved_library(host):
    moved = host.build(f"first/{SONAME}", LIBRARY % ("1", 2))
    harmless = {"LD_BIND_NOW": "1", "LD_RUN_PATH": "/opt", "LD_LIBRARY_PATH": "", "LD_PRELOAD": ""}
    host.assert_stale(2, env={**harmless, "GLIBC_TUNABLES": "glibc.malloc.arena_max=2"})
    for name, value in {
        "LD_LIBRARY_PATH": ":",
        "LD_ORIGIN_PATH": "/opt",
        "LD_HWCAP_MASK": "0",
        "GLIBC_TUNABLES": "glibc.malloc.arena_max=2:glibc.cpu.hwcaps=-AVX2",
    }.items():
        host.assert_refused(str(moved), UNRELATED, env={name: value})


def test_whoever_starts_it_cannot_choose_another_trusted_file(host, lab):
    substitute = host.build(f"elsewhere/{SONAME}", LIBRARY % ("1", 2))
    loader = ["/lib64/ld-linux-x86-64.so.2", "--library-path", substitute.parent]
    for options in (
        {"env": {"LD_LIBRARY_PATH": str(substitute.parent)}},
        {"env": {"LD_PRELOAD": str(substitute)}},
        {"prefix": loader},
    ):
        host.assert_refused(str(substitute), UNRELATED, **options)
    assert lab.events() == []


def test_an_upgrade_excuses_no_other_library(host):
    host.install(2, "-Wl,--no-as-needed", host.other)
    host.assert_stale(2)
    preload = host.build("usr/lib/preload.so", "int unused;", soname="preload.so")
    host.assert_refused(str(preload), UNRELATED, env={"LD_PRELOAD": str(preload)})
    # The new version needs this library too, but the old one already did, so it isn't a new
    # dependency.
    other = host.build("elsewhere/libother.so", "int changed;", soname="libother.so")
    host.assert_refused(str(other), UNRELATED, env={"LD_LIBRARY_PATH": str(other.parent)})


def test_new_dependencies_are_covered_if_they_are_trusted(host, lab):
    search = [f"-L{lab / 'lib'}", f"-Wl,-rpath,{lab / 'lib'}", "-Wl,--no-as-needed"]
    # One is known by its soname, and the other only by a symlink.
    deep = host.build("usr/lib/libdeep.so.1.0", HELPER % ("1", 7), soname=None)
    (lab / "lib/libdeep.so").symlink_to(deep.name)
    middle = host.build("private/middle", "int unused;", *search, "-ldeep", soname="libmiddle.so")
    (lab / "lib/libmiddle.so").symlink_to(middle)
    host.install(2, *search, "-lmiddle", source=NEEDS_HELPER)
    host.assert_stale(7)
    deep.chmod(0o775)
    host.assert_refused(f"{UNTRUSTED} {deep};")


def test_others_may_write_to_the_file_or_a_directory(host, lab):
    library = host.install(2)
    for part in (library, lab / "usr/lib", lab / "usr"):
        for mode in (0o775, 0o757):
            part.chmod(mode)
            host.assert_refused(f"{UNTRUSTED} {part};", "`asc refresh`")
        part.chmod(0o755)
    (lab / "usr").chmod(0o1777)
    host.assert_stale(2)


def test_another_user_owns_a_part_of_the_way(host, lab, root):
    library = host.install(2)
    for part in (library, lab / "usr", lab / "lib", lab / "lib" / SONAME):
        os.lchown(part, NOBODY, NOBODY)
        # Running the program doesn't make a user trusted.
        for user in (None, NOBODY):
            host.assert_refused("not part of the policy", user=user)
        os.lchown(part, 0, 0)
    host.assert_stale(2)


def test_the_stores_owner_is_trusted(host, lab, root):
    library = host.install(2)
    lab.check("chown", "-hR", str(NOBODY), library, lab.store.path)
    host.assert_stale(2, user=NOBODY)


def test_a_users_own_file_passes_for_roots_in_a_user_namespace(host, lab, root):
    """The store lies outside /tmp there, since the runtime would not trust it otherwise."""
    library = host.install(2)
    moved = 'mount --bind "$0" /srv; mount -t tmpfs -o mode=755 none /tmp; mkdir -p "$0"'
    script = f'{moved}; mount --bind /srv "$0"; exec "$@"'
    become = [need("setpriv"), "--reuid=1000", "--regid=1000", "--clear-groups"]
    prefix = ["unshare", "--mount", "sh", "-ec", script, lab.directory, *become, "unshare", "-r"]
    assert lab.check(*prefix, host.program) == "version 2"
    os.chown(library, 1000, 1000)
    host.assert_refused(f"{UNTRUSTED} {library};", prefix=prefix)


def test_the_library_is_replaced_during_the_start(host):
    new = host.build("usr/lib/new", LIBRARY % ("1", 2))
    host.assert_stale(1, env={"RENAME": str(new), "TO": str(host.library)})
    host.assert_stale(2)


def test_the_library_is_removed_during_the_start(host, lab):
    new = host.build(f"usr/lib/{SONAME}.2", LIBRARY % ("1", 2))
    (lab / "link").symlink_to(new)
    upgrade = {"RENAME": "link", "TO": str(lab / "lib" / SONAME), "REMOVE": str(host.library)}
    host.assert_stale(1, env=upgrade)


def test_deleting_a_substitute_does_not_make_it_an_upgrade(host, lab):
    substitute = host.build("substitute", LIBRARY % ("1", 2))
    (lab / "elsewhere").mkdir()
    copy = str(shutil.copy(substitute, lab / "elsewhere" / host.library.name))
    result = lab.run(host.program, env={"LD_PRELOAD": copy, "REMOVE": copy})
    assert_one_line(result, 126, copy, UNRELATED)
