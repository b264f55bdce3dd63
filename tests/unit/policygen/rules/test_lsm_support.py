"""The LSM is given only the rules that it can enforce exactly."""

import pytest

from policygen.policy.rules import Clause, Constant, RuleSet
from policygen.rules.lsm_support import kernel_obstacles
from policygen.syscalls.operations import Access, Family


def obstacles(target, family, access):
    clause = Clause(target, "meta.yaml:2", family, access)
    return "".join(kernel_obstacles(RuleSet({family: "meta.yaml:2"}, allowances=(clause,))))


@pytest.mark.parametrize(
    ("name", "may_be_script"), [("elf", False), ("script", True), ("missing", True), ("el*", True)]
)
def test_only_a_known_elf_file_may_be_executed(tmp_path, name, may_be_script):
    (tmp_path / "elf").write_bytes(b"\x7fELF")
    (tmp_path / "script").write_text("#!/bin/sh\n")
    found = obstacles(f"{tmp_path}/{name}", Family.EXEC, Access.EXECUTE)
    assert ("may be a script" in found) == may_be_script


def test_a_constant_without_a_last_name_can_only_be_opened():
    assert not obstacles(Constant("a/.."), Family.OPEN, Access.READ)
    assert "can't tell where" in obstacles(Constant("a/.."), Family.UNLINK, Access.WRITE)
