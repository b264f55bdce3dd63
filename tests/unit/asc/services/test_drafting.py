"""A drafted policy allows the service's next day, and nothing that isn't the service's."""

import os
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import pytest

from asc.services.drafting.texts import default_text, draft, learning_text
from asc.services.drafting.usage import Usage
from policygen.landlock_abi import Abi
from policygen.learning import service_directories
from policygen.metapolicy.document import Document
from policygen.metapolicy.landlock import METADATA, check_expressible, is_allowed_everywhere
from policygen.metapolicy.language import SHIPPED, parse_meta_policy
from policygen.metapolicy.libraries import Scope
from policygen.metapolicy.patterns import matches
from policygen.syscalls.operations import FILES, SOCKETS, Access, Family
from policygen.syscalls.table import NUMBERS

POLICY = Path("/etc/asc/shop.yaml")
ROOT = "/var/lib/asc/services/shop.service/1"
LIBRARY = "/usr/lib/x86_64-linux-gnu/libm.so.6"
SECRETS = ("/srv/secret/x", "/etc/shadow", "/home/user/x", "/etc/ssl/private/other.key")
SHOP = Usage("shop.service", (Path("/usr/sbin/shopd"),), (), 0, (), (), (), True, False)


def event(call, target=None, *access, rule="path", flags=0):
    arguments = ["0x0", "0x0", hex(flags), "0x1b6"]
    fields = {"call": call, "target": target, "access": list(access), "arguments": arguments}
    fields |= {"rule": rule, "pid": 4242, "program": f"{ROOT}/usr/sbin/shopd"}
    return {**fields, "caller": None, "reason": "a reason"}


def reads(path):
    return event("openat", path, "read")


def creates(path):
    return event("openat", path, "write", flags=os.O_WRONLY | os.O_CREAT)


def reaches(call, address):
    return event(call, address, "reach", rule="address")


def executes(path):
    return event("execve", path, "execute")


CHROOT = event("chroot", rule="bypass")
EXECUTES_ITSELF = executes(f"{ROOT}/usr/sbin/shopd")


class Drafted:
    """Every draft must parse without holes, and be what a second one would leave."""

    def __init__(self, *events, existing=None, base=None, **changes):
        usage = replace(SHOP, events=events, **changes)
        result = draft(usage, POLICY, existing, base)
        self.text, self.warnings = result.text, "\n".join(result.warnings)
        self.differences = "\n".join(result.differences)
        self.meta = parse_meta_policy(Document(POLICY, self.text), is_stored=True)
        assert draft(usage, POLICY, self.text).text == self.text
        for entry in self.meta.entries if self.meta.landlock else ():
            for target in entry.targets if entry.families & Family.OPEN else ():
                check_expressible(target, entry.line)

    def may(self, access, path, family=Family.OPEN):
        entries = [e for e in self.meta.entries if e.families & family and access in e.access]
        return any(isinstance(t, str) and matches(t, path) for e in entries for t in e.targets)

    def reads(self, path):
        return self.may(Access.READ, path)

    def writes(self, path):
        return self.may(Access.WRITE, path)

    def reaches(self, family, host, port):
        address = ip_address(host if ":" in host else f"::ffff:{host}")
        return any(
            address in target.hosts and target.first_port <= port <= target.last_port
            for entry in self.meta.entries
            for target in entry.targets
            if entry.families & family and not isinstance(target, str)
        )

    @property
    def denies_exec(self):
        return NUMBERS["execve"] in self.meta.denied


