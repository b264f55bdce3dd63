"""Building, hardening and running programs in a scratch directory."""

import gc
import json
import os
import subprocess
import tempfile
import textwrap
import threading
from contextlib import contextmanager
from pathlib import Path

from asc.store.store import Store
from asc.store.verifier import run_verifier
from rewriter.native import HELPERS
from tests.support.paths import ASC, CHECKOUT
from tests.support.processes import as_user
from tests.support.requirements import need
from tests.support.results import Result, policy_of
from tests.system.guest import IN_GUEST, SLOWDOWN
from tests.system.guest.host import done_by_host, warm_analysis_cache


@contextmanager
def _without_garbage_collection():
    """An analysis makes millions of objects that stay alive, and a collection would scan them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Process(subprocess.Popen):
    def __exit__(self, error_type, *details):
        # After a failed assertion or a timeout, the process might never end by itself.
        if error_type:
            self.kill()
        super().__exit__(error_type, *details)


class Lab:
    """A scratch directory, and a store for the programs that are hardened in it."""

    # The session's ascd, under the kernel back end.
    daemon = None
    # The session's quick way to start `asc`.
    fork_server = None

    def __init__(self):
        self.store = Store.default()
        self.directory = Path(tempfile.mkdtemp(dir=self.store.path.parent))
        self.directory.chmod(0o755)

    def __truediv__(self, name):
        return self.directory / name

    def use_own_store(self):
        """For a test that damages it or reads its log. Only the analysis cache is shared."""
        if self.daemon:
            # The kernel holds one store's key.
            self.clear_log()
            return self
        if self.store.path == self / "store":
            return self
        shared, self.store = self.store, Store(self / "store")
        self.store.prepare()
        shared.prepare()
        shared.facts.mkdir(mode=0o700, exist_ok=True)
        self.store.facts.symlink_to(shared.facts)
        return self

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(text)
        return self / name

    def workspace(self, user=None):
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        directory.chmod(0o755)
        if user:
            os.chown(directory, user, user)
        return directory

    @done_by_host
    def compile(self, source, *flags, name="app", compiler="gcc", suffix=".c", traced=False):
        """`source` is text, or a file. A traced program gets a raw exec that it never makes."""
        if isinstance(source, str):
            source = self.write(name + suffix, source)
        prelude = [
            "-include",
            CHECKOUT / "tests/programs/prelude.h",
            f"-I{CHECKOUT}/samples/sites",
            f"-I{CHECKOUT}/samples/epochs",
            f"-I{CHECKOUT}/tests/programs",
            f"-I{CHECKOUT}/runtime/include",
        ]
        command = [need(compiler), "-O2", "-w", *prelude, *["-DTRACED"] * traced, source]
        self.check(*command, "-o", self / name, *flags)
        return self / name

    def library(self, name, source, *flags):
        return self.compile(source, "-shared", "-fPIC", *flags, name=name)

    def meta(self, text):
        """`$LAB` stands for this directory."""
        body = textwrap.dedent(text).replace("$LAB", str(self.directory))
        return self.write("meta.yaml", f"version: 1\n{body}\n")

    def harden(self, program, meta=None, audit=False, output=None, encryption=None):
        output = output or self / f"{program.name}.asc"
        if IN_GUEST:
            # The host seals with this key, but puts the checks' helpers into a store of its own.
            self.store.prepare(HELPERS if "checks:" in (meta or "") else ())
        self._install(program, output, meta, audit, encryption)
        if IN_GUEST:
            # An install leaves the files' digests in the store, but the host's don't hold here.
            run_verifier("check", output)
        return output

    @done_by_host
    @_without_garbage_collection()
    def _install(self, program, output, meta, audit, encryption):
        from asc.install.program import Settings, install
        from policygen.metapolicy.language import MetaPolicy, read_meta_policy

        rules = read_meta_policy(self.meta(meta)) if meta else MetaPolicy()
        settings = Settings(rules, self.store, audit, encryption=encryption)
        self.warnings = "\n".join(install(program, output, settings, lambda _: None).warnings)

    def pair(self, source, *flags, meta=None, traced=None, **options):
        original = self.compile(source, *flags, traced=bool(traced), **options)
        hardened = self.harden(original, meta)
        if traced is not None:
            assert bool(policy_of(hardened)["tracer"]) == traced
        return original, hardened

    def options(self, user=None, env=(), **options):
        environment = {**os.environ, "ASC_HOME": str(self.store.path), "LC_ALL": "C", **dict(env)}
        return {"cwd": self.directory, "env": environment, **as_user(user), **options}

    def run(self, *command, input="", **options):
        if IN_GUEST and command[:2] == (ASC, "install"):
            warm_analysis_cache(self, command)
        if command[0] == ASC and self._can_fork(command[1:], options):
            command = self.fork_server.command(command[1:])
        done = subprocess.run(
            command,
            input=input,
            capture_output=True,
            errors="backslashreplace",
            timeout=600 * SLOWDOWN,
            **self.options(**options),
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def _can_fork(self, arguments, options):
        """The fork server runs one command at a time, and gives it no other user or limits."""
        return (
            self.fork_server
            and threading.current_thread() is threading.main_thread()
            and all(name in ("cwd", "env") or value is None for name, value in options.items())
            and self.fork_server.can_run(arguments, self.options(**options)["env"])
        )

    def start(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return _Process(command, text=True, **self.options(**pipes | options))

    def check(self, *command, **options):
        result = self.run(*command, **options)
        assert result.status == 0, result
        return result.out

    def same(self, original, hardened, *arguments, **options):
        """Both succeed alike. Returns their output."""
        expected = self.run(original, *arguments, **options)
        assert expected.status == 0, expected
        assert self.run(hardened, *arguments, **options) == expected
        return expected.out

    def works(self, source, *flags, **options):
        return self.same(*self.pair(source, *flags, **options))

    def asc(self, *arguments, **options):
        return self.run(ASC, *arguments, **options)

    def events(self):
        log = self._current_log()
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def clear_log(self):
        # Truncated, since the daemon may hold it open.
        if (log := self._current_log()).exists():
            os.truncate(log, 0)
        log.with_name(f"{log.name}.1").unlink(missing_ok=True)

    def _current_log(self):
        if self.daemon and (self.daemon.store_path / "ascd.sock").exists():
            # It answers once it has written all pending events.
            self.daemon.status()
        return self.store.path / "log.jsonl"
