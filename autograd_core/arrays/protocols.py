"""Where NumPy meets the engine: `Array`, and the protocols by which NumPy hands its work to us.

The engine's operators call this module, so it imports none of the engine.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

type Objects = NDArray[Any]

UFUNCS: dict[str, Callable[[str, Sequence[Any], dict[str, Any]], Any]] = {}
"""What takes each ufunc's method, inputs and options. By name, so that SciPy's need no import."""

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""What stands in for each of NumPy's other functions."""

# A NumPy scalar on the left of an operator is common, and the operators are the quick way.
_OPERATORS: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}
_NUMBERS = np.floating, np.integer
_NOTHING = np.empty(0)


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`__array_ufunc__`, for values, symbols and arrays of them."""
    left = isinstance(inputs[0], _NUMBERS) and ufunc in _OPERATORS
    if left and method == "__call__" and not options and hasattr(inputs[1], "_apply"):
        return _OPERATORS[ufunc](float(inputs[0]), inputs[1])
    if ufunc.__name__ not in UFUNCS:
        raise unsupported(f"the ufunc {ufunc.__name__}")
    return UFUNCS[ufunc.__name__](method, inputs, options)


def call_function(function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`__array_function__`, for the same."""
    if function in FUNCTIONS:
        return FUNCTIONS[function](*args, **options)
    if all(kind is Selector or kind is np.ndarray for kind in types):
        return numpys_own(function, *args, **options)
    raise unsupported(f"{function.__module__}.{function.__name__}")


def numpys_own(function: Any, /, *args: Any, **options: Any) -> Any:
    """Run NumPy's own code for a function. The ufuncs that it calls still come to us."""
    if args and hasattr(args[0], "_apply"):  # NumPy would make it a plain object array.
        args = objects(args[0]).view(Array), *args[1:]
    return _as_arrays(_NOTHING.__array_function__(function, (np.ndarray,), args, options))


def _as_arrays(result: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(map(_as_arrays, result))
    if isinstance(result, np.ndarray):
        return result.view(Array if result.dtype == object else np.ndarray)
    return result


def implements[F: Callable[..., Any]](*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Have the decorated function stand in for these of NumPy's."""

    def register(ours: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def unsupported(name: str) -> TypeError:
    """The error for something of NumPy's or SciPy's that we have nothing for."""
    return TypeError(
        f"{name} is not supported on Values. Write it with the functions that are, or make it an "
        "op with ac.primitive. If it needs no gradient, give it the numbers: ac.get_data(x)"
    )


class Array(np.ndarray[Any, np.dtype[Any]]):
    """An object array of `Value`s and floats, on which NumPy's functions go to this library's ops.

    Make one with `ac.array`.
    """

    __array_priority__ = 1.0  # `floats.dot(x)` bypasses the protocols, but takes its class by this.

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(function, types, args, options)

    def __setitem__(self, key: Any, item: Any) -> None:
        masked = type(key) is Selector and key.dtype == bool and key.shape == self.shape
        if masked and not np.ndim(item):  # As a choice in each place, this needs no guard.
            key, item = ..., np.where(key, item, self)
        super().__setitem__(key, item)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.flat) if self.ndim == 1 else super().__iter__()  # `a, b = x` is common.

    def astype(self, *args: Any, **options: Any) -> Any:
        return _as_arrays(super().astype(*args, **options))

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)


def _as_function(name: str) -> Any:
    return lambda self, *args, **options: getattr(np, name)(self, *args, **options)


for _name in "argmax", "argmin", "argsort", "dot", "round", "searchsorted":
    setattr(Array, _name, _as_function(_name))  # ndarray's own would bypass the protocols.


def _arithmetic(name: str, ufunc: Any, reflected: bool) -> Any:
    """An operator that skips the protocols where NumPy's own loop over objects is right."""
    usual, quietly = getattr(np.ndarray, name), np.errstate(all="ignore")(ufunc)

    def method(self: Array, other: Any) -> Any:
        kind, own, operand = type(other), self.view(np.ndarray), other
        if kind is int:
            operand = float(other)
        elif ufunc is np.power or not (kind is float or kind is Array or _is_plain(other)):
            return usual(self, other)  # A float to a fractional power may be complex.
        elif kind is not float:
            operand = np.asarray(other)
        if own.ndim and own.dtype.hasobject:
            try:
                return (quietly(operand, own) if reflected else quietly(own, operand)).view(Array)
            except ArithmeticError:  # Two floats have met, on which Python raises.
                pass
        return usual(self, other)

    return method


def _is_plain(x: Any) -> bool:
    """Whether it is an array of float64s, or a `Value`."""
    return x.dtype.char == "d" if type(x) is np.ndarray else hasattr(type(x), "serial")


Array.__pow__ = _arithmetic("__pow__", np.power, False)  # type: ignore[method-assign]
for _name, _ufunc in zip(("add", "sub", "mul", "truediv"), _OPERATORS, strict=True):
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Array, _method, _arithmetic(_method, _ufunc, _method != f"__{_name}__"))


