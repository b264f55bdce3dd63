"""Landlock takes an address only if it can allow just that, and for as long as the program runs."""

import pytest

from policygen.metapolicy.landlock_sockets import socket_obstacles, takes_address, wider_address
from policygen.metapolicy.language import read_meta_policy
from policygen.syscalls.operations import Family


def entry_for(lab, call, address):
    meta = lab.meta(f'allow: [{{call: {call}, address: "{address}"}}]')
    return read_meta_policy(meta).entries[0]


@pytest.mark.parametrize(
    ("call", "address", "wider"),
    [
        ("connect", "*:443", "*:443"),
        ("bind", "*:8000-8099", "*:8000-8099"),
        ("bind", "*:*", "*:*"),
        ("connect", "127.0.0.1:6379", "*:6379"),
        ("connect", "0.0.0.0/0:80", "*:80"),
        ("connect", "10.0.0.1", "*:*"),
        ("bind", "*:1024-65535", "*:*"),
        ("bind", "/srv/a/**", "/srv/a/**"),
        ("connect", "/srv/a/b.sock", "/srv/a/**"),
        ("connect", "/srv/*/b.sock", "/srv/**"),
        ("connect", "/b.sock", "/**"),
        ("connect", "/run/systemd/notify", "/run/systemd/notify"),
        ("bind", "/run/systemd/notify", "/run/systemd/**"),
        ("connect", "@name", None),
        ("connect", "family:40", None),
    ],
)
def test_the_narrowest_address_that_it_takes(lab, call, address, wider):
    entry = entry_for(lab, call, address)
    assert wider_address(entry.targets[0], entry.families) == wider
    assert takes_address(entry.targets[0], entry.families) == (wider == address)
    assert not wider or takes_address(entry_for(lab, call, wider).targets[0], entry.families)


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ('allow: [{call: connect, address: "*:80", caller: main}]', "`caller`"),
        ("require: {connect: [caller, address]}", "`caller`"),
        ("on_violation: kill\nrequire: {connect: [address]}", "kill"),
    ],
)
def test_what_else_keeps_a_family_from_it(lab, rules, phrase):
    (obstacle,) = socket_obstacles(read_meta_policy(lab.meta(rules)), Family.CONNECT)
    assert phrase in obstacle
