"""Random trees of small libraries, which report how the real loader has bound their symbols.

Each definition is a word that holds a number of its own. Each file's constructor writes the file's
number, and then for each of its references the number that it leads to, or 0.
"""

import itertools
import random
import shutil
import struct
from pathlib import Path

from policygen.elf.link_map import file_id
from policygen.elf.x86_64.platform import GLIBC_LOADER
from tests.support.requirements import need

NAMES = ("liba.so", "libb.so", "libc1.so", "libd.so")
SYMBOLS = ("one", "two", "three")
DIRECTORIES = ("own", "own/lib/x86_64-linux-gnu", "other", "environment", "cached")
SUBDIRECTORIES = (
    *(f"glibc-hwcaps/x86-64-v{level}" for level in (2, 3, 4)),
    *("tls", "x86_64", "haswell", "tls/x86_64", "x86_64/x86_64"),
)
SEARCH_PATHS = (
    *("$ORIGIN", "${ORIGIN}/own", "$ORIGIN/../other", "$ORIGIN/own/$LIB"),
    *("LAB/own", "LAB/other/", "own", ""),
)
REPORT = """
.text
report: lea references(%rip), %rsi; lea record+8(%rip), %rdi; mov $3, %ecx
1:      lodsq; test %rax, %rax; jz 2f; mov (%rax), %rax
2:      stosq; loop 1b
        mov $1, %eax; mov $1, %edi; lea record(%rip), %rsi; mov $32, %edx; syscall
        xor %eax, %eax; ret
.section .note.GNU-stack, "", @progbits
"""
LIBRARY = '.section .init_array, "aw"; .quad report'
PROGRAM = ".text; .globl _start; _start: call report; mov $60, %eax; xor %edi, %edi; syscall"
MUSL_PROGRAM = ".text; .globl main; main: jmp report"


