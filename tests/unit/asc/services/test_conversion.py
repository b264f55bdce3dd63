"""A policy is converted to the nearest one for Landlock, and each difference is named."""

from dataclasses import replace
from pathlib import Path

import pytest

from asc.services.drafting.conversion import Terms, to_landlock, why_not_landlock
from policygen.landlock_abi import Abi
from policygen.metapolicy.document import Document
from policygen.metapolicy.landlock import (
    METADATA,
    check_expressible,
    is_allowed_everywhere,
    landlocked_families,
)
from policygen.metapolicy.landlock_sockets import socket_obstacles
from policygen.metapolicy.language import SHIPPED, parse_meta_policy
from policygen.metapolicy.shipped import without_header
from policygen.syscalls.operations import FILES, SOCKETS, Access, Family, numbers_in

ASKED = Terms(abi=Abi.UDP, may_trace=True, may_share=True)


def parsed(text):
    return parse_meta_policy(Document(Path("/etc/asc/shop.yaml"), text), is_stored=True)


class Converted:
    """Landlock must take the paths of every result, and a second conversion must change nothing."""

    def __init__(self, text, **changes):
        terms = replace(ASKED, **changes)
        result = to_landlock(parsed(text).document, terms, [])
        self.text, self.differences = result.document.content, "\n".join(result.differences)
        self.meta = parsed(self.text)
        assert self.meta.landlock
        assert to_landlock(result.document, terms, []).document.content == self.text
        for entry in self.meta.entries:
            for target in entry.targets if entry.families & landlocked_families(self.meta) else ():
                check_expressible(target, entry.line)

    def patterns(self, family, access):
        return {e.written for e in self.meta.entries if e.families & family and access in e.access}

    def denies(self, family):
        return numbers_in(family) <= self.meta.denied.keys()


def allowing(*entries, more=""):
    return f"version: 1\n{more}allow:\n" + "".join(f"  - {entry}\n" for entry in entries)


@pytest.mark.parametrize("name", ["nginx", "apache2", "php-fpm", "postgresql", "redis", "dnsmasq"])
def test_a_shipped_policy_leaves_no_rule_to_the_tracer(name):
    policy = Converted(without_header(SHIPPED / f"{name}.yaml").content)
    assert policy.meta.restricted_families & (FILES | SOCKETS) == FILES | SOCKETS
    assert [o for family in SOCKETS for o in socket_obstacles(policy.meta, family)] == []
    assert all(policy.denies(f) or is_allowed_everywhere(policy.meta, f) for f in METADATA)
    assert not {"/**", "/etc/**", "/proc/**", "/dev/**"} & policy.patterns(
        Family.OPEN, Access.WRITE
    )
    assert not {"/**", "/etc/**"} & policy.patterns(Family.OPEN, Access.READ)


def test_what_landlock_can_express_is_left_as_it_was_written():
    entries = (
        '{call: open, path: ["/srv/shop/**", /etc/shop.conf]}  # Ours.',
        "{call: bind, address: '*:80'}",
    )
    policy = Converted(allowing(*entries))
    assert all(f"  - {entry}\n" in policy.text for entry in entries)
    assert "not only" not in policy.differences.replace("and not only of the name", "")


def test_each_wider_rule_is_named():
    policy = Converted(
        allowing(
            '{call: open, path: "/var/log/shop/*.log", access: write}  # Ours.',
            "{call: bind, address: 127.0.0.1:6379}",
            "{call: connect, address: [10.0.0.7:5432, /run/db/db.sock]}",
        )
    )
    assert policy.patterns(Family.OPEN, Access.WRITE) == {"/var/log/shop/**"}
    assert policy.patterns(Family.BIND, Access.REACH) == {"*:6379"}
    assert policy.patterns(Family.CONNECT, Access.REACH) == {"*:5432", "/run/db/**"}
    assert "write /var/log/shop/**, not only /var/log/shop/*.log" in policy.differences
    assert "bind *:6379, not only 127.0.0.1:6379" in policy.differences
    assert "connect to *:5432, not only 10.0.0.7:5432" in policy.differences
    assert "connect to /run/db/**, not only /run/db/db.sock" in policy.differences
    assert "# Ours." in policy.text


def test_a_file_that_it_makes_anew_stays_readable():
    policy = Converted(allowing("{call: open, path: /run/shop/pid, access: [read, write]}"))
    assert policy.patterns(Family.OPEN, Access.READ) == {"/run/shop/**"}


