# cython: boundscheck=False, wraparound=False, cdivision=True, cpow=True, auto_pickle=False
"""`Value`, a number that remembers how it was computed: one node of the graph.

Each operation makes one node, which holds its operands and the local derivative along each edge.
To follow `w * x` to `w.grad`, read `Value.__mul__` and `_node`, and then backward.py.

Cython compiles this file with the C types in value.pxd. Without a C compiler it runs as it stands.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from types import NotImplementedType
from typing import Any, NoReturn, Self, SupportsFloat, TypeAlias

import cython

from autograd_core import ops, pickling, special
from autograd_core.arrays import columns, protocols  # The operators need it, for `array * value`.
from autograd_core.modes import OPEN, Mode
from autograd_core.op import Op, as_float
from autograd_core.ops import add, divide, multiply, negative, power, subtract
from autograd_core.ops import relu as rectifier
from autograd_core.support.edges import Edges

if cython.compiled:
    from cython.cimports.autograd_core.backward import accumulate
    from cython.cimports.autograd_core.support.memory import blank_node, hide_from_collector
else:  # The compiled build gets the others from value.pxd.
    from autograd_core.backward import accumulate
    from autograd_core.modes import current
    from autograd_core.support import memory
    from autograd_core.support.edges import edges_to

    _allocate, _address = object.__new__, id
    data_of: Callable[[Value], float] = operator.attrgetter("_data")

COMPILED: bool = cython.compiled
"""Whether this is the compiled build."""

Scalar: TypeAlias = "Value | float"
Text: TypeAlias = str  # Under its own name, Cython would refuse subclasses such as NumPy's.

_NO_CLOSURES = (
    "a Value takes no children and has no _backward. ac.primitive makes a new op, as in "
    "cube = ac.primitive('cube', lambda x: x**3, lambda x, y: 3 * x**2), and ac.explain(v) steps "
    "through the backward pass"
)


@cython.trashcan(True)  # Freeing a long chain would otherwise overflow the C stack.
@cython.freelist(1024)
@cython.cclass
class Value:
    """Value(data, label="")\n--\n\nA float64 that records the operations applied to it.

    After `y.backward()`, `x.grad` is the derivative of `y` with respect to `x`.
    """

    if not cython.compiled:
        _data: float
        _grad: float
        _label: str | None
        _rule: Any  # An `Op`, or None for a leaf.
        _scope: Any
        # Up to two operands, and the slope in each. For a constant, the operand is None and the
        # slope's place holds the constant.
        _a: Value | None
        _b: Value | None
        _da: float
        _db: float
        _cut: bool  # Whether those edges are cut.
        _edges: Edges | None  # In their place: any number of operands, each cut or not.
        _serial: int  # When the node was made...
        _written: int  # ...and when its data was last changed.
        _cyclic: bool  # Whether a reference cycle could pass through it.
        # The working state of a backward pass, valid while `_stamp` is that pass's.
        _stamp: int
        _waiting: int
        _delta: float
        _live: bool
        __slots__ = (*__annotations__, "__weakref__")
        # The compiled build can move a weight's data, grad and `_written` to a seat in a block of
        # numbers (support/blocks.py). Only for that reason is `_data` read through `data_of`.
        _seat: Any = None

    def __init__(self, data: SupportsFloat, label: Text = "") -> None:
        if self._seat is not None:  # It is being set up a second time.
            self.data, self.grad = data, 0.0
        self._data = data if type(data) is float else _real(data, "A Value holds")
        self._label = label if type(label) is str else _text(label)
        self._grad = 0.0
        self._cut = False
        self._rule = self._a = self._b = self._edges = None
        self._scope = current().scope if OPEN else None
        self._stamp = self._written = 0
        self._serial = _tick()
        if cython.compiled:
            hide_from_collector(self, type(self) is not Value and type(self) is not Datum, None)

    @property
    def data(self) -> float:
        """The number. Changing it does not alter gradients of what was already computed."""
        if OPEN:
            note_access("reads .data")
        return data_of(self)

    @data.setter
    def data(self, data: SupportsFloat) -> None:
        if OPEN:
            note_access("writes .data")
        number: float = data if type(data) is float else _real(data, ".data must be")
        if self._seat is not None:
            self._seat.write(number, _tick())
            return
        if number != self._data:
            self._written = _tick()
        self._data = number

    @property
    def grad(self) -> float:
        """For a leaf, the sum over all backward passes; otherwise the delta of the latest one."""
        if OPEN:
            note_access("reads .grad")
        return _grad_of(self)

    @grad.setter
    def grad(self, grad: SupportsFloat) -> None:
        number: float = grad if type(grad) is float else _real(grad, ".grad must be")
        if self._seat is None:
            self._grad = number
        else:
            self._seat.block.grad[self._seat.index] = number

    @property
    def label(self) -> str:
        """A name for pictures and tables."""
        return self._label or ""

    @label.setter
    def label(self, label: Text) -> None:
        self._label = _text(label)

    @property
    def op(self) -> str:
        """The name of the operation that made this value; empty if none did."""
        return "" if self._rule is None else self._rule.name

    @property
    def rule(self) -> Any:
        """The record of that operation in the op table, or None."""
        return self._rule

    @property
    def operands(self) -> tuple[Any, ...]:
        """What the operation was applied to. Constants come as floats. A leaf has none."""
        return operands_of(self)

    @property
    def slopes(self) -> tuple[Any, ...]:
        """The local derivative in each operand: None for a constant, or where the edge is cut."""
        edges = self._edges
        if edges is None:
            da = None if self._a is None or self._cut else float(self._da)
            db = None if self._b is None or self._cut else float(self._db)
            return (da, db)[: len(operands_of(self))]
        return tuple(
            [
                None if type(operand) is float or (edges.cut and edges.cut[i]) else edges.slopes[i]
                for i, operand in enumerate(edges.operands)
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
        if OPEN:
            note_access("calls backward()")
        if self._rule is not None and self._a is None and self._b is None and self._edges is None:
            raise RuntimeError(
                f"backward() has no graph to follow: this {self.op!r} was computed under no_grad, "
                "or detached. Compute it outside no_grad, which a suspended generator may hold open"
            )
        accumulate(self)

    def detach(self) -> Value:
        """The same number, cut off from the gradient."""
        node = _unary(ops.detach, self)
        return node if OPEN and current().recorder is not None else _severed(node)

    # The commonest ops are written out for speed. A test holds them to the op table.
    # Each gives `_node` the op, the result, and then each operand followed by the slope in it.

    def __add__(self, other: Scalar) -> Value:
        x: float = data_of(self)
        if isinstance(other, Value):
            return _node(add, x + data_of(other), self, 1.0, other, 1.0)
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(add, x + k, self, 1.0, None, k)
        return _retry(self.__add__, other)

    def __radd__(self, other: Scalar) -> Value:
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(add, k + data_of(self), None, k, self, 1.0)
        return _retry(self.__radd__, other)

    def __sub__(self, other: Scalar) -> Value:
        x: float = data_of(self)
        if isinstance(other, Value):
            return _node(subtract, x - data_of(other), self, 1.0, other, -1.0)
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(subtract, x - k, self, 1.0, None, k)
        return _retry(self.__sub__, other)

    def __rsub__(self, other: Scalar) -> Value:
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(subtract, k - data_of(self), None, k, self, -1.0)
        return _retry(self.__rsub__, other)

    def __mul__(self, other: Scalar) -> Value:
        x: float = data_of(self)
        if isinstance(other, Value):
            y: float = data_of(other)
            return _node(multiply, x * y, self, y, other, x)
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(multiply, x * k, self, k, None, k)
        return _retry(self.__mul__, other)

    def __rmul__(self, other: Scalar) -> Value:
        if type(other) is float or type(other) is int:
            k: float = other
            return _node(multiply, k * data_of(self), None, k, self, k)
        return _retry(self.__rmul__, other)

    def __truediv__(self, other: Scalar) -> Value:
        x: float = data_of(self)
        if isinstance(other, Value):
            y: float = data_of(other)
            if y != 0:
                return _node(divide, x / y, self, 1 / y, other, -(x / y) / y)
        if isinstance(other, (float, int)) and other:
            k: float = float(other)
            return _node(divide, x / k, self, 1 / k, None, k)
        return _by_table(divide, (self, other))

    def __rtruediv__(self, other: Scalar) -> Value:
        x: float = data_of(self)
        if isinstance(other, (float, int)) and x != 0:
            k: float = float(other)
            return _node(divide, k / x, None, k, self, -(k / x) / x)
        return _by_table(divide, (other, self))

    def __pow__(self, other: Scalar) -> Value:
        if type(other) is int or type(other) is float:
            x: float = data_of(self)
            k: float = other
            if k == 2:
                return _node(power, x * x, self, 2 * x, None, k)
            # Within these bounds Python neither overflows nor turns to complex numbers.
            if 1e-30 < abs(x) < 1e30 and 0 < abs(k) <= 8 and (x > 0 or k % 1 == 0):
                return _node(power, x**k, self, k * x ** (k - 1), None, k)
        return _by_table(power, (self, other))

    def __rpow__(self, other: Scalar) -> Value:
        return _by_table(power, (other, self))

    def __neg__(self) -> Value:
        return _node(negative, -data_of(self), self, -1.0, None, 0.0)

    def relu(self) -> Value:
        """x where it is positive, else 0."""
        return _relu(self)

    # Everything else goes through the table.

    exp, expm1, sqrt, floor = ops.exp, ops.expm1, ops.sqrt, ops.floor
    log, log1p, log2, log10 = ops.log, ops.log1p, ops.log2, ops.log10
    sin, cos, tan, hypot = ops.sin, ops.cos, ops.tan, ops.hypot
    arcsin, arccos, arctan, arctan2 = ops.arcsin, ops.arccos, ops.arctan, ops.arctan2
    sinh, cosh, tanh, sech, arcsinh = ops.sinh, ops.cosh, ops.tanh, ops.sech, ops.arcsinh
    erf, erfc, gaussian, step = ops.erf, ops.erfc, ops.gaussian, ops.step
    sigmoid, leaky_relu, softplus, gelu = ops.sigmoid, ops.leaky_relu, ops.softplus, ops.gelu
    # NumPy's loops over objects look for these by name.
    exp2, cbrt, arccosh, arctanh = special.exp2, special.cbrt, special.arccosh, special.arctanh
    deg2rad, rad2deg, rint, fmod = special.deg2rad, special.rad2deg, special.rint, special.fmod
    radians, degrees, ceil = special.radians, special.degrees, special.ceil
    __floor__, __ceil__, __trunc__ = ops.floor, special.ceil, special.trunc

    def __round__(self, ndigits: int | None = None) -> Value:
        return special.round(self, ndigits or 0)  # type: ignore[no-any-return]

    def __mod__(self, other: Scalar) -> Value:
        return _by_table(special.remainder, (self, other))

    def __rmod__(self, other: Scalar) -> Value:
        return _by_table(special.remainder, (other, self))

    def __floordiv__(self, other: Scalar) -> Value:
        return _by_table(special.floor_divide, (self, other))

    def __rfloordiv__(self, other: Scalar) -> Value:
        return _by_table(special.floor_divide, (other, self))

    def __divmod__(self, other: Scalar) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Scalar) -> tuple[Value, Value]:
        return other // self, other % self

    def __pos__(self) -> Value:
        return _unary(ops.positive, self)

    def __abs__(self) -> Value:
        return _unary(ops.absolute, self)

    def __lt__(self, other: Scalar) -> Value:
        return _test(ops.less, self, other)

    def __le__(self, other: Scalar) -> Value:
        return _test(ops.less_equal, self, other)

    def __gt__(self, other: Scalar) -> Value:
        return _test(ops.greater, self, other)

    def __ge__(self, other: Scalar) -> Value:
        return _test(ops.greater_equal, self, other)

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return _test(ops.equal, self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return _test(ops.not_equal, self, other)

    def __and__(self, other: Scalar) -> Value:
        return _test(ops.logical_and, self, other)

    def __or__(self, other: Scalar) -> Value:
        return _test(ops.logical_or, self, other)

    def __rand__(self, other: Scalar) -> Value:
        return _test(ops.logical_and, self, other)

    def __ror__(self, other: Scalar) -> Value:
        return _test(ops.logical_or, self, other)

    def __invert__(self) -> Value:
        return _test(ops.equal, self, 0.0)

    def _apply(self, op: Op, operands: tuple[Any, ...]) -> Value | NotImplementedType:
        """How an `Op` that is called on a `Value` gets its node."""
        if op.arity == 1:
            return _relu(self) if op is rectifier else _unary(op, self)
        return _by_table(op, operands)

    # The rest of Python's protocols.

    def __bool__(self) -> bool:
        outcome = data_of(self) != 0
        if OPEN and current().recorder is not None:
            current().recorder.tested(self, outcome)
        return outcome

    def __index__(self) -> int:
        x = data_of(self)
        if not (math.isfinite(x) and x == math.floor(x)):
            raise TypeError(
                f"an index or int must be a whole number, got {self!r}. Use x.floor() to round, "
                "and ac.array for an array that is to hold Values"
            )
        if OPEN and current().recorder is not None:
            current().recorder.tested(self, int(x))
        return int(x)

    def __int__(self) -> int:
        number = self.__index__()
        # NumPy comes here to store a result in an array of ints, and a whole number is mere luck.
        if self._rule is None or any(slope is not None for slope in self.slopes):
            raise TypeError(
                f"turning {self!r} into an int would drop its gradient. Write int(x.floor()) if "
                "that is meant, and ac.array for an array that is to hold Values"
            )
        return number

    def __float__(self) -> NoReturn:
        raise TypeError(
            "turning a Value into a float would drop its gradient. Write x.exp() or ac.exp(x) in "
            "place of math.exp(x), and so on, or ac.primitive for a function that is missing. An "
            "array that is to hold Values comes from ac.array. x.data is the bare number, with "
            "no gradient"
        )

    def item(self) -> float:
        """The bare number, with no gradient: `.data`, as NumPy and PyTorch spell it."""
        return self.data

    def __hash__(self) -> int:
        return _address(self) >> 4

    def __repr__(self) -> str:
        label = f", label={self._label!r}" if self._label else ""
        return f"Value(data={data_of(self)!r}, grad={_grad_of(self)!r}{label})"

    def __format__(self, spec: str) -> str:
        return format(data_of(self), spec) if spec else str(self)

    __pandas_priority__ = columns.Priority()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return protocols.call_function(function, types, args, options)

    def conjugate(self) -> Self:
        """This value, as it is real. NumPy's `std` and `var` ask for it."""
        return self

    # What the code in micrograd's lecture reads and writes.

    @property
    def _prev(self) -> set[Value]:
        return {operand for operand in self.operands if isinstance(operand, Value)}

    @property
    def _op(self) -> str:
        return self.op

    @property
    def _backward(self) -> NoReturn:
        raise AttributeError(_NO_CLOSURES)

    @_backward.setter
    def _backward(self, closure: object) -> NoReturn:
        raise AttributeError(_NO_CLOSURES)

    # Copies

    def __copy__(self) -> Any:
        return pickling.shallow_copy(self, Value)

    @property
    def __deepcopy__(self) -> Any:
        """A short cut for a model's many leaves. Given None, `deepcopy` goes by `__reduce__`."""
        plain = type(self) is Value and self._rule is None and self._scope is None
        return self._twin if plain else None

    def _twin(self, memo: object) -> Value:
        return pickling.restore_leaf(Value, self.data, self.grad, self.label)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce(self, Value)

    @classmethod
    def _rebuilt(cls, op: Op | None, data: float, operands: Any, slopes: Any, stale: Any) -> Value:
        """A node with these edges, or none, for `pickling` to fill in."""
        node: Value
        if op is not None and operands:
            node = link(op, data, operands, list(slopes))
        else:
            node = cls.__new__(cls)
            Value.__init__(node, data)
        node._written = node._serial if stale else 0
        return node

    def _outdated(self) -> bool:
        """Whether this value's data or an operand's has been changed since it was computed."""
        for operand in operands_of(self):
            if type(operand) is not float:
                behind: Value = operand
                if self._written or _written_of(behind) > self._serial:
                    return True
        return False


