"""No command overwrites a user's file with its output, or leaves a temporary file behind."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from asc.install.program import Settings, install
from asc.store.atomic_files import remove_leftovers, scratch_directory, staged
from policygen.errors import AscError
from policygen.metapolicy.language import MetaPolicy
from tests.support.paths import ASC
from tests.support.requirements import need
from tests.support.results import assert_one_line

HELLO = 'int main(void) { SAY("hello"); }'
# Each command is paired with the content of a user's file that resembles its output.
COMMANDS = {
    "install -o out app": "-----BEGIN PGP SIGNATURE-----\n",
    "install --unsealed -o out app": "#!/bin/sh\n",
    "show --html out app.asc": "<!DOCTYPE html>\n<title>Home</title>\n",
    "record -o out -- ./app": "asc-trace notes\n",
    "tandem --report out ./app ./app": '{\n  "version": 1\n}\n',
    "model --figure out": "<svg></svg>\n",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_replaces_only_its_own_kind(lab, command):
    lab.pair(HELLO)
    output = lab.write("out", COMMANDS[command])
    assert_one_line(lab.asc(*command.split()), 1, "out exists, and is not a ")
    assert output.read_text() == COMMANDS[command]

    output.write_text("")
    for _ in range(2):
        os.utime(output, (0, 0))
        lab.check(ASC, *command.split())
        assert (output.stat().st_size > 0, output.stat().st_mtime > 0) == (True, True)


def test_the_default_output_spares_a_signature_and_a_dangling_link(lab):
    program, output = lab.compile(HELLO), lab.write("app.asc", "signature")
    assert_one_line(lab.asc("install", program), 1, "is not a hardened program", "-o")
    assert output.read_text() == "signature"
    output.unlink()
    output.symlink_to("unmounted/file")
    assert_one_line(lab.asc("install", program), 1, "not a regular file")


def test_a_hardened_output_is_kept_if_it_alone_holds_its_original(lab):
    program = lab.use_own_store().compile(HELLO)
    lab.check(ASC, "install", "--in-place", "--meta", lab.meta("deny: [sync]"), program)
    before = program.read_bytes()
    result = lab.asc("install", "-o", program, lab.compile(HELLO, name="other"))
    assert Path(result.err.split()[-1]).read_bytes() == before
    assert "had the meta-policy" in result.err
    assert lab.asc("install", "-o", program, "other").err == ""


@pytest.mark.quick_cases("program")
@pytest.mark.parametrize("failure", ["when=1", "when=2"], ids=["record", "program"])
def test_a_failed_install_changes_neither_the_program_nor_the_store(lab, failure):
    program = lab.use_own_store().compile(HELLO)
    before = program.read_bytes()
    lab.harden(shutil.copy(program, lab / "analysed"))
    records = os.listdir(lab.store.programs)
    full = [need("strace"), "-o/dev/null", f"-einject=rename:error=ENOSPC:{failure}"]
    assert_one_line(lab.run(*full, ASC, "install", "--in-place", program), 1, "No space left")
    assert (program.read_bytes(), os.listdir(lab.store.programs)) == (before, records)


def test_a_program_that_changes_during_its_analysis_is_spared(lab):
    program, settings = lab.compile(HELLO), Settings(MetaPolicy(), lab.store)
    newer = program.read_bytes() + b"newer"
    with pytest.raises(AscError, match="changed during its analysis"):
        install(program, None, settings, lambda _: program.write_bytes(newer))
    assert program.read_bytes() == newer


def test_a_program_that_becomes_setuid_during_its_analysis_is_spared(lab):
    program, settings = lab.compile(HELLO), Settings(MetaPolicy(), lab.store)
    before = program.read_bytes()
    with pytest.raises(AscError, match="is setuid"):
        install(program, None, settings, lambda _: program.chmod(0o4755))
    assert program.read_bytes() == before


def test_the_backup_of_a_private_template_is_private(lab):
    program = lab.compile("int main(int count, char **words) { return open(words[1], 0); }")
    template = lab.write("app.asc.template.yaml", "# mine\n")
    template.chmod(0o600)
    assert lab.asc("install", "--meta", lab.meta("require: {open: [path]}"), program).status == 3
    backup = lab / f"{template.name}.~1~"
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == ("# mine\n", 0o600)


def leftovers(lab):
    return sorted(lab.directory.rglob(".asc-*"))


def test_a_killed_install_leaves_nothing_for_good(lab):
    program = lab.use_own_store().compile(HELLO)

    def kill_at(call):
        killer = [need("strace"), "-o/dev/null", f"-einject={call}:signal=KILL"]
        assert lab.run(*killer, ASC, "install", program).status == -signal.SIGKILL

    lab.harden(program)
    kill_at("fsync")
    assert leftovers(lab) == []
    kill_at("rename")
    assert len(leftovers(lab)) == 1
    lab.harden(program)
    assert leftovers(lab) == []


def test_only_abandoned_files_are_leftovers(lab):
    lab.pair(HELLO)[1].rename(lab / ".asc-x_3kq9zb")
    lab.write(".asc-staged-0123456789abcdef/store/key", "")
    settings = lab.write(".asc-settings", "mine")
    with staged(lab / "new", b"", 0o600) as file, scratch_directory(lab.directory) as directory:
        in_use = [file.named(), directory, settings]
        remove_leftovers(lab.directory)
        assert leftovers(lab) == sorted(in_use)
    assert leftovers(lab) == [settings]


def test_a_file_system_without_unnamed_files(lab):
    program, directory = lab.compile(HELLO), lab.workspace()
    like_nfs = [need("strace"), "-olog", "-P", directory, "-einject=openat:error=EOPNOTSUPP:when=2"]
    lab.check(*like_nfs, ASC, "install", "-o", directory / "out", program)
    assert "O_TMPFILE, 0600) = -1 EOPNOTSUPP" in (lab / "log").read_text()
    assert (lab.check(directory / "out"), os.listdir(directory)) == ("hello\n", ["out"])
