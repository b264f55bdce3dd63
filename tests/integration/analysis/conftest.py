import pytest

from tests.support.results import policy_of


class Derived:
    """A program's policy with `libraries: []`, once it is seen to work under that."""

    def __init__(self, lab, source, *flags, meta="", **options):
        self.original, self.hardened = lab.pair(
            source, "-s", *flags, meta=f"libraries: []\n{meta}", **options
        )
        self.output = lab.same(self.original, self.hardened)
        self.policy = policy_of(self.hardened)
        self.calls = set(self.policy["syscalls"])
        self.objects = {item["path"].rpartition("/")[2] for item in self.policy["objects"]}

    def values(self, call, position):
        """Over all sites, or None if one of them leaves the argument free."""
        sites = [site for site in self.policy["sites"] if site["call"] == call]
        lists = [site["arguments"].get(str(position)) for site in sites]
        return None if None in lists else {int(value, 16) for values in lists for value in values}


@pytest.fixture
def derive(lab):
    return lambda *arguments, **options: Derived(lab, *arguments, **options)