if not cython.compiled:
    memory.free_without_recursion(Value)


@cython.cclass
class Datum(Value):
    """Datum(data, label="")\n--\n\nA number of the data, as `fit` and `predict` hand them out.

    It passes no gradient on, so `int` accepts it and it finds its number in a dict or set. Made
    from a `Value`, it is that value detached.
    """

    if not cython.compiled:
        __slots__ = ()

    def __init__(self, data: Any, label: Text = "") -> None:
        if not isinstance(data, Value):
            Value.__init__(self, data, label)
            return
        source: Value = data
        Value.__init__(self, data_of(source), label)
        self._rule = ops.detach
        if OPEN and current().recorder is not None:
            self._a, self._da, self._db, self._cut = source, 0.0, 0.0, True
            _announced(self)

    def __int__(self) -> int:
        return self.__index__()

    def __hash__(self) -> int:
        number = data_of(self)
        if OPEN and current().recorder is not None and self == self:  # NaN has a guard of its own.
            current().recorder.tested(self, number)
        return hash(number) if number == number else 0

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return _test(ops.equal, self, other)  # C inherits comparisons only along with the hash.


# The forward pass


@cython.cfunc
def _node(
    op: Op,
    data: float,
    a: Value | None,
    da: float,
    b: Value | None,
    db: float,
    cut: cython.bint = False,
    edges: Edges | None = None,
) -> Value:
    """Make the node for one operation. `da` is the slope of `data` in `a`, and `db` that in `b`."""
    node: Value
    if cython.compiled:
        node = blank_node(op, a, b, edges)
    else:
        node = _allocate(Value)
        node._label = node._scope = None
        node._stamp = node._written = 0
        node._grad = 0.0
    node._rule = op
    node._data = data
    node._a = a
    node._da = da
    node._b = b
    node._db = db
    node._cut = cut
    node._edges = edges
    node._serial = _tick()
    return _announced(node) if OPEN else node  # OPEN is empty outside `no_grad` and its kin.


