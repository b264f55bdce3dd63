"""The `derive` fixture, which hardens a program and exposes its policy."""

import pytest

from tests.support.results import policy_of


class DerivedPolicy:
    """A program's policy with `libraries: []`, after a check that the program works under it."""

    def __init__(self, lab, source, *flags, meta="", **options):
        self.original, self.hardened = lab.pair(
            source, "-s", *flags, meta=f"libraries: []\n{meta}", **options
        )
        self.output = lab.same(self.original, self.hardened)
        self.policy = policy_of(self.hardened)
        self.calls = set(self.policy["syscalls"])
        self.objects = {item["path"].rpartition("/")[2] for item in self.policy["objects"]}

    def values(self, call, position):
        """Returns an argument's values over all sites, or None if any site leaves it free."""
        sites = [site for site in self.policy["sites"] if site["call"] == call]
        lists = [site["arguments"].get(str(position)) for site in sites]
        return None if None in lists else {int(value, 16) for values in lists for value in values}


@pytest.fixture
def derive(lab):
    return lambda *arguments, **options: DerivedPolicy(lab, *arguments, **options)
