"""An upgrade from the last release, which shipped ascd disabled."""

import pytest

from tests.system.distributions.own_package import released_package
from tests.system.vm.host import UPGRADE_ASC, assert_no_unit_failed, loaded_lsms, virtual_host


@pytest.mark.slow
def test_it_starts_ascd():
    with virtual_host(package=released_package()) as host:
        machine = host.container
        assert loaded_lsms(machine) == set()
        machine.check(UPGRADE_ASC)
        machine.check("systemctl is-enabled ascd; systemctl is-active ascd")
        assert len(loaded_lsms(machine)) == 1
        assert_no_unit_failed(machine)

        machine.check("systemctl disable --now ascd")
        assert "run `systemctl enable --now ascd`" in machine.check("asc status")
