"""Source is trusted only where it compiles to the very code that would run."""

import linecache
import runpy
import subprocess
import sys

import pytest
from agreement import agrees, captured, fates

SOURCE = "def f(x):\n    return x * 2 if x > 0 else -x\n"


def test_a_file_that_was_edited_since_the_import(tmp_path):
    path = tmp_path / "model.py"
    path.write_text(SOURCE)
    f = runpy.run_path(str(path))["f"]
    assert fates(captured(f, [1.0, -1.0])) == ["a choice"]
    path.write_text(SOURCE.replace("2", "30"))
    linecache.checkcache(str(path))
    assert "its source has changed" in str(agrees(f, [1.0, -1.0]))


def test_a_function_without_source():
    namespace = {}
    exec(SOURCE, namespace)
    assert "its source is not at hand" in str(agrees(namespace["f"], [1.0, -1.0]))


def test_lambdas_on_one_line():
    double, curried = lambda x: 2 * x if x > 0 else x, lambda k: lambda x: k * x if x > 0 else -x
    for f in double, curried(5):
        assert fates(captured(f, [1.0, -1.0])) == ["a choice"]


@pytest.mark.once
def test_a_notebooks_cell(tmp_path):
    # After an import in the same unit, Python compiles `math.sqrt(2)` in another way.
    cell = f"import math, autograd_core as ac\n{SOURCE.replace('2', 'math.sqrt(2)')}"
    command = ["-P", "-m", "IPython", f"--ipython-dir={tmp_path}", "-c"]
    done = subprocess.run(
        [sys.executable, *command, cell + "print(ac.compile(f, 1.0))"],
        capture_output=True,
        text=True,
    )
    assert "else -x`: a choice" in done.stdout, done.stdout + done.stderr
