"""Puts the verifier, the runtime and the meta-policies into the package. See pyproject.toml."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithNativeParts(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            self.copy_tree("meta-policies", str(Path(self.build_lib, "policygen/meta-policies")))
        package = Path("rewriter") if self.editable_mode else Path(self.build_lib, "rewriter")
        if not shutil.which("make"):
            sys.exit("asc: make is missing; on Debian, run apt-get install build-essential")
        with tempfile.TemporaryDirectory() as scratch:
            # A checkout keeps its objects, since its Makefile goes on from them.
            build = "build" if self.editable_mode else scratch
            settings = [f"PYTHON={sys.executable}", f"BUILD={build}", f"NATIVE={package / 'bin'}"]
            make = ["make", "-s", f"-j{os.cpu_count()}", "-f", "native.mk", *settings]
            if subprocess.run(make, check=False).returncode:
                sys.exit("asc: the verifier did not build; the first error above is the cause")


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The native parts are executables, so they tie the wheel to a platform alone."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithNativeParts, "bdist_wheel": WheelForAnyPython},
)