class Layout:
    def __init__(self, lab, seed, is_musl):
        self.lab, self.random, self.is_musl = lab, random.Random(seed), is_musl
        self.has_variants = not is_musl and seed % 2 == 0
        self.files = {}  # by number
        self.bind_locally = set()
        self._numbers = itertools.count(1)
        self._write_stubs()
        for name in NAMES:
            self._place(name)
        self.program = self._link(lab / "app", is_program=True)
        entries = self.random.sample(["LAB/environment", "$ORIGIN/other", "missing"], 2)
        self.library_path = self._joined([*entries, "LAB/versions"])
        if not is_musl:
            self._configure_loader()

    def references_of(self, file):
        (line,) = (s for s in self.lab.check("nm", file).splitlines() if s.endswith(" references"))
        return range(start := int(line.split()[0], 16), start + 8 * len(SYMBOLS), 8)

    def run(self, tunables):
        """Returns, by file, what its references lead to, or None if a library is missing."""
        environment = {"LD_LIBRARY_PATH": self.library_path, "GLIBC_TUNABLES": tunables}
        with self.lab.start(self.program, env=environment) as process:
            output, errors = process.stdout.buffer.read(), process.stderr.read()
        if process.returncode:
            assert process.returncode == 127, errors
            assert "loading shared librar" in errors
            return None
        return {self.files[own]: found for own, *found in struct.iter_unpack("<4Q", output)}

    def _chance(self, probability):
        return self.random.random() < probability

    def _joined(self, entries):
        return ":".join(entries).replace("LAB", str(self.lab.directory))

    def _ld(self, output, source, *options):
        output.parent.mkdir(parents=True, exist_ok=True)
        self.lab.check("as", "-o", "part.o", input=source + "\n")
        self.lab.check("ld", "-o", output, "part.o", *options)

    def _write_stubs(self):
        """Builds stubs to link against, so that the linker leaves each binding to the loader."""
        script = f"--version-script={self.lab.write('script', 'V1 {}; V2 {} V1;')}"
        for name in NAMES:
            self._ld(self.lab / f"stubs/{name}", "", "-shared", f"-soname={name}")
        source = ".data\n" + "".join(
            f".globl {s}{v}; {s}{v}: .quad 0; .symver {s}{v}, {s}@{v}\n"
            for s, v in itertools.product(SYMBOLS, ("V1", "V2"))
        )
        for directory, text in (("stubs", source), ("versions", "")):
            options = ("-shared", "-soname=libversions.so", script)
            self._ld(self.lab / f"{directory}/libversions.so", text, *options)

    def _place(self, name):
        directories = self.random.sample(DIRECTORIES, 2) + ["versions"] * self._chance(0.8)
        if self.has_variants and self._chance(0.7):
            subdirectories = self.random.sample(SUBDIRECTORIES, 2)
            directories += [f"{self.random.choice(directories)}/{s}" for s in subdirectories]
        for path in (self.lab / directory / name for directory in directories):
            path.parent.mkdir(parents=True, exist_ok=True)
            if self.files and self._chance(0.15):
                link = self.random.choice([path.symlink_to, path.hardlink_to])
                link(self.random.choice(list(self.files.values())))
            elif not self.is_musl and self._chance(0.1):
                path.write_bytes(b"\x7fELF\x01\x01\x01".ljust(1024, b"\0"))
            else:
                self._link(path)

    def _definition(self, label):
        return f".globl {label}; .type {label}, @object; {label}: .quad {next(self._numbers)}\n"

    def _symbol(self, symbol, has_versions):
        """Returns the symbol's definitions, if any, and the name by which the file refers to it."""
        kinds = ["none"] * 3 + ["plain", "weak", "protected", "unique"]
        kinds += ["@V1", "@V2", "@@V1", "@@V2", "@V1 @@V2", "@@V1 @V2"] * has_versions
        kind = self.random.choice(kinds)
        if kind == "none":
            if version := self.random.choice(["", "", "V1", "V2"]):
                return f".weak my_{symbol}; .symver my_{symbol}, {symbol}@{version}", f"my_{symbol}"
            return f".weak {symbol}", symbol
        if "@" in kind:
            labels = {f"{symbol}_{version[-2:]}": version for version in kind.split()}
            source = "".join(
                f"{self._definition(label)}.symver {label}, {symbol}{version}\n"
                for label, version in labels.items()
            )
            return source, symbol if "@@" in kind else "0"
        marks = {
            "weak": f".weak {symbol}",
            "protected": f".protected {symbol}",
            "unique": f".type {symbol}, @gnu_unique_object",
        }
        return self._definition(symbol) + marks.get(kind, ""), symbol

    def _link(self, path, is_program=False):
        choose, chance = self.random.choice, self._chance
        self.files[number := next(self._numbers)] = path
        has_versions = not is_program and chance(0.6)
        definitions, references = zip(
            *(self._symbol(s, has_versions) for s in SYMBOLS), strict=True
        )
        start = LIBRARY if not is_program else MUSL_PROGRAM if self.is_musl else PROGRAM
        table = f"references: .quad {', '.join(references)}; record: .quad {number}, 0, 0, 0"
        source = "\n".join([".data", *definitions, table, REPORT, start])

        needed = self.random.sample(NAMES, choose([2, 3] if is_program else [0, 1, 2]))
        options = [f"stubs/{name}" for name in (*needed, "libversions.so")]
        if chance(0.7):
            options += ["-rpath", self._joined(self.random.sample(SEARCH_PATHS, 3))]
            options.append(choose(["--enable-new-dtags", "--disable-new-dtags"]))
        options += ["-z", "nodefaultlib"] * chance(0.2)
        options += ["--version-script=script"] * has_versions
        if is_program:
            options += ["-pie", "--export-dynamic", "-z", "dynamic-undefined-weak"]
            options += self._musl_parts() if self.is_musl else ["-I", self.lab / "ld.so"]
        else:
            options += ["-shared", f"-soname={choose(NAMES) if chance(0.15) else path.name}"]
            options += ["-Bsymbolic"] * chance(0.15)
            # Filters that lead back to themselves would keep ld.so busy for ever.
            if chance(0.3) and (later := NAMES[NAMES.index(path.name) + 1 :]):
                options += choose([["-F", choose(later)], ["-f", choose([*later, "libnone.so"])]])
        self._ld(path, source, *options)
        if "-Bsymbolic" in options or ".protected" in source:
            self.bind_locally.add(file_id(path))
        return path

    def _musl_parts(self):
        need("musl-gcc")
        directory = Path("/usr/lib/x86_64-linux-musl")
        return [directory / "Scrt1.o", directory / "libc.so", "-I", "/lib/ld-musl-x86_64.so.1"]

    def _configure_loader(self):
        """Copies the host's loader, patched to read its cache and preloads from ./conf."""
        loader = self.lab / "ld.so"
        loader.write_bytes(GLIBC_LOADER.read_bytes().replace(b"/etc/ld.so.", b"conf/ld.so."))
        loader.chmod(0o755)
        preloads = self.random.sample([*NAMES, "libnone.so"], self.random.choice([0, 0, 1, 2]))
        self.lab.write("conf/ld.so.preload", f"# {NAMES[0]}\n" + ":\t".join(preloads))

        # In a root of its own, ldconfig neither reads nor writes anything of the host's.
        (cached := self.lab / "cached").mkdir(exist_ok=True)
        shutil.copytree(cached, self.lab / "root" / cached.relative_to("/"))
        self.lab.write("root/etc/ld.so.conf", f"{cached}\n")
        # ldconfig can crash when it puts subdirectories into the old format.
        form = "new" if self.has_variants else self.random.choice(["new", "compat", "old"])
        self.lab.check("/sbin/ldconfig", "-X", "-c", form, "-r", self.lab / "root")
        shutil.copy(self.lab / "root/etc/ld.so.cache", self.lab / "conf")
