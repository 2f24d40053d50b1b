"""A base for things that stand in for numbers while the op table's rules run."""

from collections.abc import Sequence
from types import MethodType
from typing import Any, NoReturn

from autograd_core import ops, special
from autograd_core.arrays import protocols
from autograd_core.op import TABLE, Op, Rule


def _forward(op: Op) -> Rule:
    return lambda self, other: self._apply(op, (self, other))


def _reflected(op: Op) -> Rule:
    return lambda self, other: self._apply(op, (other, self))


class Symbol:
    """Turns every operator, method and op that is used on it into one call of `_apply`."""

    __slots__ = ()

    def _apply(self, op: Op, operands: Sequence[Any]) -> Any:
        """The symbol for `op` of the operands, which are symbols and plain numbers."""
        raise NotImplementedError

    __add__, __radd__ = _forward(ops.add), _reflected(ops.add)
    __sub__, __rsub__ = _forward(ops.subtract), _reflected(ops.subtract)
    __mul__, __rmul__ = _forward(ops.multiply), _reflected(ops.multiply)
    __truediv__, __rtruediv__ = _forward(ops.divide), _reflected(ops.divide)
    __pow__, __rpow__ = _forward(ops.power), _reflected(ops.power)
    __mod__, __rmod__ = _forward(special.remainder), _reflected(special.remainder)
    __floordiv__, __rfloordiv__ = _forward(special.floor_divide), _reflected(special.floor_divide)
    __and__, __rand__ = _forward(ops.logical_and), _reflected(ops.logical_and)
    __or__, __ror__ = _forward(ops.logical_or), _reflected(ops.logical_or)
    __lt__, __le__ = _forward(ops.less), _forward(ops.less_equal)
    __gt__, __ge__ = _forward(ops.greater), _forward(ops.greater_equal)
    __eq__, __ne__ = _forward(ops.equal), _forward(ops.not_equal)

    def __neg__(self) -> Any:
        return self._apply(ops.negative, (self,))

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self._apply(ops.absolute, (self,))

    def __invert__(self) -> Any:
        return self._apply(ops.equal, (self, 0.0))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return protocols.call_function(function, types, args, options)

    def __bool__(self) -> NoReturn:
        raise TypeError("it tests a number with `if`, where it needs ac.where")

    def __float__(self) -> NoReturn:
        raise TypeError("it calls a function of floats, where it needs the library's own ops")


def _method(op: Op) -> property:
    return property(lambda self: MethodType(op, self))


for _name, _op in TABLE.items():
    if _name.isidentifier():
        setattr(Symbol, _name, _method(_op))
