"""Grows a tree of routines, and the `main` that runs it once for each argument."""

from dataclasses import dataclass
from pathlib import Path

from tests.integration.soundness.generator.branches import BRANCHERS
from tests.integration.soundness.generator.callers import CALLERS
from tests.integration.soundness.generator.calls import Leaves
from tests.integration.soundness.generator.classes import VIRTUAL_DISPATCHERS
from tests.integration.soundness.generator.source import MAIN, OTHER, Source
from tests.integration.soundness.generator.tables import DISPATCHERS
from tests.integration.soundness.generator.wrappers import WRAPPERS

_HEADER = Path(__file__).with_name("generated.h")
_MOST_CHILDREN = 4
_RUN_ALL = """
for (char **input = {inputs}; *input; input++) {{
    cursor = *input, reached = errno = 0;
    long result = {root}(0);
    printf("%ld %ld: %d\\n", reached, seen, result == -1 ? errno : result < 0 ? (int)-result : 0);
    fflush(stdout);
}}
"""


@dataclass(frozen=True)
class Program:
    files: dict[str, str]
    inputs: list[str]
    ends: list[str]  # for each input, how its line of output begins


class _Tree:
    def __init__(self, source):
        self.source, self.leaves = source, Leaves(source)
        self.dispatchers = self._some(DISPATCHERS, 4) + self._some(VIRTUAL_DISPATCHERS, 3)
        self.branchers, self.wrappers = self._some(BRANCHERS, 3), self._some(WRAPPERS, 7)

    def _some(self, constructs, count):
        """Picks a few constructs, since one that makes the analysis give up would hide the rest."""
        features = {None, *self.source.features}
        usable = [c for c in constructs if getattr(c, "feature", None) in features]
        return self.source.shuffled(usable)[:count]

    def _apply(self, constructs, below):
        self.source.unit = self.source.nearby()
        return self.source.pick(*constructs)(self.source, below)

    def _several(self, grow, depth):
        return [grow(depth - self.source.pick(1, 1, 2)) for _ in range(self.source.pick(2, 2, 3))]

    def choosing(self, children):
        while len(children) > 1:
            chooser = self._apply(self.dispatchers, children[:_MOST_CHILDREN])
            children = [*children[_MOST_CHILDREN:], chooser]
        return children[0]

    def taking(self, depth):
        """Returns a routine whose argument matters."""
        if depth <= 0:
            return self.leaves.taking()
        if self.source.chance(0.55):
            return self._apply(self.wrappers, self.taking(depth - 1))
        if self.source.chance(0.75):
            return self._apply(self.branchers, self._several(self.fixed, depth - 1))
        return self.choosing(self._several(self.taking, depth))

    def fixed(self, depth):
        """Returns a routine that ignores its argument."""
        if depth <= 0:
            return self.leaves.fixed()
        if self.source.chance(0.3):
            return self.choosing(self._several(self.fixed, depth))
        return self.choosing(self._apply(CALLERS, self.taking(depth - 1)))


def _add_main(source, root):
    inputs = source.variable("inputs", "char **@", "0", MAIN)
    body = _RUN_ALL.format(inputs=inputs, root=root.name)
    start = source.pick("{}();", "{}();", "{}();", "atexit({});", "")
    attributes = "" if start else "__attribute__((destructor)) "
    unit = source.pick(MAIN, OTHER)
    run = source.function("run", body, "void", "void", attributes=attributes, unit=unit)
    main = f"int main(int count, char **words) {{ {inputs} = words + 1; {start.format(run)} }}"
    source.verbatim(f"const char *cursor;\nvolatile long reached, seen;\n{main}", MAIN)
    source.verbatim("long scratch[64];", source.pick(*source.units))


def generate(random, features):
    source = Source(random, features)
    tree = _Tree(source)
    depths = (0, 1, 2, 2, 3, 3, 4, 5)
    if "one table" in features:
        # Among many tables, one that the analysis finds keeps its neighbours reachable too.
        source.unit, depths = source.units[-1], (0, 0, 0)
    root = tree.choosing([tree.fixed(depth) for depth in depths])
    _add_main(source, root)
    return Program(
        {**source.files(), _HEADER.name: _HEADER.read_text()},
        [path.keys for path in root.paths],
        [f"{path.leaf} {path.value}" for path in root.paths],
    )
