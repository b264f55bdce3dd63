"""Runs the commands of the README and the guides, and compares their output with the page's.

Each page runs in one shell, in a new directory with a copy of samples/ and a store of its own.

- A `sh` block must succeed, and its output is not compared.
- In a `console` block, each line that starts with `$ ` is a command, and its output follows. The
  command must succeed unless the next one is `echo $?`.
- In that output, `...` matches any text, and a number matches any number, since counts and
  addresses vary. A number that stands alone on its line, such as an exit status, must be exact.
- A block that can't run here comes after `<!-- tested by: PATH -->`, which names the test that
  covers it. `<!-- whole page tested by: PATH -->` does the same for a page.
"""

import re
import shutil
from dataclasses import dataclass

import pytest

from benchmarks.harness.servers import free_port
from tests.support.paths import ASC, CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/guides/*.md"))]
BLOCK = re.compile(r"(<!-- tested by: \S+ -->\n)?^```(sh|console)\n(.*?)^```", re.M | re.S)
# This covers counts, process ids, addresses and the ids of events.
NUMBER = r"\b(?:0x[0-9a-f]+|[0-9a-f]{8}|\d+)\b"
SHOW_STATUS = "echo $?"
END_OF_STEP = "\x1e"


@dataclass(frozen=True)
class Step:
    command: str
    output: str


def steps_of(page):
    if "<!-- whole page tested by: " in page:
        return
    for exemption, language, body in BLOCK.findall(page):
        if exemption:
            continue
        if language == "sh":
            yield Step(f"set -e\n{body}set +e", "...\n")
            continue
        assert body.startswith("$ "), body
        for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M):
            yield Step(command, output)


def pattern_of(output):
    def of_text(text):
        return NUMBER.join(map(re.escape, re.split(NUMBER, text)))

    def of_line(line):
        if line == "...":
            return r"(?:.*\n)*"
        if line.isdigit():
            return f"{line}\n"
        return ".*".join(map(of_text, line.split("..."))) + "\n"

    return "".join(map(of_line, output.splitlines()))


def script_of(steps):
    """Prints each step's status after its output, and leaves that status in `$?`."""
    report = f"status=$?; printf '{END_OF_STEP}%d{END_OF_STEP}' $status; (exit $status)"
    lines = ["ulimit -c 0", "trap 'kill $(jobs -p)' EXIT", "exec 2>&1"]
    return "\n".join([*lines, *(f"{step.command}\n{report}" for step in steps)])


def check_page(lab, page):
    directory = lab.use_own_store().workspace()
    shutil.copytree(CHECKOUT / "samples", directory / "samples")
    stand_ins = {"/tmp/try": directory, "/home/you/.local/state/asc": lab.store.path}
    stand_ins |= {port: free_port() for port in ("8080", "8081")}
    page = re.sub("|".join(map(re.escape, stand_ins)), lambda m: str(stand_ins[m[0]]), page)
    steps = list(steps_of(page))

    script = lab.write("script", script_of(steps))
    path = f"{ASC.parent}:/usr/bin:/bin"
    transcript = lab.run("bash", script, cwd=directory, env={"PATH": path}).out
    # Bash reports a killed command, but that notice is no part of its output.
    transcript = re.sub(rf"{re.escape(str(script))}: line \d+:.*\n(?: +\d+ .*\n)*", "", transcript)
    parts = transcript.split(END_OF_STEP)
    assert len(parts) == 2 * len(steps) + 1, transcript

    following = [*(step.command for step in steps[1:]), None]
    for step, next_command, output, status in zip(
        steps, following, parts[:-1:2], parts[1::2], strict=True
    ):
        complaint = f"$ {step.command}\n{output}"
        assert status == "0" or next_command == SHOW_STATUS, complaint
        assert re.fullmatch(pattern_of(step.output), output), complaint


@pytest.mark.quick_cases("README")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(steps_of(page.read_text()))], ids=lambda page: page.stem
)
def test_the_commands_do_what_the_page_shows(lab, page):
    check_page(lab, page.read_text())


def test_each_exemption_names_a_test():
    names = re.findall(r"tested by: (\S+) -->", "".join(page.read_text() for page in PAGES))
    assert names
    assert [name for name in names if not (CHECKOUT / name).is_file()] == []


def test_no_block_escapes_by_naming_another_shell():
    languages = re.findall(r"^ *```(\w+)", "".join(page.read_text() for page in PAGES), re.M)
    assert set(languages) <= {"sh", "console", "yaml", "python", "ini"}


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ echo one\ntwo\n",
        "console\n$ echo one; echo two\none\n",
        "console\n$ false\n",
        "console\n$ false\n$ echo $?\n2\n",
        "sh\nfalse\ntrue\n",
    ],
)
def test_a_wrong_page_fails(lab, block):
    with pytest.raises(AssertionError):
        check_page(lab, f"```{block}```\n")