def wide_node(op: Op, data: float, edges: Edges) -> Value:
    """Make the node for an operation whose operands are in `edges`."""
    return _node(op, data, None, 0.0, None, 0.0, False, edges)


def link(op: Op, data: float, operands: tuple[Any, ...], slopes: list[Any]) -> Value:
    """Make a node from `Value`s and floats and the slope in each. None cuts an edge."""
    i: cython.Py_ssize_t
    edges: Edges = edges_to(operands)
    for i, slope in enumerate(slopes):
        edges.slopes[i] = 0.0 if slope is None else slope
        if slope is None and edges.cut is None and type(operands[i]) is not float:
            edges.cut = [other is None for other in slopes]
    return wide_node(op, data, edges)


@cython.cfunc
def _by_table(op: Op, operands: tuple[Any, ...]) -> Value | NotImplementedType:
    """Apply any op by its rules. Gives NotImplemented if an operand is no `Value` or real."""
    for operand in operands:
        if type(operand) is not float and not isinstance(operand, Value):
            given = operands
            operands = tuple([x if isinstance(x, Value) else as_float(x) for x in given])
            if [x for x in operands if x is None]:
                return columns.on_column(op, given)  # type: ignore[no-any-return]
            break
    numbers = tuple([x if type(x) is float else peek(x) for x in operands])
    data: float = op._evaluate(numbers)
    slopes = op._linearize(numbers, data, [type(x) is not float for x in operands])
    return link(op, data, operands, slopes)


