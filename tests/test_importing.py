"""Importing loads only the engine, and the rest arrives on first use without anyone noticing."""

import ast
import inspect
import subprocess
import sys

import pytest

import autograd_core as ac
import nn


def printed(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.once
def test_importing_loads_only_the_engine_but_lists_every_name():
    loaded = printed("""if True:
        import sys, autograd_core as ac, nn
        assert {*ac.__all__} <= {*dir(ac)} and {*nn.__all__} <= {*dir(nn)}
        print(*sys.modules)
    """)
    ours = {f"autograd_core.{part}" for part in ("calculus", "compiler", "pictures")}
    libraries = {"graphviz", "llvmlite", "matplotlib", "safetensors", "scipy", "sklearn", "tqdm"}
    assert "autograd_core.value" in loaded
    assert not {*ours, *libraries, "numpy.random"}.intersection(loaded)


@pytest.mark.parametrize("package", [ac, nn])
def test_type_checkers_and_python_find_the_same_names(package):
    tree = ast.parse(inspect.getsource(package))
    (block,) = [x for x in tree.body if isinstance(x, ast.If) and x.orelse]
    declared = {}
    exec(ast.unparse(block.body), declared)
    del declared["__builtins__"]
    assert declared == {name: getattr(package, name) for name in declared}
    assert package._HOMES.keys() <= declared.keys() & set(package.__all__)
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        package.nothing  # noqa: B018


@pytest.mark.once
def test_threads_may_be_the_first_users_even_once_the_main_one_has_ended():
    found = printed("""if True:
        import os, pickle, threading
        import autograd_core as ac

        def use(first):
            threading.main_thread().join()
            first()
            # `root` is first asked for during the recording.
            program = ac.compile(lambda a: ac.root(lambda x: x * x - a, 1.0), 4.0)
            os.write(1, b"%.6f " % program.grad(4.0))

        for first in [
            lambda: pickle.loads(b"cautograd_core.compiler.program\\nProgram\\n."),
            lambda: ac.Descent,
            lambda: ac.draw,
            lambda: ac.explain,
        ]:
            threading.Thread(target=use, args=[first]).start()
    """)
    assert found == ["0.250000"] * 4
