"""Programs in a zone whose rules the kernel enforces: by ascd in a guest, and else by Landlock."""

from pathlib import Path

from tests.support.processes import status_field

SOURCE = Path(__file__).with_name("steps.c")
# Landlock sees none of the last four, so a tracer would have to check them in the children.
RULES = """
deny: [getpgid, chmod, chown, utimes, xattr]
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
        self.parent = self.harden("parent", RULES)
        self.child = lab.harden(self.original, output=lab / "bin/child")

    def harden(self, name, meta):
        paths = "exact" if self.lab.daemon else "landlock"
        output = self.lab / "bin" / name
        return self.lab.harden(self.original, f"paths: {paths}\n{meta}", output=output)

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