@pytest.mark.parametrize(
    ("seen", "later", "never"),
    [
        ("/etc/shop/conf.d/a.conf", "/etc/shop/sites/new", "/etc/other/a.conf"),
        ("/srv/site/css/a.css", "/srv/site/new/index.html", "/srv/other/a.css"),
        ("/srv/page.php", "/srv/new.php", "/srv/notes.txt"),
        ("/home/user/public/a", "/home/user/public/b/c", "/home/user/a"),
        ("/home/user/a.txt", "/home/user/a.txt", "/home/user/b.txt"),
        ("/etc/shop.conf", "/etc/shop.conf", "/etc/other.conf"),
        ("/etc/default/shop", "/etc/default/shop", "/etc/default/other"),
        ("/etc/ssl/certs/a.pem", "/etc/ssl/certs/b.pem", "/etc/ssl/other.pem"),
        ("/var/lib/private/shop/a", "/var/lib/private/shop/b", "/var/lib/private/other/a"),
        (
            "/run/credentials/shop.service/a",
            "/run/credentials/shop.service/b",
            "/run/credentials/x",
        ),
        ("/run/shop-61190/a", "/run/shop-64001/b", "/run/other/a"),
        ("/opt/shop-2.4.1/lib/a", "/opt/shop-2.5/lib/b", "/opt/shop-keys/a"),
        ("/proc/4711/stat", "/proc/99/stat", "/proc/99/environ"),
    ],
)
def test_a_read_is_widened_to_what_is_not_shared(seen, later, never):
    policy = Drafted(reads(seen))
    assert policy.reads(seen)
    assert policy.reads(later)
    assert not any(map(policy.reads, (never, *SECRETS)))
    assert not policy.writes(seen)


@pytest.mark.parametrize(
    ("seen", "later", "never"),
    [
        ("/var/lib/shop/tables/1/a", "/var/lib/shop/log/b", "/var/lib/other/a"),
        ("/var/log/shop.log", "/var/log/shop.log.1", "/var/log/other.log"),
        ("/run/shop.pid", "/run/shop.pid.new", "/run/other.pid"),
        ("/srv/site/uploads/a.png", "/srv/site/uploads/b/c.pdf", "/srv/site/index.php"),
        ("/tmp/shop.a8Xk2Q", "/tmp/shop.Zz01bb", "/tmp/other"),
    ],
)
def test_a_write_is_widened_no_further_than_its_data(seen, later, never):
    policy = Drafted(creates(seen))
    assert policy.writes(seen)
    assert policy.writes(later)
    assert not any(map(policy.writes, (never, *SECRETS)))


