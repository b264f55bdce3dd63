"""Programs in a zone whose rules the kernel enforces: by ascd in a guest, and else by Landlock."""

from pathlib import Path

from tests.support.processes import status_field

SOURCE = Path(__file__).with_name("steps.c")
RULES = """
deny: [getpgid]
allow:
  - {call: open, path: ["$LAB/public/**", "$LAB/bin/**"]}
"""


class Ruled:
    """`parent` has the rules, `child` is hardened without any, and `plain` is not hardened."""

    def __init__(self, lab):
        self.lab = lab.use_own_store()
        self.public, self.secret = lab.write("public/file", ""), lab.write("secret", "")
        (lab / "bin").mkdir()
        self.original = lab.compile(SOURCE, name="bin/original")
        self.plain = lab.compile(SOURCE, "-DPLAIN", name="bin/plain")
        self.child = lab.harden(self.original, output=lab / "bin/child")
        self.parent = self.harden("parent", RULES)

    def harden(self, name, meta, *others, paths=None):
        """The program may execute itself, `plain`, `child` and the `others`, under one bound."""
        output, files = self.lab / "bin" / name, ", ".join(map(str, (self.child, *others)))
        paths = paths or ("exact" if self.lab.daemon else "landlock")
        head = f"paths: {paths}\nchildren: [{self.plain}, {output}]"
        meta = meta.replace("allow:\n", f"allow:\n  - {{call: exec, path: [{files}]}}\n")
        return self.lab.harden(self.original, f"{head}\n{meta}", output=output)

    def answers(self, *command):
        """Runs the steps, and checks that no tracer has come by their end."""
        with self.lab.start(*command, "await", "-") as process:
            lines = []
            while not (line := process.stdout.readline().strip()).isdigit():
                assert line, (lines, process.wait(), process.stderr.read())
                lines.append(line)
            assert status_field(int(line), "TracerPid") == "0"
        return " ".join(lines)

    def logged(self):
        return [(event["rule"], event["call"]) for event in self.lab.events()]