@cython.cfunc
def _unary(op: Op, a: Value) -> Value:
    """A short cut through the table for one operand, where nothing is cut, raises or is NaN."""
    x: object = data_of(a)
    rule = op.partials[0]
    try:
        y: float = float(op.value(x))
        slope: float = 0.0 if rule is None else float(rule(x, y))
    except (ArithmeticError, ValueError, TypeError):
        y = slope = math.nan
    if y != y or op.cut_rules:
        return _by_table(op, (a,))
    return _node(op, y, a, slope, None, 0.0, rule is None)


@cython.cfunc
def _relu(a: Value) -> Value:
    x: float = data_of(a)
    if x > 0:
        return _node(rectifier, x, a, 1.0, None, 0.0)
    if x <= 0:
        return _node(rectifier, 0.0, a, 0.0, None, 0.0, True)
    return _by_table(rectifier, (a,))


@cython.cfunc
def _test(op: Op, a: Value, other: object) -> Value | NotImplementedType:
    """A short cut through the table for comparisons, which cut both their edges."""
    if isinstance(other, Value):
        truth: float = 1.0 if op.value(data_of(a), data_of(other)) else 0.0
        return _node(op, truth, a, 0.0, other, 0.0, True)
    if isinstance(other, (float, int)):
        k: float = float(other)
        return _node(op, 1.0 if op.value(data_of(a), k) else 0.0, a, 0.0, None, k, True)
    return _by_table(op, (a, other))


