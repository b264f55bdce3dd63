"""asc show --why."""

import json
from pathlib import Path

import pytest

from asc.explain.call_chains import Chains, all_routes
from asc.store.programs import read_hardened
from policygen.policy import Role
from tests.support.requirements import need
from tests.support.results import assert_one_line

SOURCE = """
#include <sys/socket.h>
#define STEP __attribute__((noipa)) long
STEP nap(void) { return RAW_CALL(SYS_alarm, 7, 0); }
STEP near(void) { return nap() + 1; }
STEP far(void) { return near() + 1; }
STEP flush(void) { return RAW_CALL(SYS_sync, 0, 0); }
STEP wrapper(long number) { return RAW_CALL(number, 0, 0); }
STEP asks_parent(void) { return wrapper(SYS_getppid) + 1; }
STEP asks_session(void) { return wrapper(SYS_getsid) + 1; }
STEP make(int family) { return RAW_CALL(SYS_socket, family, SOCK_STREAM | SOCK_CLOEXEC); }
STEP local(void) { return make(AF_UNIX) + 1; }
STEP remote(void) { return make(AF_INET) + 1; }
STEP waits(void) { return RAW_CALL(SYS_nanosleep, 0, 0); }
__attribute__((constructor)) void early(void) { RAW_CALL(SYS_getpgrp, 0, 0); }
long (*volatile hook)(void);
int main(int count, char **arguments) {
    hook = count > 8 ? nap : flush;
    return far() + hook() + asks_parent() + asks_session() + local() + remote() + waits();
}
"""


@pytest.fixture(scope="module")
def hardened(shared_lab):
    original, hardened = shared_lab.pair(SOURCE, meta="deny: [getsid]")
    original.unlink()
    return hardened


def why(lab, hardened, call):
    return json.loads(lab.asc("show", "--json", "--why", call, hardened).out)["calls"]


def own_chains(answer):
    return [c for site in answer["sites"] if site["object"] == "app" for c in site["chains"]]


def names(chain):
    return [step["name"] for step in chain["steps"]]


def test_a_chain_prefers_calls_to_a_shorter_route_by_pointer(lab, hardened):
    (answer,) = why(lab, hardened, "alarm")
    (chain,) = own_chains(answer)
    assert (answer["allowed"], names(chain)) == (True, ["_start", "main", "far", "near", "nap"])
    assert [step["reached_by"] for step in chain["steps"]] == ["root", "pointer", *["call"] * 3]

    first, blank, *steps, site, argument = lab.asc("show", "--why", "alarm", hardened).out.split(
        "\n"
    )[:-1]
    assert (first, blank) == ("alarm: allowed at 1 site", "")
    assert steps[0].endswith("_start (the entry point)")
    assert [line.split()[-1] for line in steps[1:]] == names(chain)[1:]
    assert site.split() == ["makes", f"app+{answer['sites'][0]['address']}", "alarm"]
    assert argument.strip() == "arg0 = 0x7"


def test_a_function_that_only_a_pointer_or_the_loader_leads_to(lab, hardened):
    (chain,) = own_chains(*why(lab, hardened, "sync"))
    assert (names(chain)[-2:], chain["steps"][-1]["reached_by"]) == (["main", "flush"], "pointer")
    (chain,) = own_chains(*why(lab, hardened, "getpgrp"))
    assert names(chain)[-1] == "early"
    assert "the loader runs it" in chain["steps"][0]["root"]


def test_a_chain_through_a_wrapper_passes_whoever_asks_for_that_call(lab, hardened):
    for call, asker in (("getppid", "asks_parent"), ("getsid", "asks_session")):
        (chain,) = own_chains(*why(lab, hardened, call))
        assert names(chain)[-2:] == [asker, "wrapper"]


def test_each_socket_family_has_its_own_chain(lab, hardened):
    chains = {names(c)[-2]: c["symbolic"] for c in own_chains(*why(lab, hardened, "socket"))}
    assert {name: own["0"] for name, own in chains.items()} == {
        "local": ["AF_UNIX"],
        "remote": ["AF_INET"],
    }
    assert chains["local"]["1"] == ["SOCK_STREAM|SOCK_CLOEXEC"]


