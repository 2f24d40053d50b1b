"""NumPy's and SciPy's ufuncs on values: which op each one is, and their methods and options."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_core import functions, ops, special
from autograd_core.arrays.outside import refuse_bracketing_solver
from autograd_core.arrays.protocols import (
    UFUNCS,
    Array,
    Objects,
    Selector,
    each,
    handed,
    kinds,
    objects,
)
from autograd_core.op import TABLE, Op
from autograd_core.value import Value

_SCALARS = {float, int, Value}
_IDENTITIES = {"add": 0.0, "multiply": 1.0, "logaddexp": -math.inf}
_IDENTITIES |= {"logical_and": 1.0, "logical_or": 0.0, "logical_xor": 0.0}
_ON_MASKS = {"add": "logical_or", "maximum": "logical_or"}  # As NumPy's bools have it.
_ON_MASKS |= {"multiply": "logical_and", "minimum": "logical_and"}
_ON_INDICES = {*_ON_MASKS, "subtract", "negative", "clip", "remainder", "floor_divide"}


class Elementwise:
    """Stands in for one ufunc, given what it does to single numbers and values."""

    def __init__(self, name: str, scalar: Callable[..., Any], arity: int, dtype: Any) -> None:
        self.name, self.scalar, self.dtype = name, scalar, dtype
        self.loop: Any = np.frompyfunc(scalar, arity, 1, identity=_IDENTITIES.get(name))
        if name in ("add", "subtract", "multiply", "negative"):  # These never raise on floats.
            self.loop = getattr(np, name)

    def __call__(self, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        if method == "__call__" and not options:  # The usual case, with no look at the options.
            types = set(map(type, inputs))
            if types <= _SCALARS:
                if self.name == "isnan":
                    refuse_bracketing_solver()
                return self.scalar(*inputs)
            if Selector not in types:
                return handed(self._map(inputs), self.dtype)
        if method == "reduce" and self.name == "add" and _is_whole_sum(inputs[0], options):
            return functions.sum(inputs[0].ravel().tolist())
        if method == "__call__" and self.name in _ON_MASKS and kinds(inputs) == {"b"}:
            return UFUNCS[_ON_MASKS[self.name]](method, inputs, options)
        if method == "at":
            others = map(objects, inputs[2:])
            return self.loop.at(_writable(inputs[0]), inputs[1], *others)
        (out,), where = options.pop("out", [None]), options.pop("where", True)
        dtype = self._result_type(kinds(inputs), options.pop("dtype", None))
        for option in "casting", "order", "subok":
            options.pop(option, None)
        with np.errstate(all="ignore"):
            if method == "reduce":
                result = self._reduce(objects(inputs[0]), where, **options)
            elif method == "reduceat":
                result = self.loop.reduceat(objects(inputs[0]), inputs[1], **options)
            else:
                result = getattr(self.loop, method)(*map(objects, inputs), **options)
        if method != "reduce" and where is not True:
            if out is None:
                raise TypeError(f"{self.name} needs out= along with where=. Or use np.where")
            result = np.where(where, handed(result), out)
        return delivered(result, out, dtype)

    @np.errstate(all="ignore")
    def _map(self, inputs: Sequence[Any]) -> Any:
        operands = [float(x) if type(x) in (float, int) else objects(x) for x in inputs]
        # NumPy's own loop is the quickest, and right unless two floats meet and Python objects.
        if self.name == "divide" or (self.name == "power" and type(inputs[1]) is int):
            try:
                return getattr(np, self.name)(*operands)
            except ArithmeticError:
                pass
        return self.loop(*operands)

    def on(self, given: set[str]) -> tuple[Callable[..., Any], Any]:
        """What it does to single elements of arrays of these `kinds`, and the result's type."""
        if self.name in _ON_MASKS and given == {"b"}:
            return UFUNCS[_ON_MASKS[self.name]].on(given)  # type: ignore[attr-defined, no-any-return]
        return self.scalar, self._result_type(given, None)

    def _result_type(self, given: set[str], asked: Any) -> Any:
        if self.name.startswith(("bitwise", "invert")) and given == {"i"}:
            raise TypeError(f"{self.name} needs plain ints: call .astype(int) on the indices first")
        if self.name in _ON_INDICES and given <= set("biu"):
            return np.intp
        if self.dtype is object and asked is not None and np.dtype(asked).kind not in "fO":
            raise TypeError(f"{self.name} of Values cannot give {np.dtype(asked)}")
        return self.dtype

    def _reduce(
        self, items: Objects, where: Any, axis: Any = 0, keepdims: bool = False, **first: Any
    ) -> Any:
        if self.dtype is bool:  # Or a lone 3 would come back as 3.
            first.setdefault("initial", self.loop.identity)
        if where is not True:
            neutral = _IDENTITIES.get(self.name, first.get("initial"))
            if neutral is None:
                raise ValueError(f"a reduction by {self.name} needs initial= along with where=")
            items = objects(np.where(where, items, neutral))
        if self.name == "add":
            total = along(functions.sum, items, axis if items.ndim else None, keepdims)
            return total + first["initial"] if first else total
        return self.loop.reduce(items, axis, keepdims=keepdims, **first)