@cython.cfunc
def _retry(method: Callable[[float], Value], other: object) -> Value | NotImplementedType:
    """Try an operator again with a number of another type, such as NumPy's, as a float."""
    number = as_float(other)
    if number is None and isinstance(other, Sequence):  # Python would go on to repeat it.
        raise TypeError(f"arithmetic on a Value needs a number, got a {type(other).__name__}")
    return columns.method_on_column(method, other) if number is None else method(number)


@cython.cfunc
def _announced(node: Value) -> Value:
    """Apply this task's switches to a new node."""
    mode: Mode = current()
    node._scope = mode.scope
    if mode.plain:
        return node
    if mode.detector is not None:
        mode.detector.created(node)
    if mode.recorder is None:
        return node if mode.grad else _severed(node)
    # A recording must replay what no_grad hides, so the operands stay, behind a cut edge.
    mode.recorder.created(node)
    return node if mode.grad or node._rule is ops.detach else node.detach()


@cython.cfunc
def _severed(node: Value) -> Value:
    node._a = node._b = node._edges = None
    return node


# Helpers


_clock = 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _tick() -> cython.longlong:
    global _clock
    _clock += 1
    return _clock


if not cython.compiled:  # Plain Python may have no GIL, and a count is atomic even so.
    _tick = itertools.count(1).__next__


