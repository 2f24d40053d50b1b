"""Where there can be no native code, programs run eagerly and say why. Code is freed quietly."""

import _thread
import operator
import subprocess
import sys

import pytest

import autograd_core as ac
from autograd_core.compiler.llvm import jit

OBSTACLES = {
    "not installed": "sys.modules['llvmlite'] = None",
    "0.50 or later": "import llvmlite; llvmlite.__version__ = '0.44.0'",
    "libllvmlite": """
import ctypes
def refuse(name, *args, **options):
    raise OSError(f"cannot load {name}")
ctypes.CDLL = refuse
""",
    "executable memory": """
import llvmlite.binding
def refuse():
    raise OSError(13, "cannot allocate executable memory")
llvmlite.binding.check_jit_execution = refuse
""",
}


@pytest.mark.once
@pytest.mark.parametrize("reason", OBSTACLES)
def test_an_obstacle_means_eager_mode(reason):
    source = f"""
import sys
import autograd_core as ac
{OBSTACLES[reason]}
program = ac.compile(lambda x: x * x, 1.0)
print(program.grad(3.0), program.native)
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert done.stdout.startswith("6.0 False"), done.stderr
    assert reason in done.stderr and done.stderr.count("EagerWarning") == 1


def code():
    return jit.Code("define void @f(ptr %p) { ret void }", jit.host())


def test_ctrl_c_is_heard_while_code_is_dropped():
    held = [code()]
    with pytest.raises(KeyboardInterrupt):
        list(map(operator.call, [_thread.interrupt_main, held.clear]))  # With no Python between.
        code()


def test_dropped_code_is_freed_and_other_code_is_not(monkeypatch):
    from llvmlite import binding

    engines, create = [], binding.create_mcjit_compiler
    monkeypatch.setattr(
        binding, "create_mcjit_compiler", lambda *x: engines.append(create(*x)) or engines[-1]
    )
    kept = code()
    code()
    code()
    assert [engine.closed for engine in engines[:2]] == [False, True]
    kept.function("f")(0)


def test_ctrl_c_is_heard_while_a_program_is_dropped():
    held = [ac.compile(lambda x: x * 5.4321, 1.0)]
    held[0](2.0), held[0].grad([2.0, 3.0])
    with pytest.raises(KeyboardInterrupt):
        list(map(operator.call, [_thread.interrupt_main, held.clear]))
        code()
