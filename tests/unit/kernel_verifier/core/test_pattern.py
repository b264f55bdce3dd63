"""The C matcher of path patterns, the Python one and a regular expression all agree."""

import random
import re

from policygen.metapolicy.patterns import matches
from tests.support.sanitizers import build_sanitized


def plain_reference(pattern, path):
    names = [
        "(/[^/]*)*" if name == "**" else "/" + re.sub(r"\\.|.", _as_regex, name)
        for name in pattern.split("/")[1:]
    ]
    return bool(re.fullmatch("".join(names), path))


def _as_regex(token):
    return "[^/]*" if token[0] == "*" else re.escape(token[0][-1])


def test_the_matcher_agrees_with_a_plain_reference(lab):
    source = lab.write(
        "match.c",
        r"""
        #include <stdio.h>
        #include "core/pattern.h"
        int main(void) {
            static char pattern[5000], path[5000];
            while (scanf("%4999s %4999s", pattern, path) == 2)
                printf("%d", asc_pattern_matches(pattern, path));
        }""",
    )
    chance = random.Random(1)

    def name(pieces):
        return "".join(chance.choices(pieces, k=chance.randint(1, 4)))

    def pattern_name():
        if chance.random() < 0.3:
            return "**"
        return re.sub(r"(?<!\\)\*\*+", "*", name(["a", "a", "b", "*", "*", "\\*", "\\\\"]))

    def path_name():
        return name("aaaaaabbb*\\")

    def joined(make, most):
        return "/" + "/".join(make() for _ in range(chance.randint(0, most)))

    cases = [(joined(pattern_name, 4), joined(path_name, 5)) for _ in range(50_000)]
    expected = [plain_reference(*case) for case in cases]
    assert 0.05 < sum(expected) / len(cases) < 0.95
    # These would take a regular expression for ever.
    cases += [
        ("/**/a*a*a*a*b" * 6 + "/**/c", "/aaaaaaaab" * 400),
        ("/" + "*a" * 100, "/" + "a" * 255),
    ]
    expected += [False, True]
    answers = lab.check(build_sanitized(lab, source), input="".join(f"{a} {b}\n" for a, b in cases))
    for case, answer, wanted in zip(cases, answers, expected, strict=True):
        assert (answer == "1") == matches(*case) == wanted, case
