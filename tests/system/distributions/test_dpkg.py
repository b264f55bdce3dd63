"""One Debian system's life with asc. Each test starts where the one before it has ended."""

import json
import re

import pytest

from tests.system.distributions.base_system import (
    ROUND_TRIP,
    assert_all_enforced,
    base_programs,
    harden_in_place,
)
from tests.system.distributions.sample_package import (
    assert_by_numbers,
    assert_enforced,
    states,
    unpack_source,
)

BUILD = "dpkg-buildpackage --build=binary --no-sign --no-check-builddeps"
# Even where the mirror has no update, this one's loadable bytes differ.
NEWER_LIBC = """
apt-get download -qq libc6; dpkg-deb --raw-extract libc6_*.deb libc
perl -0777 -pi -e 's/This is free software/THIS is free software/ or die' libc/lib/*/libc.so.6
sed -i 's/^Version: .*/&+test/' libc/DEBIAN/control
(cd libc; cut -c35- DEBIAN/md5sums | xargs md5sum > sums; mv sums DEBIAN/md5sums)
dpkg-deb -Znone --build libc libc.deb
"""


@pytest.fixture(scope="module")
def debian(system):
    system.check("apt-get install -y -qq --no-install-recommends /srv/dist/*.deb")
    return system


def test_the_package_enables_ascd_and_makes_no_key(debian):
    assert debian.check("systemctl is-enabled ascd") == "enabled\n"
    assert not list((debian / "/var/lib/asc").glob("key*"))


def test_manual_pages_and_completion(debian):
    commands = re.findall(r"^  ([a-z]+) ", debian.check("asc --help"), re.M)
    assert {"install", "seal", "refresh"} <= set(commands)
    for name in commands:
        page = debian.run(f"MANWIDTH=300 man asc-{name}")
        assert (page.status, page.err) == (0, "")
        for option in re.findall(r"^  (--[a-z-]+)", debian.check(f"asc {name} --help"), re.M):
            assert option in page.out or option == "--help"
    assert "on_stale" in debian.check("man 5 asc-meta-policy")
    assert "dh_asc" in debian.check("man asc ascd dh_asc")
    completions = "/usr/share/bash-completion/completions"
    for program, word, expected in (
        ("asc", "refr", "refresh"),
        ("asc-install", "--uns", "--unsealed"),
    ):
        script = (
            f". {completions}/{program}; COMP_WORDS=({program} {word}); COMP_CWORD=1; "
            f"_{program.replace('-', '_')}_completion {program}; echo ${{COMPREPLY[@]}}"
        )
        assert debian.check(script) == f"{expected}\n"


def test_two_builds_give_the_same_package(debian):
    for name, version in (("first/sample", 1), ("second/elsewhere", 1), ("newer/sample", 2)):
        unpack_source(debian, name, version)
        if version == 2:
            with (debian / f"/home/user/{name}/debian/rules").open("a") as rules:
                (debian / f"/home/user/{name}/own.yaml").write_text("version: 1\ndeny: [exec]\n")
                rules.write(
                    "execute_before_dh_asc:\n\tdh_asc -psample --meta=own.yaml /usr/bin/sample\n"
                )
        debian.check(f"cd {name}; {BUILD}", as_user=True)
    first, second = (debian / f"/home/user/{n}/sample_1_amd64.deb" for n in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()
    unhardened = "cd first/sample; LD_LIBRARY_PATH=. ./sample foreign-call loot"
    assert debian.check(unhardened, as_user=True) == "made"


def test_it_runs_before_its_first_seal_and_after(debian):
    debian.check("cd /home/user/first; dpkg --unpack --no-triggers libversion1_*.deb sample_*.deb")
    assert states(debian) == {"/usr/bin/sample": "unsealed"}
    assert_by_numbers(debian, 1)
    debian.check("dpkg --configure --no-triggers libversion1 sample")
    assert_enforced(debian, 1)
    debian.check("dpkg --triggers-only --pending")


def test_its_library_is_upgraded(debian):
    output = debian.check("dpkg --install /home/user/newer/libversion1_2_amd64.deb")
    assert re.search("/usr/bin/sample: sealed.*; gained getsid$", output, re.M)
    assert_enforced(debian, 2)
    assert debian.check("dpkg --verify asc dh-asc sample libversion1") == ""


def test_the_administrators_rules_outlive_the_programs_upgrade(debian):
    meta = "version: 1\ndeny: [ptrace]\nallow: [{call: open, path: /etc/debian_version}]\n"
    (debian / "/etc/sample.yaml").write_text(meta)
    opens = "sample open /etc/debian_version; sample open /etc/shells"
    assert debian.check(opens, as_user=True) == "11"
    debian.check("asc seal --meta /etc/sample.yaml /usr/bin/sample")
    debian.check("dpkg --install /home/user/newer/sample_2_amd64.deb")
    assert debian.check(opens, as_user=True) == "10"
    debian.check("asc seal --reset /usr/bin/sample")
    assert "execve" in json.loads(debian.check("asc show --json /usr/bin/sample"))["denied"]


def test_a_failed_refresh_fails_no_upgrade(debian):
    debian.check("cp /usr/bin/true /opt; asc-install --in-place /opt/true; chmod 777 /opt/true")
    debian.check("sed -i s/Meyering/MEYERING/ /opt/true")
    result = debian.run("dpkg --install /home/user/newer/libversion1_2_amd64.deb")
    assert result.status == 0
    assert "root doesn't refresh /opt/true" in result.err
    debian.check("rm /opt/true; asc forget /opt/true")


def libc_digest(debian):
    objects = json.loads(debian.check("asc show --json /bin/dash"))["objects"]
    return next(item["digest"] for item in objects if item["path"].endswith("/libc.so.6"))


@pytest.mark.slow
def test_libc_is_upgraded_under_a_hardened_base_system(debian):
    debian.check(NEWER_LIBC)
    harden_in_place(debian, programs := base_programs(debian))
    before = libc_digest(debian)

    debian.check("dpkg --install libc.deb")
    assert '"action": "numbers-only"' in (debian / "/var/lib/asc/log.jsonl").read_text()
    assert libc_digest(debian) != before
    assert states(debian) == dict.fromkeys([*programs, "/usr/bin/sample"], "current")
    assert_all_enforced(debian, programs)
    assert_enforced(debian, 2)


def test_asc_is_removed(debian):
    refused = debian.run("dpkg --remove dh-asc asc")
    assert refused.status == 1
    assert "sample depends on asc" in refused.err
    debian.check("dpkg --purge sample dh-asc asc")
    assert not (debian / "/usr/lib/asc").exists()
    assert debian.check(ROUND_TRIP, as_user=True) == "100\n"