def test_a_guessed_directory_with_a_secret_is_not_allowed_as_a_whole(tmp_path):
    for name in ("app/main.py", "app/static/a.css", "app/.env"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    policy = Drafted(reads(f"{tmp_path}/app/main.py"), reads(f"{tmp_path}/app/static/a.css"))
    assert policy.reads(f"{tmp_path}/app/new.py")
    assert policy.reads(f"{tmp_path}/app/static/new.js")
    assert not policy.reads(f"{tmp_path}/app/.env")


def test_the_units_and_the_packages_directories_need_not_be_seen():
    files = "/etc /etc/shop /etc/ufw /var/lib /var/lib/shop /var/lib/shop/body /usr/share/shop"
    policy = Drafted(
        writable=(Path("/run/till"), Path("/var"), Path("/home/user"), Path("/usr/lib/till")),
        readable=(Path("/etc/till"),),
        package_files=tuple(map(Path, files.split())),
    )
    assert all(map(policy.writes, ("/var/lib/shop/body/1", "/run/till/pid")))
    assert all(map(policy.reads, ("/etc/shop/new", "/etc/till/new", "/usr/share/shop/a")))
    assert not any(map(policy.writes, ("/etc/shop/a", "/etc/till/a", "/usr/lib/till/a", "/tmp/a")))
    assert not any(map(policy.reads, ("/etc/ufw/a", "/var/lib/other/a", *SECRETS)))
    assert Drafted(has_private_tmp=True).writes("/tmp/a")


def test_only_the_start_may_read_a_sensitive_file():
    key = "/etc/ssl/private/shop.key"
    policy = Drafted(reads(key), creates("/etc/cron.d/x"), reads("/etc/shadow"), startup_events=2)
    assert policy.reads(key)
    assert f"sensitive file {key}" in policy.warnings
    assert not any(map(policy.reads, SECRETS))
    assert not policy.writes("/etc/cron.d/x")
    assert policy.text.count("# DECIDE") == policy.warnings.count("DECIDE") == 2


def test_a_renewed_certificate_stays_readable():
    policy = Drafted(reads("/etc/letsencrypt/archive/shop/privkey3.pem"), startup_events=1)
    assert policy.reads("/etc/letsencrypt/archive/shop/privkey4.pem")
    assert not policy.reads("/etc/letsencrypt/archive/other/privkey3.pem")


@pytest.mark.parametrize(
    "name", ['a"\n  - {call: open, path: "/**"}\n#', "*", "**", "a ", "\udcff"]
)
@pytest.mark.parametrize("directory", ["/etc", "/srv/.ssh", "/srv"])
def test_an_odd_name_stays_a_name(directory, name):
    path = f"{directory}/{name}"
    policy = Drafted(reads(path), creates(path), reads(f"{path}/a"), unit=f"{name}.service")
    assert not any(map(policy.reads, SECRETS))
    assert not any(map(policy.writes, SECRETS))


def test_addresses_outlive_a_change_of_the_network():
    policy = Drafted(
        reaches("bind", "192.168.1.5:8080"),
        reaches("bind", "127.0.0.1:9090"),
        reaches("connect", "10.0.0.7:5432"),
        reaches("connect", "169.254.169.254:80"),
    )
    assert policy.reaches(Family.BIND, "192.168.1.6", 8080)
    assert policy.reaches(Family.BIND, "::1", 9090)
    assert not policy.reaches(Family.BIND, "0.0.0.0", 9090)
    assert policy.reaches(Family.CONNECT, "10.9.9.9", 53)
    assert policy.reaches(Family.CONNECT, "10.0.0.7", 5432)
    assert not policy.reaches(Family.CONNECT, "10.0.0.8", 5432)
    assert not policy.reaches(Family.CONNECT, "169.254.169.254", 80)


def test_a_datagram_server_may_answer_any_client():
    assert Drafted(reaches("sendto", "127.0.0.1:40000")).reaches(Family.CONNECT, "10.1.1.1", 2000)
    assert not Drafted(reaches("sendto", "127.0.0.1:8125")).reaches(
        Family.CONNECT, "10.1.1.1", 8125
    )


def test_a_resolver_may_ask_from_any_port():
    policy = Drafted(*(reaches("bind", f"0.0.0.0:{port}") for port in range(40000, 40100)))
    assert policy.reaches(Family.BIND, "::", 2000)
    assert not policy.reaches(Family.BIND, "::", 22)
    assert policy.text.count("call: bind") == 1


def test_a_directory_with_the_units_name_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(service_directories, "_FOR_DATA", (str(tmp_path),))
    (tmp_path / "shop").mkdir()
    policy = Drafted(creates(f"{tmp_path}/shop/session.key"), creates(f"{tmp_path}/till/a.key"))
    assert policy.writes(f"{tmp_path}/shop/session.key")
    assert not policy.writes(f"{tmp_path}/till/a.key")


def test_the_programs_that_it_has_executed_are_its_children():
    assert Drafted().meta.children.paths == {}
    policy = Drafted(executes("/usr/bin/gzip"))
    assert list(policy.meta.children.paths) == ["/usr/bin/gzip"]
    assert Family.EXEC not in policy.meta.restricted


def test_one_helper_of_its_own_brings_the_others():
    programs = tuple(map(Path, ("/usr/bin/env", "/usr/bin/sort", "/usr/bin/uniq")))
    assert Drafted(programs=programs).meta.children.paths == {}
    policy = Drafted(executes(f"{ROOT}/usr/bin/sort"), programs=programs)
    assert list(policy.meta.children.paths) == ["/usr/bin/sort", "/usr/bin/uniq"]


def test_a_service_that_executes_itself_keeps_the_tracer_if_it_may():
    policy = Drafted(EXECUTES_ITSELF, executes("/usr/bin/gzip"))
    assert not policy.meta.children
    assert [e.written for e in policy.meta.entries if e.families == Family.EXEC] == [
        "/usr/bin/gzip"
    ]
    assert Drafted(EXECUTES_ITSELF, may_trace=False).meta.children.paths == {}


def test_the_administrators_text_is_kept():
    existing = """\
# Ours.
version: 1
allow:
  - {call: open, path: "/var/lib/shop/*.db", access: [read, write]}  # No more than this.
  - {call: open, path: FILL-IN}
"""
    policy = Drafted(
        creates("/var/lib/shop/a.db"),
        reads("/srv/site/a"),
        reaches("bind", "0.0.0.0:80"),
        writable=(Path("/var/lib/shop"),),
        existing=existing,
    )
    assert policy.text.startswith(existing.replace("FILL-IN", "none"))
    assert policy.reads("/srv/site/b")
    assert not policy.writes("/var/lib/shop/other")
    assert policy.meta.restricted_families == FILES


def test_a_text_without_rules_gains_them():
    policy = Drafted(reads("/srv/site/a"), existing="{version: 1, deny: [exec, ptrace]}  # Ours.")
    assert "# Ours." in policy.text
    assert policy.denies_exec
    assert policy.meta.restricted_families == FILES | SOCKETS


@pytest.mark.parametrize("has_ports", [True, False])
@pytest.mark.parametrize(
    ("events", "may_trace", "why"),
    [([CHROOT], True, "it calls chroot"), ([], False, "the unit forbids ptrace")],
)
def test_landlock_stands_in_for_the_tracer(events, may_trace, why, has_ports):
    uses = [creates("/run/shop/pid"), reads("/proc/self/stat"), reaches("bind", "127.0.0.1:80")]
    uses += [creates("/run/shop.pid"), event("fchmod", rule="deny")]
    policy = Drafted(
        *events, *uses, may_trace=may_trace, landlock_abi=Abi.UDP if has_ports else Abi.TCP
    )
    assert policy.meta.landlock
    assert why in policy.text
    assert policy.meta.restricted_families == FILES | (SOCKETS if has_ports else FILES)
    assert policy.reaches(Family.BIND, "10.1.1.1", 80) == has_ports
    assert not policy.reaches(Family.BIND, "127.0.0.1", 81)
    assert policy.writes("/run/shop/new")
    assert policy.reads("/proc/self/stat")
    assert not policy.writes("/run/other.pid")
    assert "only with all of /run" in policy.warnings
    assert [f for f in METADATA if is_allowed_everywhere(policy.meta, f)] == [Family.CHMOD]
    assert NUMBERS["fchown"] in policy.meta.denied
    assert ("bind anywhere" in policy.differences) != has_ports


def test_one_socket_does_not_bring_all_of_a_shared_directory():
    uses = [reaches("connect", path) for path in ("/run/db.sock", "/run/cache/cache.sock")]
    policy = Drafted(*uses, may_trace=False, landlock_abi=Abi.UDP)
    assert policy.may(Access.REACH, "/run/cache/cache.sock", Family.CONNECT)
    assert not policy.may(Access.REACH, "/run/docker.sock", Family.CONNECT)
    assert "/run/db.sock only with all of /run" in policy.warnings


def test_ascd_gives_a_unit_without_ptrace_an_exact_policy():
    policy = Drafted(creates("/run/shop.pid"), may_trace=False, has_kernel=True)
    assert not policy.meta.landlock
    assert policy.writes("/run/shop.pid")
    assert not Drafted(base=SHIPPED / "redis.yaml", may_trace=False, has_kernel=True).meta.landlock


@pytest.mark.parametrize(
    ("events", "changes", "why"),
    [
        ([], {"opens_sessions": True}, "sessions"),
        ([event("mount", rule="bypass")], {}, "mounts"),
        ([], {"existing": "version: 1\nio_uring: allow\n"}, "io_uring"),
    ],
)
def test_some_services_can_have_no_rules(events, changes, why):
    policy = Drafted(reads("/srv/site/a"), *events, **changes)
    assert not policy.meta.restricted
    assert not policy.denies_exec
    assert why in policy.text
    assert why in policy.warnings


def test_the_reason_for_no_rules_goes_when_it_no_longer_holds():
    earlier = Drafted(event("mount", rule="bypass")).text + "# Ours.\n"
    policy = Drafted(existing=earlier)
    assert policy.meta.restricted
    assert "mounts" not in policy.text
    assert "# Ours." in policy.text


def test_all_of_etc_is_the_administrators_decision():
    policy = Drafted(CHROOT, EXECUTES_ITSELF)
    assert "/etc/passwd" in policy.warnings
    assert not policy.reads("/etc/shadow")


def test_an_administrators_back_end_is_kept_with_a_warning():
    policy = Drafted(CHROOT, existing='version: 1\nallow: [{call: open, path: "/srv/*.txt"}]')
    assert not policy.meta.landlock
    assert "needs --landlock" in policy.warnings


def test_a_missed_library_is_added_but_closes_no_open_program():
    loads = event("openat", LIBRARY, rule="load")
    libraries = Drafted(loads).meta.libraries
    assert (libraries.scope, libraries.listed) == (Scope.INSTALLED, (LIBRARY,))
    assert Drafted().meta.libraries.scope == Scope.AUTOMATIC
    assert Drafted(loads, has_open_program=True).meta.libraries.scope == Scope.AUTOMATIC
    assert Drafted(loads, existing="version: 1\nlibraries: any").meta.libraries.scope == Scope.ANY


@pytest.mark.parametrize(
    ("program", "directory", "is_landlocked"),
    [
        ("/usr/sbin/nginx", "/var/lib/nginx/body", False),
        ("/usr/sbin/apache2", "/var/log/apache2", False),
        ("/usr/lib/postgresql/17/bin/postgres", "/var/lib/postgresql/17/main", False),
        ("/usr/sbin/php-fpm8.4", "/var/lib/php/sessions", False),
        ("/usr/sbin/dnsmasq", "/run/dnsmasq", False),
        ("/usr/bin/redis-server", "/var/lib/redis", False),
        ("/usr/sbin/haproxy", "/var/lib/haproxy", True),
        ("/usr/lib/postfix/sbin/master", "/var/spool/postfix", True),
    ],
)
def test_a_shipped_policy_is_the_start(program, directory, is_landlocked):
    policy = Drafted(programs=(Path(program),), existing=default_text(SHOP.unit))
    assert policy.writes(f"{directory}/new")
    assert bool(policy.meta.landlock) == is_landlocked
    assert not any(map(policy.reads, ("/srv/secret/x", "/home/user/x", "/var/backups/x")))
    assert not any(map(policy.writes, SECRETS))
    assert is_landlocked or not any(map(policy.reads, SECRETS))


def test_a_shipped_policy_is_fitted_to_a_unit_that_forbids_ptrace():
    policy = Drafted(base=SHIPPED / "redis.yaml", may_trace=False, landlock_abi=Abi.UDP)
    assert policy.meta.landlock
    assert policy.denies_exec
    assert policy.meta.restricted_families == FILES | SOCKETS
    assert "it may bind *:6379, not only" in policy.differences
    assert all(map(policy.writes, ("/var/lib/redis/dump.rdb", "/var/log/redis/new.log")))
    assert not policy.writes("/proc/sys/kernel/core_pattern")
    assert not any(map(policy.reads, SECRETS))


def test_a_shipped_policy_does_not_deny_what_the_service_has_done():
    policy = Drafted(event("execve", rule="deny"), base=SHIPPED / "redis.yaml")
    assert not policy.denies_exec
    assert NUMBERS["ptrace"] in policy.meta.denied
    assert policy.writes("/var/lib/redis/dump.rdb")


def test_the_learning_text_logs_everything_and_keeps_what_decides_the_code():
    existing = "version: 1\nlibraries:\n- installed\nsymbols: [getsid]\npaths: landlock\n"
    existing += 'allow: [{call: open, path: "/**"}]'
    meta = parse_meta_policy(Document(POLICY, learning_text(existing)))
    assert meta.restricted_families == FILES | SOCKETS | Family.EXEC
    assert not meta.landlock
    assert not any(entry.allows_something for entry in meta.entries)
    assert (meta.libraries.scope, meta.symbols) == (Scope.INSTALLED, ("getsid",))
    assert parse_meta_policy(
        Document(POLICY, learning_text("version: 1\nio_uring: allow"))
    ).io_uring


def test_the_default_text_has_no_key_but_its_version():
    assert len(Document(POLICY, default_text("a\ndeny: [exec]")).root.value) == 1
