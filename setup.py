"""Compile the hot modules with Cython. Without a C compiler the same files run as they are."""

import os
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

HOT_MODULES = {
    "": ["op", "ops", "modes", "value", "backward", "functions", "tape"],
    "support.": ["blocks", "dispatch", "edges", "memory", "native", "versions"],
    "arrays.": ["bulk", "runs"],
    "compiler.capture.": ["snapshots", "watch"],
    "compiler.runtime.": ["direct", "placement", "shortcut"],
    "compiler.training.": ["updater"],
}

FLAGS = [
    "-O3",
    "-g0",
    "-fno-plt",  # An op is a handful of calls into Python's own library.
    "-ffp-contract=off",  # A fused multiply-add would round differently from the uncompiled build.
    "-fno-builtin-memset",  # GCC's own way of clearing a node takes a fifth of an op's time.
]


class BuildAllOrNone(build_ext):
    """The compiled modules share C types, so a mix of compiled and plain ones would not import."""

    def build_extensions(self) -> None:
        # Cython takes half a minute, so first see that its work can be compiled.
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("#include <Python.h>\n")
        self.compiler.compile([str(probe)], output_dir=self.build_temp)
        in_c = cythonize(self.extensions, build_dir="build", language_level=3)
        for extension, translated in zip(self.extensions, in_c, strict=True):
            extension.sources = translated.sources
        super().build_extensions()

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        folder = Path(self.get_ext_fullpath("autograd_core.support.memory")).parent
        note, inplace = folder / "failed_build.txt", self.inplace
        note.unlink(missing_ok=True)
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.inplace = inplace  # setuptools clears it while it builds.
            self.warn(f"installing as plain Python, as the C build failed: {error}")
            for path in map(self.get_ext_fullpath, [e.name for e in self.extensions]):
                if os.path.exists(path):
                    os.remove(path)
            # pip hides that warning, so the package repeats it when it finds this note.
            folder.mkdir(parents=True, exist_ok=True)
            note.write_text(f"{error}\n", encoding="utf-8")
            self.extensions = []


flags = [] if sys.platform == "win32" else FLAGS
extensions = [
    Extension(name, [name.replace(".", "/") + ".py"], [np.get_include()], extra_compile_args=flags)
    for folder, modules in HOT_MODULES.items()
    for name in [f"autograd_core.{folder}{module}" for module in modules]
]
pure = os.environ.get("AUTOGRAD_CORE_PURE") == "1"  # For a wheel that installs anywhere.
setup(ext_modules=[] if pure else extensions, cmdclass={"build_ext": BuildAllOrNone})
