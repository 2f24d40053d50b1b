"""Compile the hot modules with Cython. Without a C compiler the same files run as they are."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

HOT_MODULES = ["op", "modes", "value", "tape"]

# A fused multiply-add would round differently from the uncompiled build.
FLAGS = [] if sys.platform == "win32" else ["-O2", "-g0", "-ffp-contract=off"]

extensions = cythonize(
    [
        Extension(
            f"autograd_core.{name}",
            [f"autograd_core/{name.replace('.', '/')}.py"],
            extra_compile_args=FLAGS,
        )
        for name in HOT_MODULES
    ],
    build_dir="build",
    compiler_directives={"language_level": 3},
)
for extension in extensions:
    extension.optional = True  # cythonize drops this flag, so it is set afterwards.

setup(ext_modules=extensions)
