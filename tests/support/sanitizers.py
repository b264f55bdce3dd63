"""Builds test programs around the kernel verifier's C code, under the sanitizers."""

from functools import cache

from tests.support.lab import Lab
from tests.support.paths import CHECKOUT
from tests.support.requirements import need

_LIBRARY = CHECKOUT / "kernel-verifier"
_OPTIONS = (
    *("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
    *(f"-I{_LIBRARY}", f"-I{CHECKOUT}/build/generated"),
)
_FUZZER = "-fsanitize=fuzzer"


@cache
def _library_objects(*options):
    lab = Lab()
    objects = []
    for name in ("core", "admission"):
        directory = lab.workspace()
        sources = (_LIBRARY / name).glob("*.c")
        lab.check(need("clang"), *_OPTIONS, *options, "-c", *sources, cwd=directory)
        objects += directory.iterdir()
    return objects


def build_sanitized(lab, *arguments):
    """Links the sources among `arguments` with core/ and admission/, and returns the program."""
    objects = _library_objects(_FUZZER) if _FUZZER in arguments else _library_objects()
    program = lab.workspace() / "program"
    lab.check(need("clang"), *_OPTIONS, *objects, *arguments, "-o", program)
    return program
