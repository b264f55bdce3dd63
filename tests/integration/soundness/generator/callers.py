"""Routines that supply a child with each of its arguments, and ignore their own."""

from dataclasses import replace
from itertools import pairwise

from tests.integration.soundness.generator.source import Routine, keyed, letter, literal
from tests.integration.soundness.generator.tables import array


def _by_argument(child):
    """Yields one routine for each argument of the child, with only that argument's paths."""
    for argument in child.arguments:
        paths = [replace(path, argument=0) for path in child.paths if path.argument == argument]
        yield argument, Routine(child.name, tuple(paths))


def _variable_set_elsewhere(source, value):
    """The variable looks constant, because it is written only through a pointer."""
    variable = source.variable("option", "long @[2]", "{1, 1}")
    pointer = source.variable("pointer", "long *volatile @", variable)
    return f"({pointer}[1] = {literal(value)}, {variable}[1])"


def _caller(source, value, child):
    constant, callee, keys = literal(value), child.name, ""
    match source.pick(*["constant"] * 5, "pointer", "table", "result", "data", "option", "input"):
        case "pointer":
            callee = f"HIDE(&{callee})"
        case "table":
            callee = f"{array(source, 'step', [callee, callee])}[HIDE(1)]"
        case "result":
            constant = source.helper("constant", f"return {constant};", "void") + "()"
        case "data":
            constant = source.variable("option", source.pick("long @", "const long @"), constant)
        case "option":
            constant = _variable_set_elsewhere(source, value)
        case "input":
            constant, keys = f"{literal(value ^ ord('x'))} ^ KEY()", "x"
    return source.routine("caller", source.leave(f"{callee}({constant})"), child.when(0, keys))


def separate_callers(source, child):
    """Makes a caller for each argument, so that overlooking one caller loses one value."""
    callers = []
    for value, part in _by_argument(child):
        source.unit = source.nearby()
        callers.append(_caller(source, value, part))
    return callers


def one_caller(source, child):
    values, parts = zip(*_by_argument(child), strict=True)
    constants = [*map(literal, values)]
    tests = [(f"key == '{letter(index)}'", constant) for index, constant in enumerate(constants)]
    call = source.leave(f"{child.name}(v)")
    match source.pick("conditional", "assignments", "calls", "array", "local", "loop"):
        case "conditional":
            body = f"v = {''.join(f'{t} ? {c} : ' for t, c in tests[1:])}{constants[0]};\n{call}"
        case "assignments":
            steps = "".join(f"if ({t}) v = {c}, scratch[6]++;\n" for t, c in tests[1:])
            body = f"v = {constants[0]};\n{steps}{call}"
        case "calls":
            body = "".join(f"if ({t}) return {child.name}({c});\n" for t, c in tests) + "return 0;"
        case "array":
            body = f"v = {array(source, 'long', constants)}[key - 'a'];\n{call}"
        case "local":
            body = f"long values[] = {{{', '.join(constants)}}};\nv = values[key - 'a'];\n{call}"
        case "loop":
            steps = "".join(f"v == {a} ? {b} : " for a, b in pairwise(constants))
            body = f"for (v = {constants[0]}; key-- > 'a';) v = {steps}v;\n{call}"
    return [source.routine("one_caller", f"long key = KEY();\n{body}", keyed(parts))]


CALLERS = (separate_callers, one_caller)
