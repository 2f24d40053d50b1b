# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, warn.unreachable=False
"""`Value`, a number that remembers how it was computed, and the backward pass over those memories.

Each operation makes one node, which holds its operands and the local derivative along each edge.
`backward` needs no calculus, then: it multiplies and adds. Cython compiles this file as it stands,
and without a C compiler it runs as plain Python.
"""

from __future__ import annotations

import ctypes
import math
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import cython
import numpy as np
from numpy.typing import NDArray

from autograd_core import modes, ops, pickling, ufuncs
from autograd_core.op import as_float

if cython.compiled:
    from cython.cimports.cpython.bytearray import (
        PyByteArray_AS_STRING,
        PyByteArray_FromStringAndSize,
    )
    from cython.cimports.cpython.object import freefunc

COMPILED: bool = cython.compiled

# Declared so that the compiled build reads them as C variables.
_clock = cython.declare(cython.longlong, 0)
_OPEN = cython.declare(list, modes.OPEN)
_LOCAL = cython.declare(object, modes.LOCAL)
_ADD = cython.declare(object, ops.add)
_SUBTRACT = cython.declare(object, ops.subtract)
_MULTIPLY = cython.declare(object, ops.multiply)
_DIVIDE = cython.declare(object, ops.divide)
_POWER = cython.declare(object, ops.power)
_NEGATIVE = cython.declare(object, ops.negative)
_RELU = cython.declare(object, ops.relu)


