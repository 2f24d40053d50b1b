"""`Number`: a plain number that is not known while recording, such as a loop's index.

It must mean what Python's or NumPy's own number would. Native code has only float64s, so wherever
the two could differ, as for `1 / 0` or a huge integer, a requirement sends the row to eager mode.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import product
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from autograd_core import ops
from autograd_core.compiler.capture.recorder import Operand, Origins, recording, uncut
from autograd_core.op import TABLE, Op
from autograd_core.value import Value, peek

LARGEST = 2.0**52  # Up to here, floats add, multiply and divide as integers do.
_SLACK = 64  # A counter with such steps could not get from there to 2**53 in days.
PLAIN = (float, int, np.floating, np.integer, np.bool_)
WHOLE = (int, np.integer)

Kinds = frozenset[type]
Flag = bool | Value

INT, FLOAT, BOOL = (frozenset[type]([kind]) for kind in (int, float, bool))
_EXACT = frozenset([int, float, np.int64, np.float64])  # Others overflow or round in their own way.
_TESTS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
_LOGIC = operator.and_, operator.or_


class Symbolic:
    """What exists only within a recording. Code that needs the real thing ends its capture."""

    __slots__ = ()
    origins: Origins

    def escape(self, reason: str = "a function that is not captured uses its result") -> NoReturn:
        """Give up the captures that this came from."""
        recording().escape(self.origins, reason)

    def _refuse(self, *_: Any) -> Any:
        self.escape()

    def __bool__(self) -> bool:
        self.escape()

    def __index__(self) -> int:
        self.escape()

    __float__ = __complex__ = __round__ = __trunc__ = _refuse
    __hash__ = __eq__ = __format__ = __str__ = __reduce_ex__ = _refuse


@dataclass(eq=False, slots=True)
class Number(Symbolic):
    """Eagerly this is of one of the `kinds` or, where `boxed` holds, a `Value`."""

    value: Value
    kinds: Kinds
    origins: Origins
    boxed: Flag = False
    low: float = -LARGEST  # Bounds that hold if it is an integer.
    high: float = LARGEST
    source: int | None = None  # The step of the feed that gives it, if one does.

    def __bool__(self) -> bool:
        self._outside_regions()
        return bool(self.value)

    def __index__(self) -> int:
        self._outside_regions()
        if not is_whole(self):
            self.escape()
        return operator.index(self.value)

    def _outside_regions(self) -> None:
        # There a guard can stand for the number. In a region it would fail for most rows.
        if recording().regions:
            self.escape()

    def _apply(self, op: Op, operands: Sequence[Any]) -> Any:
        if not all(map(is_scalar, operands)):
            return _each(op, operands)
        return _result(op(*map(value_of, operands)), operands, FLOAT)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            self.escape()
        inputs = tuple(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs)
        if not all(map(is_scalar, inputs)):
            return _each(ufunc, inputs)
        if ufunc in _UFUNCS:
            return arithmetic(_UFUNCS[ufunc], *inputs, sample=ufunc)
        return _result(ufunc(*map(value_of, inputs)), inputs, _kinds_of(ufunc, inputs))

    def __getattr__(self, name: str) -> Any:
        if name in TABLE:  # NumPy calls these on the items of an array.
            if isinstance(self.boxed, Value):  # Among `Value`s, a plain number has no such method.
                recording().require(self.boxed, self.origins)
            return MethodType(TABLE[name], self)
        raise AttributeError(name)

    def conjugate(self) -> Number:
        return self

    def __invert__(self) -> Any:
        if self.kinds != {np.bool_}:
            self.escape("`~` is not captured for Python's integers")
        return _result(~self.value, [self], self.kinds)


def _operator(function: Any, reflected: bool = False) -> Callable[..., Any]:
    def method(*given: Any) -> Any:
        operands = given[::-1] if reflected else given
        if all(map(is_scalar, operands)):
            return arithmetic(function, *operands)
        return _each(function, operands) if isinstance(given[1], np.ndarray) else NotImplemented

    return method


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or":
    setattr(Number, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Number, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
for _name in "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs":
    setattr(Number, f"__{_name}__", _operator(getattr(operator, _name)))

_UFUNCS: dict[Any, Any] = {
    getattr(np, name): getattr(operator, own)
    for name, own in {
        **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"},
        **{"floor_divide": "floordiv", "remainder": "mod", "power": "pow", "negative": "neg"},
        **{"absolute": "abs", "bitwise_and": "and_", "bitwise_or": "or_"},
    }.items()
}


def is_scalar(x: object) -> bool:
    """Whether `x` is a `Value`, a `Number` or a plain number."""
    return issubclass(type(x), (Value, Number, *PLAIN))


def is_whole(x: Any) -> bool:
    """Whether `x` is an integer wherever it is no `Value`."""
    return all(issubclass(kind, WHOLE) for kind in kinds_of(x))


def value_of(x: Any) -> Any:
    """A scalar as a `Value` or a float."""
    if type(x) is Number:
        return x.value
    if isinstance(x, Value):
        return x
    if isinstance(x, WHOLE) and abs(int(x)) > LARGEST:
        recording().leave_region("an integer is too large for a float64")
    return float(x)


def kinds_of(x: Any) -> Kinds:
    """The plain types that a scalar may have."""
    return x.kinds if type(x) is Number else frozenset([] if isinstance(x, Value) else [type(x)])


def boxed(x: Any) -> Flag:
    """When a scalar is a `Value`."""
    return x.boxed if type(x) is Number else isinstance(x, Value)


def bounds(x: Any) -> tuple[float, float]:
    """The least and the most that a scalar can be, if it is an integer."""
    if type(x) is Number:
        return x.low, x.high
    return (float(x), float(x)) if isinstance(x, WHOLE) else (-LARGEST, LARGEST)


def origins_of(items: Sequence[Any]) -> Origins:
    """The captures behind any of the items."""
    return frozenset().union(*[x.origins for x in items if isinstance(x, Symbolic)])


def number(value: Operand, kinds: Kinds, origins: Origins, flag: Flag, *limits: float) -> Any:
    """A `Number`, or the `Value` itself if it always is one."""
    value = value if isinstance(value, Value) else Value(value)
    low, high = limits or (-LARGEST, LARGEST)
    return value if flag is True or not kinds else Number(value, kinds, origins, flag, low, high)


def truth(x: Any) -> Flag:
    """What `if x` would test."""
    return x.value if type(x) is Number else x if isinstance(x, Value) else bool(x)


def as_bool(flag: Flag, origins: Origins) -> Any:
    """A condition as Python's `bool` of it."""
    return flag if isinstance(flag, bool) else Number(flag != 0, BOOL, origins, False, 0, 1)


