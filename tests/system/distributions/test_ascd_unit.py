"""Each package enables ascd once, and then keeps to the administrator's choice."""

import shutil

import pytest

from tests.system.distributions.own_package import released_package

INSTALL = {
    "deb": "dpkg --force-depends --install /srv/{}/asc_*.deb",
    "rpm": "rpm --force-debian --upgrade --replacepkgs --nodeps /srv/{}/asc-*.rpm",
    "pacman": "pacman --noconfirm -Udd /srv/{}/asc-*.pkg.tar",
}
REMOVE = {
    "deb": "dpkg --purge asc",
    "rpm": "rpm --force-debian --erase asc",
    "pacman": "pacman --noconfirm -R asc",
}
# For these two, the present scripts with the release's version stand in for the release. The
# Python code is left out, since it takes long to pack, and has no part in this.
PACK = """
cp -a /srv/stage slim
ln -sf true slim/usr/bin/asc
find slim/usr/lib/asc -type f ! -name 'ascd*' ! -path '*/asc-*/METADATA' -delete
find slim/usr/lib/asc -type d -empty -delete
export PKGEXT=.pkg.tar
/srv/packaging/pack {0} slim /srv/dist
sed -i 's/^Version: .*/Version: 0.1.0/' slim/usr/lib/asc/asc-*/METADATA
/srv/packaging/pack {0} slim /srv/release
rm -r slim
"""
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=INSTALL)
def kind(request, system):
    # None of the commands above installs dependencies.
    system.check("apt-get install -y -qq --no-install-recommends libbpf1 libsodium23")
    system.check("sed -i /^CheckSpace/d /etc/pacman.conf")
    system.check("mkdir -p /srv/release; chown -R user /srv")
    if request.param == "deb":
        shutil.copy(released_package(), system / "/srv/release")
    else:
        system.check(PACK.format(request.param), as_user=True)
    return request.param


@pytest.fixture
def install(system, kind):
    yield lambda directory="dist": system.check(f"{INSTALL[kind].format(directory)} 2>&1")
    system.check(f"systemctl unmask ascd; {REMOVE[kind]}; rm -rf /var/lib/asc")
    assert system.check("find /etc/systemd -name ascd.service") == ""


def state(system):
    return system.run("systemctl is-enabled ascd").out.strip()


def test_the_administrators_choice_is_kept(system, install):
    assert "ascd can't run here:\nasc: this is a container" in install()
    assert state(system) == "enabled"
    for command, expected in (("disable", "disabled"), ("mask", "masked")):
        system.check(f"systemctl {command} ascd")
        install()
        assert state(system) == expected


@pytest.mark.parametrize(("command", "expected"), [("disable", "enabled"), ("mask", "masked")])
def test_an_upgrade_from_the_release_enables_it(system, install, command, expected):
    install("release")
    system.check(f"systemctl {command} ascd")
    install()
    assert state(system) == expected