def now() -> int:
    """A serial above that of every value so far, and below that of every value to come."""
    return _tick()


def peek(x: Any) -> float:
    """The number in a `Value` or float. Unlike `.data`, a recording does not count it as a leak."""
    if type(x) is not float and isinstance(x, Value):
        return data_of(x)
    return float(x)


@cython.cfunc
def _grad_of(node: Value) -> float:
    return node._grad if node._seat is None else node._seat.block.grad[node._seat.index]


@cython.cfunc
def _written_of(node: Value) -> cython.longlong:
    return node._written if node._seat is None else node._seat.block.written[node._seat.index]


def operands_of(node: Value) -> tuple[Any, ...]:
    """`node.operands`, for compiled callers."""
    if node._edges is not None:
        return node._edges.operands
    if node._rule is None or (node._a is None and node._b is None):
        return ()
    a: object = float(node._da) if node._a is None else node._a
    return (a,) if node._rule.arity == 1 else (a, float(node._db) if node._b is None else node._b)


def note_access(what: str) -> cython.int:
    """Tell this thread's recording, if any, of something that it cannot replay."""
    if current().recorder is not None:
        current().recorder.leaked(what)
    return 0


def _real(number: object, context: str) -> float:
    result = as_float(number)
    if result is None:
        raise TypeError(f"{context} a real number, got {type(number).__name__}: {number!r:.60}")
    return result


def _text(label: object) -> str:
    if not isinstance(label, str):
        hint = f". Unlike micrograd's, {_NO_CLOSURES}" if isinstance(label, (tuple, set)) else ""
        raise TypeError(f"a label must be a str, got {type(label).__name__}: {label!r:.60}{hint}")
    return "".join(label)  # A plain str, even from a subclass.