@pytest.mark.parametrize(
    ("call", "allowed", "phrases"),
    [
        ("reboot", False, ["reboot: not allowed: no code"]),
        ("SYS_Reboot", False, ["reboot: not allowed"]),
        ("37", True, ["alarm: allowed"]),
        ("getsid", False, ["meta.yaml:2 denies it", "EACCES", "asks_session"]),
        ("io_uring_setup", False, ["ENOSYS"]),
        ("clock_gettime", True, ["vDSO"]),
        ("restart_syscall", True, ["resume", "nanosleep", "waits"]),
        ("pgrp", None, ["did you mean `getpgrp`"]),
        ("", None, ["the families are", "network"]),
    ],
)
def test_each_kind_of_answer(lab, hardened, call, allowed, phrases):
    result = lab.asc("show", "--why", call, hardened)
    if allowed is None:
        assert_one_line(result, 1, *phrases)
        return
    assert [phrase for phrase in phrases if phrase not in result.out] == []
    assert why(lab, hardened, call)[0]["allowed"] == allowed


def test_a_family(lab, hardened):
    answers = {answer["call"]: answer["allowed"] for answer in why(lab, hardened, "network")}
    assert answers.keys() == {"socket", "connect", "bind", "listen", "accept", "accept4"}
    assert (answers["socket"], answers["listen"]) == (True, False)


def test_a_call_that_libc_makes_under_another_name(lab):
    _, hardened = lab.pair("int main(void) { return fork(); }")
    assert "see clone" in lab.asc("show", "--why", "fork", hardened).out


def test_a_call_that_only_an_open_site_allows(lab):
    source = """
    __attribute__((noipa)) long sure(void) { return syscall(SYS_getppid); }
    __attribute__((noipa)) long unsure(char *text) { return syscall(atoi(text)); }
    __attribute__((noipa)) long outer(char *text) { return unsure(text) + 1; }
    int main(int count, char **arguments) { return sure() + outer(arguments[1]); }
    """
    (answer,) = why(lab, lab.pair(source)[1], "reboot")
    assert answer["allowed"]
    assert "only through 1 site that may make any call" in answer["verdict"]
    ((chain,),) = (site["chains"] for site in answer["sites"])
    assert names(chain)[-3:] == ["outer", "unsure", "syscall"]


def test_every_site_has_a_chain_from_a_root_and_all_take_little_room(lab):
    hardened = read_hardened(path := lab.harden(Path(need("gzip"))))
    chains, policy = Chains(hardened), hardened.policy
    for route in all_routes(policy):
        if route.item.role != Role.VDSO:
            first, *_, last = (policy.links[i] for i in chains.indexes(route.link) * 2)
            assert first.root
            assert (last.object, last.address < route.grant.site) == (str(route.item.path), True)
    assert len(path.read_bytes().partition(b'"chains":"')[2].partition(b'"')[0]) in range(1, 4096)


def test_debug_files_name_stripped_code_only_while_it_is_unchanged(lab, monkeypatch):
    source = """
    __attribute__((noipa)) static long secret(void) { return RAW_CALL(SYS_alarm, %d, 0); }
    long visible(void) { return secret() + 1; }
    """
    build_id = "-Wl,--build-id=0xabcdef12"
    library = lab.library("libown.so", source % 1, build_id)
    (lab / "debug/ab").mkdir(parents=True)
    lab.check("objcopy", "--only-keep-debug", library, "debug/ab/cdef12.debug")
    lab.check("strip", library)
    _, path = lab.pair("long visible(void); int main(void) { return visible(); }", library)

    def last_name():
        hardened = read_hardened(path)
        (route,) = (route for route in all_routes(hardened.policy) if route.item.path == library)
        return Chains(hardened).steps(route)[-1].name

    assert last_name() is None
    monkeypatch.setattr("policygen.elf.debug_file.DEBUG_FILES", lab / "debug")
    assert last_name() == "secret"
    lab.library("libown.so", source % 2, build_id)
    assert last_name() is None
    library.unlink()
    assert last_name() is None
