"""Calls from native code into Python, and the `State` by which native code is told to stop."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from autograd_core.compiler.llvm.ir import Function, place, pointer

_ZERO = 0.0  # In place of the result of a call that raised.


class State(ctypes.Structure):
    """What a thread's native code keeps besides its slots. An `Array` for each one follows it."""

    _fields_ = (
        ("tables", ctypes.c_void_p),
        ("fuel", ctypes.c_int64),
        ("stopped", ctypes.c_int64),  # By Ctrl-C, or for want of memory.
    )


def stop(f: Function) -> None:
    """Give up this call: its loops end, and its rows are left for eager mode."""
    f.store(1, "%state", place(State, "stopped"))
    f.store(-1, "%state", place(State, "fuel"))


def python(f: Function, name: str, *arguments: str, returns: str = "void") -> str:
    """Call a function of Python's C API."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
    return f.call(pointer(address), *arguments, returns=returns)


@contextmanager
def holding_the_gil(f: Function) -> Iterator[None]:
    """A block in which the C API may be used."""
    before = python(f, "PyGILState_Ensure", returns="i32")
    yield
    python(f, "PyGILState_Release", f"i32 {before}")


def postpone_exception(f: Function) -> None:
    """An exception cannot leave native code, so stop, and have Python raise its like afterwards."""
    thread = python(f, "PyThread_get_thread_ident", returns="i64")
    raised = python(f, "PyErr_Occurred", returns="ptr")
    python(f, "PyThreadState_SetAsyncExc", f"i64 {thread}", f"ptr {raised}", returns="i32")
    python(f, "PyErr_Clear")
    stop(f)


def call_python(f: Function, function: Callable[..., float], arguments: Sequence[str]) -> str:
    """Call a function that gives a float. Each argument is a `double`, or a `ptr` to an object.

    It should raise nothing but Ctrl-C, and must live as long as the code.
    """
    with holding_the_gil(f):
        packed = python(f, "PyTuple_New", f"i64 {len(arguments)}", returns="ptr")
        for i, argument in enumerate(arguments):
            if argument.startswith("ptr"):
                python(f, "Py_IncRef", argument)
            else:
                argument = "ptr " + python(f, "PyFloat_FromDouble", argument, returns="ptr")
            python(f, "PyTuple_SetItem", f"ptr {packed}", f"i64 {i}", argument, returns="i32")
        callee = f"ptr {pointer(id(function))}"
        result = python(f, "PyObject_CallObject", callee, f"ptr {packed}", returns="ptr")
        raised = f.let(f"icmp eq ptr {result}, null")
        number = f.select(raised, "ptr", pointer(id(_ZERO)), result)
        number = python(f, "PyFloat_AsDouble", f"ptr {number}", returns="double")
        with f.when(raised, rarely=True):
            postpone_exception(f)
        for made in packed, result:
            python(f, "Py_DecRef", f"ptr {made}")
    return number
