"""What an installation holds, needs and says."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import autograd_core as ac

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[1]
IMPORT = re.compile(r"^ *(?:import|from(?= \S+ import)) (\w+)", re.MULTILINE)
PROVIDERS = {"PIL": "pillow", "sklearn": "scikit-learn"}


def test_the_changelog_begins_with_this_version():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert re.findall(r"^## (.+)", changelog, re.MULTILINE)[0] == ac.__version__


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["pandas"] + extras["pictures"]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    imported = set()
    for pattern in "autograd_core/**/*.py", "nn/**/*.py", "autograd_demo.py":
        for path in ROOT.glob(pattern):
            imported.update(IMPORT.findall(path.read_text("utf-8")))
    imported -= {*sys.stdlib_module_names, "autograd_core", "nn", "pyodide"}
    assert {"numpy", "PIL"} <= imported
    assert {PROVIDERS.get(name, name) for name in imported} <= declared


@pytest.mark.skipif(sys.platform == "win32", reason="CC does not choose the compiler there")
def test_without_a_c_compiler_it_builds_as_plain_python_and_says_so(tmp_path):
    for package in "autograd_core", "nn":
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.so"))
    for name in "autograd_demo.py", "setup.py", "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "check": True}
    options["env"] = os.environ | {"CC": "false", "PYTHONPATH": "built"}
    subprocess.run([sys.executable, "setup.py", "build", "--build-lib", "built"], **options)

    code = "import autograd_core as ac; print(ac.COMPILED, ac.grad(ac.sin)(0.0))"
    done = subprocess.run([sys.executable, "-P", "-c", code], **options)
    assert done.stdout == "False 1.0\n"
    assert "RuntimeWarning: autograd-core could not be compiled" in done.stderr
