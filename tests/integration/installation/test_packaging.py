"""asc works outside its checkout, for a user with no privilege."""

import sys

import pytest

from tests.support.paths import ASC, CHECKOUT


def built_wheel(lab):
    """By way of the source archive, which shows that it is complete too."""
    lab.check("git", "clone", "-q", CHECKOUT, "clone")
    lab.check(sys.executable, "-m", "build", "--outdir", "dist", "clone")
    return next((lab / "dist").glob("*.whl"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [built_wheel, lambda _: f"git+file://{CHECKOUT}"], ids=["wheel", "git"]
)
def test_pip_install(lab, unprivileged, source):
    lab.check("/usr/bin/python3", "-m", "venv", "venv")
    lab.check(lab / "venv/bin/pip", "install", "-q", "--no-compile", source(lab))

    assert list(lab.directory.glob("venv/lib/*/site-packages/policygen/ghidra/scripts/*.java"))
    assert (lab / "venv/include/asc_trace.h").exists()
    assert list(lab.directory.glob("venv/lib/*/site-packages/asc-*/licenses/notices/glibc.txt"))

    home = lab.workspace(unprivileged)
    env = {"HOME": str(home), "ASC_HOME": "", "XDG_STATE_HOME": ""}
    install = f"{lab / 'venv/bin/asc-install'} --meta gzip /usr/bin/gzip >&2"
    install += f"; echo '#include <asc_trace.h>' | cc $({lab / 'venv/bin/asc'} cflags) -E - >&2"
    script = f"{install}; echo text | ./gzip.asc | ./gzip.asc -d"
    assert lab.check("sh", "-ec", script, user=unprivileged, cwd=home, env=env) == "text\n"
    assert (home / ".local/state/asc/key").exists()


@pytest.mark.slow
def test_the_demo(lab):
    output = lab.check(CHECKOUT / "samples/demo", env={"PATH": f"{ASC.parent}:/usr/bin:/bin"})
    assert "the round trip is exact\n\n" in output
    assert "stopped, with status 159" in output
    assert "stopped, with status 137" in output
