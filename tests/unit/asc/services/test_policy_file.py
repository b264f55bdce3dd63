"""`--landlock` under a kernel whose Landlock takes no address rules."""

import pytest

from asc.services import policy_file
from asc.services.policy_file import Choice, landlock_offer, with_landlock
from asc.store.services import Deployment, Service
from asc.store.store import Store
from policygen.errors import AscError
from policygen.landlock_abi import Abi
from policygen.syscalls.operations import FILES, Family

PORT = 'version: 1\nallow:\n  - {call: bind, address: "*:80"}\n'
BOTH = PORT + '  - {call: open, path: "/srv/shop/**"}\n'


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setattr(policy_file, "landlock_abi", lambda: Abi.FILES)
    return Service(Store(tmp_path), "shop.service")


@pytest.mark.parametrize(("chroots", "restricted"), [(False, FILES | Family.BIND), (True, FILES)])
def test_a_service_that_calls_chroot_keeps_no_rule_for_the_tracer(service, chroots, restricted):
    choice = with_landlock(service, Choice(BOTH, has_bypasses=chroots), allows_ptrace=True)
    assert policy_file.parsed(service, choice.text).restricted_families == restricted
    assert ("it may bind anywhere" in choice.differences) == chroots


def test_nothing_is_offered_if_landlock_would_take_no_rule(service):
    def offer(text):
        return landlock_offer(service, Deployment(1, (), "", text, may_add_ptrace=True))

    assert offer(BOTH)
    assert offer(PORT) is None
    with pytest.raises(AscError, match="only address rules"):
        with_landlock(service, Choice(PORT), allows_ptrace=True)
