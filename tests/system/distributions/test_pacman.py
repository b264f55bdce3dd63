"""Debian's own pacman has an empty database, so the system's dependencies are left unchecked."""

from tests.system.distributions.sample_package import assert_enforced, states, unpack_source

PACMAN = "pacman --noconfirm"


def test_a_packages_life(system):
    # It would look for mount points, and a chroot has none.
    system.check("sed -i /^CheckSpace/d /etc/pacman.conf")
    system.check("PKGEXT=.pkg.tar /srv/packaging/pack pacman /srv/stage out", as_user=True)
    system.check(f"{PACMAN} -Udd /home/user/out/asc-*")
    for version in (1, 2):
        unpack_source(system, str(version), version)
        system.check(f"cd {version}; makepkg --nodeps", as_user=True)

    system.check(f"{PACMAN} -U /home/user/1/*.pkg.tar*")
    assert_enforced(system, 1)
    assert "gained getsid" in system.check(f"{PACMAN} -U /home/user/2/libversion-*.pkg.tar*")
    assert_enforced(system, 2)
    assert system.check("pacman -Qkk sample").endswith(" 0 altered files\n")

    refused = system.run(f"{PACMAN} -R asc")
    assert refused.status != 0
    assert "required by sample" in refused.out + refused.err
    system.check(f"{PACMAN} -R sample")
    assert states(system) == {}
