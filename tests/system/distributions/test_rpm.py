"""Debian's own rpm has an empty database, so the system's dependencies are left unchecked."""

from tests.system.distributions.sample_package import (
    assert_by_numbers,
    assert_enforced,
    states,
    unpack_source,
)

RPM = "rpm --force-debian"
PACKAGES = "/home/user/rpmbuild/RPMS/x86_64"


def test_a_packages_life(system):
    system.check("/srv/packaging/pack rpm /srv/stage out", as_user=True)
    system.check(f"{RPM} --install --nodeps /home/user/out/asc-*.rpm")
    for version in (1, 2):
        unpack_source(system, str(version), version)
        build = f'cd {version}; rpmbuild -bb --define "_sourcedir $PWD" sample.spec'
        system.check(build, as_user=True)
    assert "asc" not in system.check(f"rpm -qp --requires {PACKAGES}/libversion-1-*").split()

    system.check(f"{RPM} --install --nodeps --notriggers {PACKAGES}/*-1-1.*")
    assert_by_numbers(system, 1)
    system.check(f"{RPM} --reinstall --nodeps {PACKAGES}/sample-1-1.*")
    assert_enforced(system, 1)

    assert "gained getsid" in system.check(f"{RPM} --upgrade --nodeps {PACKAGES}/libversion-2-*")
    assert_enforced(system, 2)
    assert system.check("rpm --verify --nodeps asc sample libversion") == ""

    refused = system.run(f"{RPM} --erase asc")
    assert refused.status != 0
    assert "asc is needed by (installed) sample" in refused.err
    system.check(f"{RPM} --erase sample")
    assert states(system) == {}
    system.check(f"{RPM} --erase asc")
