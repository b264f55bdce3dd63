"""The programs that dpkg and its maintainer scripts can't do without, hardened in place."""

from tests.system.distributions.sample_package import states

PACKAGES = ("coreutils", "dash", "gzip", "tar")
ROUND_TRIP = (
    "sh -ec 'mkdir -p d; seq 100 | sort -r > d/f; tar -czf d.tgz d; rm -r d; "
    "tar -xzf d.tgz; wc -l < d/f'"
)
_START_ALL = "rm -rf .local; for p in {}; do $p --version >/dev/null 2>>errors || true; done"


def base_programs(system):
    listed = f"dpkg --listfiles {' '.join(PACKAGES)} | grep '^/.*bin/.'"
    names = system.check(f"realpath $({listed})").split()
    programs = sorted({name for name in names if (system / name).read_bytes()[:4] == b"\x7fELF"})
    assert len(programs) > 100
    return programs


def harden_in_place(system, programs):
    system.check(f"echo {' '.join(programs)} | xargs -P$(nproc) -n8 asc-install --in-place")


def assert_all_enforced(system, programs):
    found = states(system)
    assert {name: found.get(name) for name in programs} == dict.fromkeys(programs, "current")
    system.check(_START_ALL.format(" ".join(programs)), as_user=True)
    assert "asc:" not in (system / "/home/user/errors").read_text()
    assert system.check(ROUND_TRIP, as_user=True) == "100\n"
    assert system.check("cat /proc/self/status", as_user=True).count("Seccomp:\t2") == 1
    # A refusal, or a stale start, would have made the user's log.
    assert not (system / "/home/user/.local").exists()
