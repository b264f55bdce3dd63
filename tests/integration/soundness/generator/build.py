"""Chooses the compiler and the flags for a seed."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from tests.integration.soundness.generator.source import CLASSES, LIBRARY

# Seeds cycle through these lists. Their lengths have no common factor, so every combination comes
# up.
_LEVELS = ("-O2", "-O0", "-O3", "-O1", "-Os")
_COMPILERS = ("gcc", "clang", "gcc", "clang", "gcc", "clang", "musl-gcc")
_LINKINGS = ("-pie", "-no-pie") * 3 + ("-static", "-pie", "-no-pie", "-no-pie", "-static-pie")
_CXX = {"gcc": "g++", "clang": "clang++"}
_OPTIONS = (
    "-fno-plt",
    "-fcf-protection",
    "-fno-asynchronous-unwind-tables",
    "-fno-omit-frame-pointer",
    "-fno-jump-tables",
    "-fstack-protector-strong",
    "-funroll-loops",
    "-ffunction-sections -fdata-sections -Wl,--gc-sections",
    "-Wl,-z,now",
    "-Wl,-z,norelro",
    "-Wl,-z,noseparate-code",
)
_GCC_OPTIONS = ("-flto", "-fno-toplevel-reorder", "-fipa-pta", "-fno-semantic-interposition")


@dataclass(frozen=True)
class Build:
    compiler: str
    linking: str
    flags: tuple[str, ...]
    features: frozenset[str]

    @property
    def tools(self):
        return [self.compiler, *([_CXX[self.compiler]] if "c++" in self.features else [])]

    def script(self, files):
        """Shell commands that make `app` from the files in the current directory."""
        model = "-fno-pie" if self.linking in ("-no-pie", "-static") else "-fpie"
        units = [name for name in files if not name.endswith(".h")]
        shared = [LIBRARY] * (LIBRARY in units)
        if shared and CLASSES in units and "classes in library" in self.features:
            shared.append(CLASSES)
        commands = [
            [
                self.tools[-1] if unit == CLASSES else self.compiler,
                "-c",
                unit,
                "-fPIC" if unit in shared else model,
            ]
            for unit in units
        ]
        link = [self.tools[-1], self.linking, "-o", "app"]
        link += _objects(unit for unit in units if unit not in shared)
        if shared:
            commands.append([self.tools[-1], "-shared", "-o", "libown.so", *_objects(shared)])
            link += ["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-lown"]
        return "".join(f"{shlex.join([*c, '-w', *self.flags])}\n" for c in [*commands, link])


def _objects(units):
    return [f"{Path(unit).stem}.o" for unit in units]


def _has_avx2():
    return "avx2" in Path("/proc/cpuinfo").read_text().split()


def choose_build(seed, random, compiler=None, linking=None):
    compiler = compiler or _COMPILERS[seed % len(_COMPILERS)]
    linking = linking or _LINKINGS[seed % len(_LINKINGS)]
    has_glibc = compiler != "musl-gcc"
    if not has_glibc and (linking == "-static-pie" or random.random() < 0.5):
        linking = "-static"
    is_dynamic = "static" not in linking

    options = [*_OPTIONS, *_GCC_OPTIONS * (compiler != "clang")]
    if has_glibc:
        linkers = ["-Wl,-z,pack-relative-relocs", *["-fuse-ld=gold -Wl,--icf=safe"] * is_dynamic]
        options += ["-D_FORTIFY_SOURCE=2", random.choice(linkers)]
    options += ["-rdynamic"] * 2 * is_dynamic
    chosen = [option for option in options if random.random() < 0.15]
    if any("gold" in option for option in chosen):
        chosen = [option for option in chosen if "noseparate-code" not in option]
    if random.random() < 0.15 and _has_avx2():
        chosen.append("-march=x86-64-v3")
    if random.random() < 0.8:
        chosen.append("-s")

    odds = {
        "glibc": has_glibc,
        "library": is_dynamic * 0.5,
        "c++": has_glibc * 0.15,
        "classes in library": 0.4,
        "one table": (linking == "-pie") * 0.4,
    }
    features = frozenset(name for name, chance in odds.items() if random.random() < chance)
    return Build(
        compiler, linking, (_LEVELS[seed % len(_LEVELS)], *" ".join(chosen).split()), features
    )
