"""A program whose library can be upgraded, and which makes stray calls on request."""

import json
import os
from pathlib import Path

from tests.support.results import KILLED

LIBRARY = """
long version(void) { return RAW_CALL(SYS_getppid, 0, 0) >= 0 && %s ? %d : 0; }
"""
PROGRAM = """
#include "attacker.h"
long version(void);

int main(int count, char **arguments) {
    const char *action = count > 1 ? arguments[1] : "";
    long (*call)(long, ...) = leak_function("syscall");
    if (!strcmp(action, "own-call-elsewhere"))
        return printf("%d", call(SYS_getppid) >= 0) < 0;
    if (!strcmp(action, "foreign-call"))
        return printf("%s", call(SYS_mkdir, arguments[2], 0700) ? strerror(errno) : "made") < 0;
    if (!strcmp(action, "open"))
        return printf("%d", open(arguments[2], O_RDONLY) >= 0) < 0;
    if (!strcmp(action, "wait"))
        return printf("ready\\n") < 0 || fflush(stdout) || getchar() != EOF;
#ifdef TRACED
    if (!strcmp(action, "exec"))
        return execv(arguments[2], arguments + 2);
#endif
    printf("version %ld", version());
}
"""
LENIENT = "on_stale: numbers-only"
ONE_FILE = "allow: [{call: open, path: $LAB/app.c}]"


class UpgradeScenario:
    def __init__(self, lab):
        self.lab = lab
        self.library = lab.library("libversion.so", LIBRARY % ("1", 1))

    def program(self, meta=None, traced=False, name="app"):
        self.original = self.lab.compile(PROGRAM, self.library, name=name, traced=traced)
        return self.lab.harden(self.original, meta)

    def upgrade(self, version=2, also="1"):
        self.lab.library("new.so", LIBRARY % (also, version)).replace(self.library)

    def asc_json(self, command, *arguments, **options):
        result = self.lab.asc(command, "--json", *arguments, **options)
        assert result.out, result
        report = json.loads(result.out)
        programs = report["programs"] if command == "status" else []
        assert result.status == any(program["state"] != "current" for program in programs), result
        return report

    def states(self, **options):
        programs = self.asc_json("status", **options)["programs"]
        return {Path(program["file"]).name: program["state"] for program in programs}

    def has_sites(self, program, **options):
        """Returns whether the program's call sites are checked, and not only its call numbers."""
        result = self.lab.run(program, "own-call-elsewhere", **options)
        assert result.status in KILLED or (result.status, result.out) == (0, "1"), result
        return result.status != 0

    def seals(self):
        seals = self.lab.store.seals
        return os.listdir(seals) if seals.exists() else []