def _is_whole_sum(items: Any, options: dict[str, Any]) -> bool:
    """Whether these are the options of a bare `x.sum()`."""
    bare = options.get("where", True) is True and options.get("axis", 0) is None
    bare = bare and not options.get("keepdims") and options.get("dtype") is None
    return bare and type(items) is Array and "out" not in options and "initial" not in options


def along(f: Callable[[list[Any]], Any], items: Objects, axis: Any, keepdims: bool) -> Objects:
    """Reduce an array by `f` of each list along an axis, along several, or along all (None)."""
    if items.ndim == 1 and axis in (None, 0, -1) and not keepdims:
        return np.fromiter([f(items.tolist())], object, 1).reshape(())
    axes = normalize_axis_tuple(range(items.ndim) if axis is None else axis, items.ndim)
    kept = [i for i in range(items.ndim) if i not in axes]
    shape = [1 if i in axes else n for i, n in enumerate(items.shape) if keepdims or i in kept]
    length = math.prod(items.shape[i] for i in axes)
    lists = items.transpose([*kept, *axes]).reshape(math.prod(shape), length).tolist()
    return np.fromiter(map(f, lists), object, len(lists)).reshape(shape)


def delivered(result: Any, out: Any, dtype: Any = object) -> Any:
    """A result as users get it, or written to NumPy's `out` argument."""
    if out is None:
        return handed(result, dtype)
    if dtype is not object and isinstance(out, np.ndarray) and out.dtype.kind in "biu":
        out[...] = Selector(objects(result), dtype)
    else:
        _writable(out)[...] = result
    return out


def _writable(target: Any) -> Objects:
    if type(target) is not Selector and target.dtype != object:
        raise TypeError(
            f"an array of {target.dtype} cannot hold Values. Write a = a + b in place of a += b, "
            "or make the array with ac.array(np.zeros(n))"
        )
    return objects(target)