def select(op: Op, selector: Value, options: Sequence[Any], origins: Origins) -> Any:
    """The scalar that `where` or `take` picks."""
    flags = list(map(boxed, options))
    with uncut():
        value = op(selector, *map(value_of, options))
    flag = flags[0] if all(x is flags[0] for x in flags) else op(selector, *flags)
    lows, highs = zip(*map(bounds, options), strict=True)
    kinds = frozenset[type]().union(*map(kinds_of, options))
    return number(value, kinds, origins, flag, min(lows), max(highs))


def _each(function: Any, operands: Sequence[Any]) -> Any:
    """Apply a function to every item. The items of NumPy's arrays keep their types."""
    listed = [x if isinstance(x, (np.ndarray, list, tuple)) else [x] for x in operands]
    arrays = np.broadcast_arrays(*map(np.asarray, listed))
    items = [function(*row) for row in zip(*[array.flat for array in arrays], strict=True)]
    return np.fromiter(items, object, len(items)).reshape(arrays[0].shape)


@cache
def _kind(function: Any, *kinds: type) -> type:
    with np.errstate(all="ignore"):
        return type(function(*[kind(1) for kind in kinds]))


def _kinds_of(function: Any, operands: Sequence[Any]) -> Kinds:
    """The types that a function gives on plain operands, found by trying it."""
    every = list(product(*map(kinds_of, operands)))
    found = frozenset(_kind(function, *kinds) for kinds in every)
    given = {kind for kinds in every for kind in kinds}
    if function in _LOGIC or function in (np.bitwise_and, np.bitwise_or):
        sound = given <= {bool, np.bool_}
    elif function in _TESTS:
        sound = given.isdisjoint({np.float32, np.float16, np.longdouble})
    else:
        tests = found == {np.bool_} and function not in (*_UFUNCS, *_UFUNCS.values())
        sound = found <= _EXACT or (tests and given <= _EXACT)
    if not sound:
        names = " and ".join(
            sorted(f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.") for kind in given)
        )
        recording().escape(origins_of(operands), f"this arithmetic on {names} is not captured")
    return found


def _either(flags: Sequence[Flag]) -> Flag:
    unknown = [flag for flag in flags if flag is not False]
    return any(flag is True for flag in flags) or (bool(unknown) and reduce(operator.or_, unknown))


def _result(value: Value, operands: Sequence[Any], kinds: Kinds, *limits: float) -> Any:
    flag = _either(list(map(boxed, operands)))
    return number(value, kinds, origins_of(operands), flag, *limits)


def arithmetic(function: Any, *operands: Any, sample: Any = None) -> Any:
    """An operator on scalars. `sample` is what to try for the result's type, if not itself."""
    values = list(map(value_of, operands))
    flag = _either(list(map(boxed, operands)))
    if flag is True:
        return function(*values)
    kinds, origins = _kinds_of(sample or function, operands), origins_of(operands)

    def require(holds: Flag) -> None:
        recording().require(holds if flag is False else holds | flag, origins)

    whole = all(map(is_whole, operands))
    if function in (operator.floordiv, operator.mod) and whole and flag is False:
        a, b = values
        value = ops.floor(ops.divide(a, b))
        value = value if function is operator.floordiv else a - b * value
    else:
        value = function(*values)
    if function in (operator.truediv, operator.floordiv, operator.mod) and kinds != {np.float64}:
        # Plain zeros are rare, so what they divide may as well count as plain too.
        recording().require(_either([values[1] != 0, boxed(operands[1])]), origins)
    if function is operator.pow:
        if kinds != {np.float64}:
            require(abs(value) < math.inf)
        if any(issubclass(kind, WHOLE) for kind in kinds):
            if type(operands[1]) is int and operands[1] < 0 and kinds == INT:
                kinds = FLOAT
            else:
                require(values[1] >= 0)
    if kinds.isdisjoint({int, np.int64}):
        return number(value, kinds, origins, flag, 0, 1)
    low, high = _interval(function, *map(bounds, operands))
    if max(-low, high) > LARGEST + _SLACK:
        require(abs(value) <= LARGEST)
    if whole and flag is False and function not in (operator.add, operator.sub) and low <= 0:
        value = value + 0.0  # Integers have no -0.
    return number(value, kinds, origins, flag, max(low, -LARGEST), min(high, LARGEST))


def _interval(function: Any, *limits: tuple[float, float]) -> tuple[float, float]:
    """Bounds on an operator's result, from those on its operands."""
    largest = max(-limits[0][0], limits[0][1])
    if function in (operator.add, operator.sub, operator.mul, operator.neg, operator.pos):
        corners = [function(*corner) for corner in product(*limits)]
        return min(corners), max(corners)
    if function is operator.mod:
        return min(limits[1][0] + 1, 0), max(limits[1][1] - 1, 0)
    if function is operator.floordiv:
        return 0 if min(limits[0][0], limits[1][0]) >= 0 else -largest, largest
    return (0, largest) if function is operator.abs else (-math.inf, math.inf)


def plain(x: Number) -> Number:
    """The number, on the rows where it is no `Value`."""
    if isinstance(x.boxed, Value):
        recording().require(~x.boxed, x.origins)
    return Number(x.value, x.kinds, x.origins, False, x.low, x.high)


def as_integer(value: Value, origins: Origins) -> Number:
    """A whole `Value` as Python's `int` of it."""
    recording().require((abs(value) <= LARGEST) & (ops.floor(value) == value), origins)
    return Number(ops.floor(value) + 0.0, INT, origins)


def _rounding(way: Callable[[Value], Value], x: Number) -> Number:
    return as_integer(way(plain(x).value), x.origins)


def _checked(op: Any, *operands: Any) -> Number:
    """A function of `math`, which raises where IEEE 754 gives infinity or NaN."""
    value = op(*[value_of(plain(x) if type(x) is Number else x) for x in operands])
    recording().require(abs(value) < math.inf, origins_of(operands))
    return Number(value, FLOAT, origins_of(operands))


def _test(way: Callable[[Value], Value], x: Number) -> Any:
    return as_bool(way(plain(x).value), x.origins)


def _truncated(x: Value) -> Value:
    return ops.where(x < 0, -ops.floor(-x), ops.floor(x))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, op.libm): partial(_checked, op)
        for op in TABLE.values()
        if hasattr(math, op.libm)
    },
    math.fabs: partial(_checked, ops.absolute),
    math.floor: partial(_rounding, ops.floor),
    math.ceil: partial(_rounding, lambda x: -ops.floor(-x)),
    math.trunc: partial(_rounding, _truncated),
    math.isnan: partial(_test, lambda x: x != x),
    math.isinf: partial(_test, lambda x: abs(x) == math.inf),
    math.isfinite: partial(_test, lambda x: abs(x) < math.inf),
    int: partial(_rounding, _truncated),
    float: lambda x: Number(plain(x).value, FLOAT, x.origins),
    Value: lambda x, label="": +plain(x).value,
}
"""What the functions that take only plain numbers do with a `Number`."""


def sample(x: Any) -> float:
    """The number that a scalar holds in this run, as far as that is known."""
    return peek(value_of(x))