def test_a_shared_directory_is_given_only_on_request():
    text = allowing("{call: open, path: /run/shop.pid, access: write}")
    assert "write /run/**, not only /run/shop.pid" in Converted(text).differences
    unasked = Converted(text, may_share=False)
    assert unasked.patterns(Family.OPEN, Access.WRITE) == set()
    assert Family.OPEN in unasked.meta.restricted
    assert "no longer write /run/shop.pid" in unasked.differences


@pytest.mark.parametrize("path", ["/etc/shop.conf", "/proc/self/oom_score_adj", "/shop.pid"])
def test_no_request_makes_the_system_writable(path):
    policy = Converted(allowing(f"{{call: open, path: {path}, access: write}}"))
    assert policy.patterns(Family.OPEN, Access.WRITE) == set()
    assert f"no longer write {path}" in policy.differences


def test_a_wildcard_in_a_shared_directory_stands_for_what_exists():
    policy = Converted(allowing('{call: open, path: "/etc/passw*d"}'))
    assert policy.patterns(Family.OPEN, Access.READ) == {"/etc/passwd"}
    assert "only what exists now" in policy.differences


@pytest.mark.parametrize("pattern", ["/etc/ssl*", "/etc"])
def test_a_directory_that_it_may_only_list_is_not_given_whole(pattern):
    assert Path(pattern.removesuffix("*")).is_dir()
    policy = Converted(allowing(f'{{call: open, path: "{pattern}"}}'))
    assert policy.patterns(Family.OPEN, Access.READ) == {"none"}
    assert f"no longer read {pattern}" in policy.differences


def test_a_part_of_open_becomes_all_writing():
    reading, removing = '{call: open, path: "/srv/shop/**"}', '{call: unlink, path: "/srv/shop/**"}'
    policy = Converted(allowing(reading, removing, "{call: mkdir, path: none}"))
    assert policy.patterns(Family.OPEN, Access.WRITE) == {"/srv/shop/**"}
    assert "write /srv/shop/**, not only unlink /srv/shop/**" in policy.differences


def test_a_change_to_files_is_denied_unless_the_service_makes_it():
    text = allowing('{call: open, path: "/srv/shop/**"}', '{call: chmod, path: "/run/shop/*"}')
    policy = Converted(text, changes=Family.UTIMES)
    assert [f for f in METADATA if policy.denies(f)] == [Family.CHOWN, Family.XATTR]
    assert is_allowed_everywhere(policy.meta, Family.CHMOD)
    assert is_allowed_everywhere(policy.meta, Family.UTIMES)
    assert "may call chmod, utimes on any file" in policy.differences
    assert "no longer call chown, xattr" in policy.differences


def test_a_family_that_only_require_names_stays_restricted():
    policy = Converted("version: 1\npaths: exact\nrequire: {open: [path], connect: [address]}\n")
    assert policy.meta.restricted_families == FILES | Family.CONNECT


def test_an_older_kernel_leaves_the_addresses_to_the_tracer_or_says_that_they_go():
    text = allowing('{call: open, path: "/srv/shop/**"}', "{call: bind, address: 127.0.0.1:80}")
    traced = Converted(text, abi=Abi.FILES)
    assert traced.patterns(Family.BIND, Access.REACH) == {"127.0.0.1:80"}
    untraced = Converted(text, abi=Abi.FILES, may_trace=False)
    assert untraced.meta.restricted_families == FILES
    assert "it may bind anywhere" in untraced.differences
    assert (traced.denies(Family.TRUNCATE), untraced.denies(Family.TRUNCATE)) == (False, True)


def test_line_ends_and_flow_style_survive():
    text = '{version: 1, allow: [{call: open, path: "/srv/shop/*.db"}]}\r\n# Ours.\r\n'
    policy = Converted(text)
    assert policy.patterns(Family.OPEN, Access.READ) == {"/srv/shop/**"}
    assert "# Ours.\r\n" in policy.text
    assert "\n" not in policy.text.replace("\r\n", "")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("version: 1\n", "no path or address rules"),
        (allowing("{call: open, path: /a}", more="on_violation: kill\n"), "on_violation"),
        (allowing("{call: open, path: /a, caller: main}"), "caller"),
        (allowing("{call: unlink, path: /a}"), "a part of `open`"),
        (allowing("{call: open, path: &a [/a]}", "{call: exec, path: *a}"), "anchors"),
    ],
)
def test_some_policies_have_no_form_for_landlock(text, why):
    assert why in why_not_landlock(parsed(text))
