"""Under each check, Debian's programs give their usual output and raise no alarm."""

import random
from pathlib import Path

import pytest

from tests.integration.epochs.modes import MODES, SECRET, TAINT, harden
from tests.support.requirements import need

SQL = """
create table words(word text); create index by_word on words(word);
insert into words select printf('%x', value * 7919 % 1013) from generate_series(1, 3000);
select count(distinct word), avg(length(word)) / 3, date('now') > '2000' from words;
"""
PERL = r"""
$count{$_}++ for /(\w+)/g;
END { print join(" ", (sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count)[0 .. 9]), "\n" }
"""
COMMANDS = {
    "gzip": "$0 -kn text && cksum text.gz && $0 -dc text.gz",
    "bzip2": "$0 -k text && cksum text.bz2 && $0 -dc text.bz2",
    "xz": "$0 -T1 -1k text && cksum text.xz && $0 -T1 -dc text.xz",
    "sqlite3": "$0 words.db < queries",
    "perl": "$0 -MPOSIX -n script text",
}


@pytest.mark.quick_cases("gzip-taint-parallel", "gzip-secret-parallel", "bzip2-taint-logged")
@pytest.mark.parametrize(
    ("check", "mode"),
    [pytest.param(TAINT, mode, id=f"taint-{mode}") for mode in MODES]
    + [pytest.param(SECRET, mode, id=f"secret-{mode}") for mode in ("parallel", "sequential")],
)
@pytest.mark.parametrize("name", COMMANDS)
def test_a_program_behaves_as_before(lab, name, check, mode):
    original, generator = Path(need(name)), random.Random(0)
    words = [generator.randbytes(generator.randint(1, 4)).hex() for _ in range(2000)]
    text = " ".join(generator.choices(words, k=20_000))

    def run(program):
        directory = lab.workspace()
        for file, content in {"text": text, "queries": SQL, "script": PERL}.items():
            (directory / file).write_text(content)
        return lab.run("sh", "-c", COMMANDS[name], program, cwd=directory)

    expected = run(original)
    assert (expected.status, expected.err) == (0, "")
    assert run(harden(lab, original, check, mode=mode, more="epoch: 5")) == expected
