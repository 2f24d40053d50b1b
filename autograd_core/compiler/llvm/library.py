"""Calls from native code into the C library, SciPy's special functions and users' rules."""

import ctypes
import functools
import re
from collections.abc import Sequence
from typing import Any

from autograd_core.compiler.callbacks import Callback
from autograd_core.compiler.llvm.interpreter import call_python
from autograd_core.compiler.llvm.ir import Function, pointer
from autograd_core.op import Op
from autograd_core.special import scipy_ufunc

_CALLBACKS: list[Any] = []  # Code that has their addresses may run at any time.


def call_library(f: Function, op: Op, operands: Sequence[str]) -> str:
    """Write the call that computes an op on scalar registers."""
    arguments = [f"double {x}" for x in operands]
    if isinstance(op, Callback):
        return call_python(f, op.value, arguments)
    if not op.scipy:
        return f.call(op.libm, *arguments, returns="double")
    return f.call(pointer(_address(op.scipy, op.arity)), *arguments, "i32 0", returns="double")


@functools.cache
def _address(name: str, arity: int) -> int:
    """Where SciPy's function of doubles starts. Cython gives each one more argument, an int."""
    from scipy import LowLevelCallable
    from scipy.special import cython_special

    for exported, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_\d+)?{name}", exported):
            signature = LowLevelCallable(capsule).signature
            if signature == f"double ({'double, ' * arity}int __pyx_skip_dispatch)":
                unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
                get_pointer = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))
                return int(get_pointer(capsule, signature.encode()))
    # Hurwitz's zeta has no C entry, so its ufunc is called back, and ignores that argument.
    # A ufunc runs no bytecode, so no Ctrl-C can be raised, and lost, inside the call.
    callback = ctypes.CFUNCTYPE(*[ctypes.c_double] * (1 + arity))(scipy_ufunc(name))
    _CALLBACKS.append(callback)
    return ctypes.cast(callback, ctypes.c_void_p).value or 0
