"""Accumulates the source files of a generated program."""

import itertools
import re
from dataclasses import dataclass, replace

MAIN, OTHER, LIBRARY, CLASSES = "main.c", "other.c", "library.c", "classes.cc"

_NAME = re.compile(r"\b[a-z_]+_\d+\b")
_NOINLINE = "__attribute__((noinline)) "
_ATTRIBUTES = [*[_NOINLINE] * 6, *[""] * 4, "__attribute__((cold, noinline)) "]


@dataclass(frozen=True)
class Path:
    """One run of a routine: with this argument and these keys, `leaf` gets `value`."""

    argument: int
    keys: str
    leaf: int
    value: int


@dataclass(frozen=True)
class Routine:
    name: str
    paths: tuple[Path, ...]

    @property
    def arguments(self):
        return list(dict.fromkeys(path.argument for path in self.paths))

    def when(self, argument, keys=""):
        """Returns the paths of a caller that comes here on `argument`, having read `keys`."""
        return [replace(path, argument=argument, keys=keys + path.keys) for path in self.paths]

    def through(self, inverse):
        """Returns the paths of a caller that passes on `x` when it is given `inverse(x)`."""
        given = {argument: inverse(argument) for argument in self.arguments}
        return [replace(path, argument=given[path.argument]) for path in self.paths]


def letter(index):
    return chr(ord("a") + index)


def keyed(children):
    """Returns the paths of a caller that picks a child by the next letter of the input."""
    return [
        replace(path, keys=letter(index) + path.keys)
        for index, child in enumerate(children)
        for path in child.paths
    ]


def signed(value):
    return (value + 2**63) % 2**64 - 2**63


def literal(value):
    return f"({value}L)" if abs(value) < 2**63 else f"((long){value % 2**64}UL)"


def needs(feature):
    """Marks a construct that only some builds can have."""

    def mark(construct):
        construct.feature = feature
        return construct

    return mark


@dataclass(frozen=True)
class _Symbol:
    unit: str
    declaration: str
    definition: str
    is_function: bool
    may_be_static: bool


class Source:
    def __init__(self, random, features):
        self.random, self.features = random, features
        self.units = [MAIN, OTHER, *[LIBRARY] * ("library" in features)]
        self.unit = MAIN
        self.types = []
        self._symbols, self._verbatim, self._numbers = {}, [], itertools.count(1)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def number(self):
        return next(self._numbers)

    def name(self, stem):
        return f"{stem}_{self.number()}"

    def nearby(self):
        return self.unit if self.chance(0.75) else self.pick(*self.units)

    def function(self, stem, body, parameters="long v", returns="long", **options):
        """`@` in the body stands for the function's own name."""
        name = self.name(stem)
        attributes = options.get("attributes", self.pick(*_ATTRIBUTES))
        declaration = f"{returns} {name}({parameters})"
        lines = (line.strip() for line in body.replace("@", name).strip().splitlines())
        text = "".join(f"    {line}\n" for line in lines)
        self._symbols[name] = _Symbol(
            options.get("unit", self.unit),
            declaration,
            f"{attributes}{declaration} {{\n{text}}}",
            True,
            not options.get("exported") and self.chance(0.8),
        )
        return name

    def helper(self, stem, body, parameters="long v", returns="long", **options):
        """Adds a function that is not inlined, in this file or another."""
        options = {"attributes": _NOINLINE, "unit": self.nearby(), **options}
        return self.function(stem, body, parameters, returns, **options)

    def routine(self, stem, body, paths, **options):
        return Routine(self.function(stem, body, **options), tuple(paths))

    def variable(self, stem, declarator, value, unit=None, attributes=""):
        """`@` in the declarator and the value stands for the variable's name."""
        name = self.name(stem)
        declaration = declarator.replace("@", name)
        definition = f"{attributes}{declaration} = {value.replace('@', name)};"
        self._symbols[name] = _Symbol(
            unit or self.nearby(), declaration, definition, False, self.chance(0.7)
        )
        return name

    def structure(self, *members):
        """Declares a structure with its members in random order."""
        name = f"struct {self.name('record')}"
        self.types.append(f"{name} {{ {' '.join(f'{m};' for m in self.shuffled(members))} }};")
        return name

    def verbatim(self, text, unit=None):
        self._verbatim.append((unit or self.unit, text))

    def leave(self, call):
        """Returns a statement that returns the call's result, as a tail call or not."""
        return f"return {call};" if self.chance(0.5) else f"return HIDE({call});"

    def files(self):
        texts = {}
        for unit, text in [
            *((s.unit, s.definition) for s in self._symbols.values()),
            *self._verbatim,
        ]:
            texts[unit] = f"{texts.get(unit, '')}\n{text}"
        names = {unit: set(_NAME.findall(text)) for unit, text in texts.items()}
        return {unit: self._file(unit, names) for unit in texts}

    def _file(self, unit, names):
        foreign = set().union(*(found for other, found in names.items() if other != unit))
        declarations, variables, functions = [], [], []
        for name, symbol in self._symbols.items():
            if name not in names[unit]:
                continue
            is_static = symbol.unit == unit and symbol.may_be_static and name not in foreign
            if symbol.is_function or not is_static:
                declarations.append(f"{'static' if is_static else 'extern'} {symbol.declaration};")
            if symbol.unit == unit:
                definition = "static " * is_static + symbol.definition
                (functions if symbol.is_function else variables).append(definition)
        head = ['#include "generated.h"', *self.types, *declarations]
        if unit == CLASSES:
            head = ["#include <functional>", "#include <memory>", 'extern "C" {', *head, "}"]
        verbatim = [text for place, text in self._verbatim if place == unit]
        return "\n".join([*head, *variables, *verbatim, *self.shuffled(functions), ""])
