"""An upgrade from Debian 12 to 13, under a base system that is hardened in place."""

import json
import shutil

from tests.support.paths import CHECKOUT
from tests.system.distributions.base_system import (
    assert_all_enforced,
    base_programs,
    harden_in_place,
)
from tests.system.distributions.build_root import COPY, build_root
from tests.system.distributions.chroot import HOST_RELEASE, Chroot, sources_list

INSTALL = "apt-get install -y -qq --no-install-recommends"
# The steps of Debian's release notes, with asc's package for the new Python in the second.
UPGRADE = """
apt-get update -qq
apt-get upgrade -y -qq --without-new-pkgs
apt-get full-upgrade -y -qq --no-install-recommends /srv/asc-13.deb
"""


def asc_package(release):
    directory = CHECKOUT
    if release != HOST_RELEASE:
        system = build_root(release)
        system.check(f"cd {COPY}; make deb")
        directory = system / COPY
    (package,) = directory.glob("dist/asc_*.deb")
    return package


def test_it_goes_through_and_all_stays_enforced(lab, root):
    debian = Chroot.bootstrap(lab / "root", ["python3"], release=12)
    for release in (12, 13):
        shutil.copy(asc_package(release), debian / f"/srv/asc-{release}.deb")
    debian.check(f"{INSTALL} /srv/asc-12.deb")
    programs = base_programs(debian)
    harden_in_place(debian, [name for name in programs if name != "/usr/bin/gzip"])
    (debian / "/etc/gzip.yaml").write_text("version: 1\ndeny: [chown]\n")
    debian.check("asc-install --in-place --meta /etc/gzip.yaml /usr/bin/gzip")

    (debian / "/etc/apt/sources.list").write_text("".join(sources_list(13)))
    debian.check(UPGRADE)

    assert (debian / "/etc/debian_version").read_text().startswith("13.")
    assert debian.check("dpkg --audit") == ""
    assert '"action": "numbers-only"' in (debian / "/var/lib/asc/log.jsonl").read_text()
    assert base_programs(debian) == programs
    assert_all_enforced(debian, programs)
    assert "chown" in json.loads(debian.check("asc show --json /usr/bin/gzip"))["denied"]
    debian.check("asc status")
    shutil.rmtree(debian.root)