class Selector(NDArrayOperatorsMixin):
    """A mask or an array of indices that was computed from `Value`s, and so still holds them.

    `np.where`, logic and arithmetic use the values, and replay as one path. Anything else, such as
    indexing, gets the bools or ints. NumPy would refuse an object array there, so this is not one.
    """

    __slots__ = ("dtype", "values")

    def __init__(self, values: Objects, dtype: Any) -> None:
        self.values, self.dtype = values.view(Array), np.dtype(dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a mask or indices computed from Values cannot be viewed in place")
        plain = bool if self.dtype == bool else _whole
        return np.asarray(np.asarray(each(plain, self.values), self.dtype), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(function, types, args, options)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The bools or ints. For a type of floats, the values."""
        return self.values.copy() if np.dtype(dtype).kind in "fO" else np.asarray(self, dtype)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "sum", "mean", "cumsum", "prod", "any", "all"):
            return getattr(self.values, name)
        if name in ("copy", "flatten", "ravel", "reshape", "squeeze", "transpose", "max", "min"):
            method = getattr(self.values, name)
            return lambda *args, **options: handed(method(*args, **options), self.dtype)
        if name == "T":
            return self.transpose()
        if name.startswith("_") or name in self.__slots__ or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if name in ("fill", "flat", "partition", "put", "resize", "sort"):  # A copy would change.
            raise AttributeError(f"{name} needs the plain array: call .astype({self.dtype}) first")
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        return handed(self.values[key], self.dtype)

    def __setitem__(self, key: Any, item: Any) -> None:
        self.values[key] = handed(objects(item))

    def __iter__(self) -> Iterator[Any]:
        return (handed(item, self.dtype) for item in self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __repr__(self) -> str:
        numbers = np.vectorize(lambda x: float(f"{x:.17g}"), otypes=[self.dtype])  # With no guard.
        return f"Selector({np.array2string(numbers(np.asarray(self.values)), separator=', ')})"


def _whole(x: Any) -> int:
    return operator.index(x) if hasattr(x, "_apply") else int(x)


def kinds(items: Iterable[Any]) -> set[str]:
    """NumPy's letter for the type of each array or number. For a `Value` or a list it is "O"."""
    return {(x.dtype if hasattr(x, "dtype") else np.dtype(type(x))).kind for x in items}


def objects(x: Any) -> Objects:
    """Any array, list or number as a plain object array, for a loop over its elements."""
    if type(x) is Array and x.dtype.hasobject:
        return x.view(np.ndarray)
    if isinstance(x, np.ndarray) and hasattr(x, "mask"):
        raise TypeError(
            "a masked array would lose its mask here. Use its .compressed() or .filled()"
        )
    array = np.asarray(x.values if type(x) is Selector else x)
    if array.dtype == object:
        return array
    if array.dtype.kind == "c":
        raise TypeError(
            "Values do not mix with complex numbers. If scipy.special.logsumexp made one, write "
            "ac.logsumexp(x) or np.logaddexp.reduce(x, axis) in its place"
        )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected real numbers or Values, got {x!r:.60}")
    return array.astype(np.float64).astype(object)


def handed(result: Any, dtype: Any = object) -> Any:
    """A loop's result as users get it: one element, an `Array`, or a `Selector` of that type."""
    if isinstance(result, np.ndarray):
        if result.ndim:
            return result.view(Array) if dtype is object else Selector(result, dtype)
        result = result[()]
    return np.dtype(dtype).type(result) if dtype is not object and type(result) is float else result


@np.errstate(all="ignore")
def each(f: Callable[..., Any], *arrays: Any) -> Any:
    """`f` of each element of the arrays, broadcast together."""
    return np.frompyfunc(f, len(arrays), 1)(*map(objects, arrays))


def broadcast(op: Any, operands: Sequence[Any]) -> Any:
    """Apply an op to each element of arrays or lists."""
    arrays = [np.asarray(x.values if type(x) is Selector else x) for x in operands]
    for operand, array in zip(operands, arrays, strict=True):
        wrapped = array.dtype == object and not array.ndim and not hasattr(array[()], "_apply")
        if wrapped or array.dtype.kind not in "biufO":
            raise TypeError(f"{op.name} needs real numbers or Values, got {operand!r:.60}")
    if object in [array.dtype for array in arrays]:
        return handed(each(op, *operands))
    if not op.builtin:  # A user's rules may take only one float at a time.
        return each(op, *arrays).astype(np.float64)
    with np.errstate(all="ignore"):
        rule = op.ufunc or op.value
        return np.asarray(rule(*[np.asarray(a, np.float64) for a in arrays]), np.float64)
