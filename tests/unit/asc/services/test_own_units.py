"""asc's sockets come up on a host without its package, whatever an earlier asc has left running."""

import pytest

from asc.services import own_units
from policygen.errors import AscError

AUDIT, COLLECTOR = "asc-audit.socket", "asc-journal.service"


@pytest.mark.parametrize("is_masked", [False, True])
def test_the_audit_socket_never_stops_a_command(tmp_path, monkeypatch, is_masked):
    active = {COLLECTOR}

    def systemctl(_, verb, *units):
        if verb == "stop":
            active.difference_update(units)
        elif AUDIT in units and (is_masked or COLLECTOR in active):
            raise AscError("the job has failed", "see the journal")
        else:
            active.update(units)

    monkeypatch.setattr(own_units, "UNITS", tmp_path)
    monkeypatch.setattr(own_units, "run", systemctl)
    monkeypatch.setattr(own_units, "reload_unit_files", lambda: None)
    own_units.install_own_units()
    assert active >= {"asc-journal.socket", "asc-refresh.socket"}
    assert (AUDIT in active) != is_masked