def _matmul(method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """A matrix product in which each entry is one `dot` node."""
    a, b = map(objects, inputs)
    if method != "__call__" or set(options) - {"out"} or not (a.ndim and b.ndim):
        raise ValueError("matmul of Values takes two arrays of one or more axes, and only out=")
    columns = b if b.ndim == 1 else b.mT
    if a.shape[-1] != columns.shape[-1]:
        raise ValueError(f"matmul cannot multiply the shapes {a.shape} and {b.shape}")
    if a.ndim <= 2 and b.ndim == 1 and not options:  # The usual cases, without NumPy's loops.
        vector = b.tolist()
        if a.ndim == 1:
            return functions.dot(a.tolist(), vector)
        entries = [functions.dot(row, vector) for row in a.tolist()]
        return np.fromiter(entries, object, len(entries)).view(Array)
    left, right = along(list, a, -1, False), along(list, columns, -1, False)
    if a.ndim > 1 and b.ndim > 1:
        left, right = left[..., :, None], right[..., None, :]
    result = each(functions.dot, left, right)
    return delivered(result, *options.get("out", [None]))


def _vecdot(method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if set(options) - {"out", "axis"}:
        raise TypeError("vecdot of Values takes only the options axis and out")
    a, b = (along(list, objects(x), options.get("axis", -1), False) for x in inputs)
    return delivered(each(functions.dot, a, b), *options.get("out", [None]))


def _divmod(method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if options:
        raise TypeError("divmod of Values takes no options")
    return tuple(UFUNCS[name](method, inputs, {}) for name in ("floor_divide", "remainder"))


def _quick(op: Op, python: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """An op by way of its operator, which is quicker, except on two floats, where it may raise."""
    return lambda a, b: python(a, b) if hasattr(a, "_apply") or hasattr(b, "_apply") else op(a, b)


def _register(table: dict[str, Any], dtype: Any) -> None:
    for name, scalar in table.items():
        arity = scalar.arity if isinstance(scalar, Op) else scalar.__code__.co_argcount
        UFUNCS[name] = Elementwise(name, scalar, arity, dtype)


_divide, _power = _quick(ops.divide, operator.truediv), _quick(ops.power, operator.pow)
_both, _either = ops.logical_and, ops.logical_or


def _neither(x: Any) -> Any:
    return ops.equal(x, 0.0)


def _one_of(a: Any, b: Any) -> Any:
    return ops.not_equal(_neither(a), _neither(b))


# An op answers to the name of its own ufunc, and to its own name if it is written in other ops.
_register(
    {op.ufunc.__name__ if op.ufunc else op.name: op for op in TABLE.values() if op.arity > 0},
    object,
)
_register(
    {
        "divide": _divide,
        "power": _power,
        "float_power": _power,
        "square": lambda x: _power(x, 2.0),
        "reciprocal": lambda x: _divide(1.0, x),
        "positive": ops.positive,
        **dict.fromkeys(["conjugate", "real"], lambda x: x),
        "imag": lambda x: 0.0,
        "fabs": ops.absolute,
        "radians": special.radians,
        "degrees": special.degrees,
        "round": special.rint,
        "fmax": lambda a, b: ops.where(b != b, a, ops.where(a != a, b, ops.maximum(a, b))),
        "fmin": lambda a, b: ops.where(b != b, a, ops.where(a != a, b, ops.minimum(a, b))),
        "heaviside": lambda x, at_zero: ops.where(x == 0, at_zero, ops.step(x)),
        "expit": ops.sigmoid,
        "log_expit": lambda x: -ops.softplus(-x),
        "xlog1py": lambda a, b: ops.where((a == 0) & (b == -1), 0.0, a * ops.log1p(b)),
    },
    object,
)
_register(
    {
        "less": _quick(ops.less, operator.lt),
        "less_equal": _quick(ops.less_equal, operator.le),
        "greater": _quick(ops.greater, operator.gt),
        "greater_equal": _quick(ops.greater_equal, operator.ge),
        "equal": _quick(ops.equal, operator.eq),
        "not_equal": _quick(ops.not_equal, operator.ne),
        "isnan": lambda x: ops.not_equal(x, x),
        "isinf": lambda x: ops.equal(abs(x), math.inf),
        "isfinite": lambda x: ops.less(abs(x), math.inf),
        **dict.fromkeys(["logical_and", "bitwise_and"], _both),
        **dict.fromkeys(["logical_or", "bitwise_or"], _either),
        **dict.fromkeys(["logical_xor", "bitwise_xor"], _one_of),
        **dict.fromkeys(["logical_not", "invert"], _neither),
    },
    bool,
)
UFUNCS |= {"matmul": _matmul, "vecdot": _vecdot, "divmod": _divmod}
del UFUNCS["_zeta"]  # The op has no slope in its first operand.