@cython.trashcan(True)  # Freeing a long chain would otherwise overflow the C stack.
@cython.cclass
class Value:
    """Value(data, label="")

    A float64 that records the operations applied to it. After `y.backward()`, `x.grad` is the
    derivative of `y` with respect to `x`.
    """

    if not cython.compiled:
        __slots__ = (
            "__weakref__", "_a", "_b", "_cut", "_cyclic", "_da", "_data", "_db", "_delta", "_grad",
            "_label", "_live", "_op", "_scope", "_serial", "_stamp", "_waiting", "_written",
        )  # fmt: skip

    __weakref__: object
    _data: float
    _grad: float
    _label: object
    _op: object
    _scope: object
    # One or two operands and their local derivatives. A leaf has none. With more than two, `_a`
    # is a tuple of them all and `_b` holds the derivatives.
    _a: object
    _b: object
    _da: float
    _db: float
    _cut: object  # None, or for each operand whether its edge is cut.
    _serial: cython.longlong  # When the node was made...
    _written: cython.longlong  # ...and when its data was last changed.
    # The working state of a backward pass, valid while `_stamp` is that pass's.
    _stamp: cython.longlong
    _delta: float
    _waiting: cython.int
    _live: cython.char
    _cyclic: cython.char  # Whether a reference cycle could pass through this node.

    def __init__(self, data: float, label: str = "") -> None:
        global _clock
        self._data = data if type(data) is float else _real(data, "A Value holds")
        self._label = label if type(label) is str else _text(label)
        self._grad = 0.0
        self._op = self._a = self._b = self._cut = None
        self._scope = _LOCAL.mode.scope if _OPEN else None
        self._stamp = self._written = 0
        _clock += 1
        self._serial = _clock
        self._cyclic = type(self) is not Value
        if cython.compiled and not self._cyclic:
            _untrack(self)

    @property
    def data(self) -> float:
        """The number. Changing it does not alter gradients of what was already computed."""
        _note_access("reads .data")
        return self._data

    @data.setter
    def data(self, data: object) -> None:
        _note_access("writes .data")
        _write(self, data if type(data) is float else _real(data, ".data must be"))

    @property
    def grad(self) -> float:
        """For a leaf, the sum over all backward passes; otherwise the delta of the latest one."""
        _note_access("reads .grad")
        return self._grad

    @grad.setter
    def grad(self, grad: object) -> None:
        self._grad = grad if type(grad) is float else _real(grad, ".grad must be")

    @property
    def label(self) -> Any:
        """A name for pictures and tables."""
        return self._label

    @label.setter
    def label(self, label: object) -> None:
        self._label = _text(label)

    @property
    def op(self) -> str:
        """The name of the operation that made this value; empty if none did."""
        return "" if self._op is None else self._op.name

    @property
    def rule(self) -> Any:
        """The record of that operation in the op table, or None."""
        return self._op

    @property
    def operands(self) -> tuple[Any, ...]:
        """What the operation was applied to. Constants come as floats. A leaf has none."""
        return tuple([x if isinstance(x, Value) else float(x) for x in _operands(self)])

    @property
    def slopes(self) -> tuple[Any, ...]:
        """The local derivative in each operand: None for a constant, or where the edge is cut."""
        operands = _operands(self)
        slopes: Any = (self._da, self._db)
        if type(self._a) is tuple:
            wide: cython.p_double = _doubles(self._b)
            slopes = [wide[i] for i in range(len(operands))]
        cut = self._cut or (False,) * len(operands)
        return tuple(
            [
                float(slopes[i]) if isinstance(operands[i], Value) and not cut[i] else None
                for i in range(len(operands))
            ]
        )

    @property
    def scope(self) -> Any:
        """The innermost `scope` block in which this value was made, or None."""
        return self._scope

    @property
    def serial(self) -> int:
        """A number that grows with every value made, and so gives the order of the tape."""
        return self._serial

    def backward(self) -> None:
        """Find the derivative of this value with respect to everything that it depends on."""
        node: Value
        _note_access("calls backward()")
        with _sweeping:
            nodes: list = _sweep(self)
            if _OPEN and _LOCAL.mode.detector is not None:
                _report_deltas(nodes)
            for node in nodes:
                if node._a is None:
                    node._grad += node._delta
                else:
                    node._grad = node._delta

    def detach(self) -> Value:
        """The same number, cut off from the gradient."""
        node: Value = _apply(ops.detach, (self,))
        return node if _OPEN and _LOCAL.mode.recorder is not None else _severed(node)

    # The commonest ops are written out for speed. A test holds them to the op table.

    def __add__(self, other: Any) -> Value:
        if isinstance(other, Value):
            b: Value = other
            return _node(_ADD, self._data + b._data, self, 1.0, b, 1.0)
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(_ADD, self._data + k, self, 1.0, other, 0.0)
        return _operate(self.__add__, other)

    def __radd__(self, other: Any) -> Value:
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(_ADD, k + self._data, other, 0.0, self, 1.0)
        return _operate(self.__radd__, other)

    def __sub__(self, other: Any) -> Value:
        if isinstance(other, Value):
            b: Value = other
            return _node(_SUBTRACT, self._data - b._data, self, 1.0, b, -1.0)
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(_SUBTRACT, self._data - k, self, 1.0, other, 0.0)
        return _operate(self.__sub__, other)

    def __rsub__(self, other: Any) -> Value:
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(_SUBTRACT, k - self._data, other, 0.0, self, -1.0)
        return _operate(self.__rsub__, other)

    def __mul__(self, other: Any) -> Value:
        if isinstance(other, Value):
            b: Value = other
            return _node(_MULTIPLY, self._data * b._data, self, b._data, b, self._data)
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(_MULTIPLY, self._data * k, self, k, other, 0.0)
        return _operate(self.__mul__, other)

    def __rmul__(self, other: Any) -> Value:
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(_MULTIPLY, k * self._data, other, 0.0, self, k)
        return _operate(self.__rmul__, other)

    def __truediv__(self, other: Any) -> Value:
        if isinstance(other, Value):
            b: Value = other
            return _quotient(self, self._data, b, b._data)
        if type(other) is float or type(other) is int:
            return _quotient(self, self._data, other, other)
        return _operate(self.__truediv__, other)

    def __rtruediv__(self, other: Any) -> Value:
        if type(other) is float or type(other) is int:
            return _quotient(other, other, self, self._data)
        return _operate(self.__rtruediv__, other)

    def __pow__(self, other: Any) -> Value:
        if isinstance(other, Value):
            return _apply(_POWER, (self, other))
        if type(other) is not float and type(other) is not int:
            return _operate(self.__pow__, other)
        k: float = other
        if k == 2:
            return _node(_POWER, self._data * self._data, self, 2 * self._data, other, 0.0)
        try:
            data: float = math.pow(self._data, k)
            slope: float = k * math.pow(self._data, k - 1) if k != 0 else 0.0
        except (ValueError, OverflowError):
            return _apply(_POWER, (self, float(k)))
        return _node(_POWER, data, self, slope, other, 0.0)

    def __rpow__(self, other: Any) -> Value:
        return _binary(_POWER, other, self)

    def __neg__(self) -> Value:
        return _node(_NEGATIVE, -self._data, self, -1.0, None, 0.0)

    def relu(self) -> Value:
        """x where it is positive, else 0."""
        if self._data > 0:
            return _node(_RELU, self._data, self, 1.0, None, 0.0)
        if self._data <= 0:
            return _node(_RELU, 0.0, self, 0.0, None, 0.0, (True,))
        return _apply(_RELU, (self,))

    # Everything else goes through the table.

    exp, expm1, sqrt, floor = ops.exp, ops.expm1, ops.sqrt, ops.floor
    log, log1p, log2, log10 = ops.log, ops.log1p, ops.log2, ops.log10
    sin, cos, tan, hypot = ops.sin, ops.cos, ops.tan, ops.hypot
    arcsin, arccos, arctan, arctan2 = ops.arcsin, ops.arccos, ops.arctan, ops.arctan2
    sinh, cosh, tanh, sech, arcsinh = ops.sinh, ops.cosh, ops.tanh, ops.sech, ops.arcsinh
    erf, erfc, gaussian, step = ops.erf, ops.erfc, ops.gaussian, ops.step
    sigmoid, leaky_relu, softplus, gelu = ops.sigmoid, ops.leaky_relu, ops.softplus, ops.gelu

    def __pos__(self) -> Value:
        return _apply(ops.positive, (self,))

    def __abs__(self) -> Value:
        return _apply(ops.absolute, (self,))

    def __lt__(self, other: Any) -> Value:
        return _binary(ops.less, self, other)

    def __le__(self, other: Any) -> Value:
        return _binary(ops.less_equal, self, other)

    def __gt__(self, other: Any) -> Value:
        return _binary(ops.greater, self, other)

    def __ge__(self, other: Any) -> Value:
        return _binary(ops.greater_equal, self, other)

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return _binary(ops.equal, self, other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return _binary(ops.not_equal, self, other)

    def __and__(self, other: Any) -> Value:
        return _binary(ops.logical_and, self, other)

    def __rand__(self, other: Any) -> Value:
        return _binary(ops.logical_and, other, self)

    def __or__(self, other: Any) -> Value:
        return _binary(ops.logical_or, self, other)

    def __ror__(self, other: Any) -> Value:
        return _binary(ops.logical_or, other, self)

    def __invert__(self) -> Value:
        return _binary(ops.equal, self, 0.0)

    def _apply(self, op: Any, operands: tuple[Any, ...]) -> Any:
        """How an `Op` that is called on a `Value` gets its node."""
        return self.relu() if op is _RELU else _apply_if_real(op, operands)

    # The rest of Python's protocols.

    def __bool__(self) -> bool:
        outcome = self._data != 0
        if _OPEN and _LOCAL.mode.recorder is not None:
            _LOCAL.mode.recorder.tested(self, outcome)
        return outcome

    def __index__(self) -> int:
        # The test also tells a recording which number was used.
        if not (math.isfinite(self._data) and self == math.floor(self._data)):
            raise TypeError(f"an index must be a whole number, got {self!r}")
        return int(self._data)

    def __int__(self) -> int:
        return (self.floor() if self >= 0 else -(-self).floor()).__index__()

    def __float__(self) -> NoReturn:
        raise TypeError(
            "turning a Value into a float would drop its gradient. Write x.exp() or ac.exp(x) in "
            "place of math.exp(x), and so on; or read x.data for the bare number"
        )

    def __hash__(self) -> int:
        return _address(self) >> 4

    def __repr__(self) -> str:
        label = f", label={self._label!r}" if self._label else ""
        return f"Value(data={self._data!r}, grad={self._grad!r}{label})"

    def __format__(self, spec: str) -> str:
        return format(self._data, spec) if spec else str(self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return ufuncs.call(ufunc, method, inputs, options)

    def conjugate(self) -> Value:
        """This value, as it is real. NumPy's `std` and `var` ask for it."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        record = (self._data, self._grad, self._label, self._op, self._scope, outdated(self))
        fields = (type(self), *record, self.operands, self.slopes)
        return restore, (pickling.prelude(self, ancestors), *fields), pickling.extras(self, Value)


# Recording the forward pass


@cython.cfunc
def _node(
    op: object,
    data: float,
    a: object,
    da: float,
    b: object,
    db: float,
    cut: object = None,
    foreign: cython.bint = False,
) -> Value:
    """Make the node for one operation."""
    global _clock
    node: Value = Value.__new__(Value)
    node._op = op
    node._data = data
    node._a = a
    node._da = da
    node._b = b
    node._db = db
    node._cut = cut
    node._grad = 0.0
    node._label = ""
    node._scope = None
    node._stamp = node._written = 0
    _clock += 1
    node._serial = _clock
    if cython.compiled:
        _untrack_if_acyclic(node, foreign)
    return _announced(node) if _OPEN else node


@cython.cfunc
def _announced(node: Value) -> Value:
    """Apply this thread's switches to a new node."""
    mode = _LOCAL.mode
    node._scope = mode.scope
    if mode.plain:
        return node
    if mode.detector is not None:
        mode.detector.created(node)
    if mode.recorder is None:
        return node if mode.grad else _severed(node)
    # A recording must replay what no_grad hides, so the operands stay, behind a cut edge.
    mode.recorder.created()
    return node if mode.grad or node._op is ops.detach else node.detach()


@cython.cfunc
def _severed(node: Value) -> Value:
    node._a = node._b = node._cut = None
    return node


@cython.cfunc
def _quotient(a: object, x: float, b: object, y: float) -> Value:
    if y == 0:
        return _apply(_DIVIDE, (a, b))
    data: float = x / y
    return _node(_DIVIDE, data, a, 1 / y, b, -data / y)


@cython.cfunc
def _apply(op: Any, operands: tuple) -> Value:
    """Make a node by the rules of the op table. The operands are `Value`s and floats."""
    data = tuple([_number(operand) for operand in operands])
    result = op.evaluate(data)
    slopes = op.linearize(data, result, [isinstance(operand, Value) for operand in operands])
    return _linked(op, result, operands, slopes)


@cython.cfunc
def _linked(op: Any, data: float, operands: tuple, slopes: Any) -> Value:
    """Make a node with any number of operands. A slope of None cuts its edge."""
    foreign: cython.bint = not op.builtin
    cut = None
    if None in slopes:
        cut = tuple([slope is None for slope in slopes])
        slopes = [0.0 if slope is None else slope for slope in slopes]
    if len(operands) == 1:
        return _node(op, data, operands[0], slopes[0], None, 0.0, cut, foreign)
    if len(operands) == 2:
        return _node(op, data, operands[0], slopes[0], operands[1], slopes[1], cut, foreign)
    store = _new_doubles(len(operands))
    wide: cython.p_double = _doubles(store)
    for i in range(len(operands)):
        wide[i] = slopes[i]
    return _node(op, data, operands, 0.0, store, 0.0, cut, foreign)


@cython.cfunc
def _apply_if_real(op: object, operands: tuple) -> Any:
    clean = tuple(
        [x if isinstance(x, Value) or type(x) is float else as_float(x) for x in operands]
    )
    for operand in clean:
        if operand is None:
            return NotImplemented
    return _apply(op, clean)


@cython.cfunc
def _binary(op: object, a: object, b: object) -> Any:
    return _apply_if_real(op, (a, b))


@cython.cfunc
def _operate(method: Any, other: object) -> Any:
    """Try an operator again with a number of another type, such as NumPy's, as a float."""
    number = float(other) if isinstance(other, float) else as_float(other)
    if number is not None:
        return method(number)
    if isinstance(other, (list, tuple, str)):  # Python would go on to repeat the sequence.
        raise TypeError(f"arithmetic on a Value needs a number, got a {type(other).__name__}")
    return NotImplemented


def weighted_sum(left: Any, right: Any) -> Value | None:
    """The `dot` node of two equally long lists of `Value`s and floats; None for anything else."""
    if not (isinstance(left, (list, tuple)) and isinstance(right, (list, tuple))):
        return None
    operands: tuple = (*left, *right)
    count: cython.Py_ssize_t = len(left)
    if len(operands) != 2 * count:
        return None
    i: cython.Py_ssize_t
    store = _new_doubles(2 * count)
    slopes: cython.p_double = _doubles(store)
    data: float = 0.0
    for i in range(count):
        a, b = operands[i], operands[count + i]
        if not (isinstance(a, Value) or type(a) is float):
            return None
        if not (isinstance(b, Value) or type(b) is float):
            return None
        slopes[i] = _number(b)
        slopes[count + i] = _number(a)
        data += slopes[count + i] * slopes[i]
    for operand in operands:
        if type(operand) is not float:
            return _node(ops.dot, data, operands, 0.0, store, 0.0)
    return None


# The backward pass

_sweeping = threading.RLock()  # A pass works in the nodes themselves, which threads may share.


def _unlock_in_child() -> None:
    global _sweeping
    _sweeping = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


@cython.cfunc
def _sweep(root: Value) -> list:
    """Give each node under `root` its `_delta`. Returns them, consumers before their operands."""
    global _clock
    node: Value
    i: cython.Py_ssize_t
    _clock += 1
    stamp: cython.longlong = _clock

    # Count each node's consumers...
    found: list = []
    _meet(root, stamp, found)
    for node in found:
        if type(node._a) is tuple:
            for operand in _operands(node):
                if isinstance(operand, Value):
                    _meet(operand, stamp, found)
            continue
        if isinstance(node._a, Value):
            _meet(node._a, stamp, found)
        if isinstance(node._b, Value):
            _meet(node._b, stamp, found)

    # ...so that it passes its delta on only when it has heard from them all.
    root._delta = 1.0
    root._live = True
    ready: list = [root]
    for node in ready:
        cut = node._cut
        live: cython.bint = node._live
        if type(node._a) is tuple:
            operands: tuple = node._a
            slopes: cython.p_double = _doubles(node._b)
            for i in range(len(operands)):
                if isinstance(operands[i], Value):
                    _send(
                        operands[i],
                        slopes[i] * node._delta,
                        live and not (cut is not None and cut[i]),
                        ready,
                    )
            continue
        if isinstance(node._a, Value):
            _send(node._a, node._da * node._delta, live and (cut is None or not cut[0]), ready)
        if isinstance(node._b, Value):
            _send(node._b, node._db * node._delta, live and (cut is None or not cut[1]), ready)
    return ready


@cython.cfunc
@cython.inline
def _meet(node: Value, stamp: cython.longlong, found: list) -> cython.void:
    if node._stamp == stamp:
        node._waiting += 1
    else:
        node._stamp = stamp
        node._waiting = 1
        node._delta = 0.0
        node._live = False
        found.append(node)


@cython.cfunc
@cython.inline
def _send(node: Value, delta: float, live: cython.bint, ready: list) -> cython.void:
    # A dead edge sends nothing, not even 0: its slope may be infinite or NaN.
    if live:
        node._delta += delta
        node._live = True
    node._waiting -= 1
    if node._waiting == 0:
        ready.append(node)


@cython.cfunc
def _report_deltas(nodes: list) -> cython.void:
    node: Value
    for node in nodes:
        if node._live:
            _LOCAL.mode.detector.reached(node, node._delta)


def deltas(root: Value, targets: Sequence[Any]) -> list[float]:
    """The derivative of `root` with respect to each target, without touching any `.grad`."""
    target: Value
    with _sweeping:
        nodes = _sweep(root)
        found = [target._delta if target._stamp == root._stamp else 0.0 for target in targets]
        if _OPEN and _LOCAL.mode.detector is not None:
            _report_deltas(nodes)
        return found


# Reading the graph


def ancestors(roots: Iterable[Any], since: cython.longlong = 0, skip: Any = None) -> list[Any]:
    """The roots and all that they depend on, oldest first.

    The walk does not go behind nodes made before the serial `since`, nor into those in `skip`.
    """
    node: Value
    found: dict = {node._serial: node for node in roots}
    queue: list = list(found.values())
    for node in queue:
        if node._serial >= since:
            for operand in _operands(node):
                if isinstance(operand, Value):
                    behind: Value = operand
                    if behind._serial not in found and (skip is None or behind._serial not in skip):
                        found[behind._serial] = behind
                        queue.append(behind)
    return [found[serial] for serial in sorted(found)]


def now() -> int:
    """The lowest serial that a value made from now on can have."""
    return _clock + 1


def peek(x: object) -> float:
    """The number in a `Value` or float. Unlike `.data`, a recording does not count it as a leak."""
    return _number(x)


def outdated(node: Value) -> bool:
    """Whether the node's data or an operand's has been changed since it was computed."""
    for operand in _operands(node):
        if isinstance(operand, Value):
            behind: Value = operand
            if node._written or behind._written > node._serial:
                return True
    return False


def restore(
    prelude: object,
    kind: Any,
    data: float,
    grad: float,
    label: object,
    op: object,
    scope: object,
    was_outdated: object,
    operands: tuple,
    slopes: object,
) -> Value:
    """Rebuild a pickled or copied node. Saved pickles fix this name and these parameters."""
    node: Value
    if operands:
        with modes.switched(grad=True, detector=None):
            node = _linked(op, data, operands, slopes)
    else:
        node = Value.__new__(kind)
        Value.__init__(node, data)
    node._grad, node._label, node._op, node._scope = grad, label, op, scope
    node._written = node._serial if was_outdated else 0
    return node


# Many values at once


def get_data(values: Sequence[Any]) -> NDArray[np.float64]:
    """The `.data` of each value, as an array."""
    _note_access("reads .data")
    return _gather(values, False)


def get_grad(values: Sequence[Any]) -> NDArray[np.float64]:
    """The `.grad` of each value, as an array."""
    _note_access("reads .grad")
    return _gather(values, True)


def set_data(values: Sequence[Any], data: object) -> None:
    """Write each value's `.data` from an array of the same length, or from one number."""
    _note_access("writes .data")
    _scatter(values, data, False)


def set_grad(values: Sequence[Any], grad: object) -> None:
    """Write each value's `.grad` from an array of the same length, or from one number."""
    _scatter(values, grad, True)


@cython.cfunc
def _gather(values: Any, grad: cython.bint) -> Any:
    node: Value
    nodes: list = _value_list(values)
    store = _new_doubles(len(nodes))
    numbers: cython.p_double = _doubles(store)
    i: cython.Py_ssize_t
    for i, node in enumerate(nodes):
        numbers[i] = node._grad if grad else node._data
    return np.frombuffer(store) if cython.compiled else np.array(store, np.float64)


@cython.cfunc
def _scatter(values: Any, source: Any, grad: cython.bint) -> cython.void:
    node: Value
    nodes: list = _value_list(values)
    source = np.asarray(source)
    if source.dtype.kind not in "biuf":
        raise TypeError(f"Values hold real numbers, got an array of {source.dtype}")
    if source.ndim and source.shape != (len(nodes),):
        raise ValueError(f"got {len(nodes)} Values but numbers of shape {source.shape}")
    store = _new_doubles(len(nodes))
    if cython.compiled:
        np.frombuffer(store)[:] = source
    else:
        store = np.full(len(nodes), source, np.float64).tolist()
    numbers: cython.p_double = _doubles(store)
    i: cython.Py_ssize_t
    for i, node in enumerate(nodes):
        if grad:
            node._grad = numbers[i]
        else:
            _write(node, numbers[i])


@cython.cfunc
def _value_list(values: Any) -> list:
    nodes: list = values if type(values) is list else list(values)
    for node in nodes:
        if not isinstance(node, Value):
            raise TypeError(f"expected Values, got {node!r:.60}")
    return nodes


# Small helpers


@cython.cfunc
@cython.inline
def _number(x: Any) -> float:
    if isinstance(x, Value):
        node: Value = x
        return node._data
    return float(x)


@cython.cfunc
@cython.inline
def _operands(node: Value) -> tuple:
    if type(node._a) is tuple:
        return node._a
    return () if node._a is None else (node._a,) if node._b is None else (node._a, node._b)


@cython.cfunc
@cython.inline
def _write(node: Value, data: float) -> cython.void:
    if data != node._data:
        node._written = _clock + 1  # Later than every node so far, and no later than the next.
    node._data = data


@cython.cfunc
@cython.inline
def _note_access(what: str) -> cython.void:
    if _OPEN and _LOCAL.mode.recorder is not None:
        _LOCAL.mode.recorder.leaked(what)


def _real(number: object, context: str) -> float:
    result = as_float(number)
    if result is None:
        raise TypeError(f"{context} a real number, got {type(number).__name__}: {number!r:.60}")
    return result


def _text(label: object) -> str:
    if not isinstance(label, str):
        raise TypeError(f"a label must be a str, got {type(label).__name__}: {label!r:.60}")
    return "".join(label)  # A plain str, even from a subclass.


# Where the builds differ. Compiled, an array of doubles is a bytearray read through a pointer, and
# nodes are hidden from the cycle collector, which would otherwise take half the time on large
# graphs. Operands are older than their consumers, so only a subclass's attributes or a user's op
# can close a cycle; those nodes, and all that depend on them, stay tracked.


@cython.cfunc
@cython.inline
def _new_doubles(count: cython.Py_ssize_t) -> Any:
    if cython.compiled:
        return PyByteArray_FromStringAndSize(cython.NULL, 8 * count)
    return [0.0] * count


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _doubles(store: Any) -> cython.p_double:
    if cython.compiled:
        return cython.cast(cython.p_double, PyByteArray_AS_STRING(store))
    return store


# Cython does not declare this function of the C API, so it is called by its address.
_GC_UNTRACK = cython.declare(cython.size_t, 0)
if cython.compiled:
    _GC_UNTRACK = ctypes.cast(ctypes.pythonapi.PyObject_GC_UnTrack, ctypes.c_void_p).value


@cython.cfunc
@cython.inline
def _untrack(thing: object) -> cython.void:
    untrack = cython.cast(freefunc, cython.cast(cython.p_void, _GC_UNTRACK))
    untrack(cython.cast(cython.p_void, thing))


@cython.cfunc
@cython.inline
def _address(thing: object) -> cython.size_t:
    if cython.compiled:
        return cython.cast(cython.size_t, cython.cast(cython.p_void, thing))
    return id(thing)


@cython.cfunc
@cython.inline
def _is_cyclic(x: object) -> cython.bint:
    return isinstance(x, Value) and cython.cast(Value, x)._cyclic


@cython.cfunc
@cython.inline
def _untrack_if_acyclic(node: Value, foreign: cython.bint) -> cython.void:
    node._cyclic = _is_cyclic(node._a) or _is_cyclic(node._b) or foreign
    if type(node._a) is tuple:
        for operand in _operands(node):
            node._cyclic = node._cyclic or _is_cyclic(operand)
        if not node._cyclic:
            _untrack(node._a)
    if not node._cyclic:
        _untrack(node)
