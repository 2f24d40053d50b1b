"""`Tape`: the operations behind a value, in the order in which they ran."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, overload

import cython

from autograd_core.backward import WALKING
from autograd_core.op import Op

if not cython.compiled:
    from autograd_core.backward import new_stamp
    from autograd_core.value import Value, operands_of
else:
    from cython.cimports.autograd_core.backward import new_stamp
    from cython.cimports.autograd_core.value import Value, operands_of

_SHOWN = 100  # Rows that a tape prints before it skips the middle.


@cython.annotation_typing(False)
class Tape(Sequence[Value]):
    """The values that `root` depends on, operands first and `root` last. Prints as a table."""

    def __init__(self, root: Value) -> None:
        self._values = ancestors([root])

    def __len__(self) -> int:
        return len(self._values)

    @overload
    def __getitem__(self, index: int) -> Value: ...
    @overload
    def __getitem__(self, index: slice) -> list[Value]: ...
    def __getitem__(self, index: int | slice) -> Value | list[Value]:
        return self._values[index]

    def __iter__(self) -> Iterator[Value]:
        return iter(self._values)

    # `==` compares numbers, so searches go by identity.

    def __contains__(self, value: object) -> bool:
        return any(value is mine for mine in self._values)

    def count(self, value: object) -> int:
        """1 if this very value is on the tape, else 0."""
        return int(value in self)

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        """The position of this very value."""
        for i in range(len(self))[start:stop]:
            if self._values[i] is value:
                return i
        raise ValueError(f"{value!r} is not on the tape")

    def __repr__(self) -> str:
        return self.table([value.grad for value in self._values])

    def table(self, grads: Sequence[float]) -> str:
        """The tape as text, showing these gradients."""
        position = {value.serial: i for i, value in enumerate(self._values)}
        hidden = len(self) - _SHOWN
        shown = self[: _SHOWN // 2] + self[-_SHOWN // 2 :] if hidden > 0 else self._values
        rows = [("", "label", "op", "operands", "data", "grad")]
        for value in shown:
            operands = [
                f"v{position[x.serial]}" if isinstance(x, Value) else f"{x:.6g}"
                for x in value.operands
            ]
            if len(operands) > 6:
                operands[4:-1] = ["..."]
            numbers = f"{value:.6g}", f"{grads[position[value.serial]]:.6g}"
            rows.append(
                (f"v{position[value.serial]}", value.label, value.op, ", ".join(operands), *numbers)
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        if hidden > 0:
            lines.insert(1 + _SHOWN // 2, f"... {hidden:,} more")
        return "\n".join(lines).encode(errors="backslashreplace").decode()  # Lone surrogates.


class Listing(NamedTuple):
    """A tape as plain data. Step `i` applies `ops[i]` to the steps numbered in `operands[i]`.

    A step with no op is a leaf. Constants are steps too, whose items are floats.
    """

    items: list[Any]
    ops: list[Op | None]
    operands: list[tuple[int, ...]]
    position: dict[int, int]  # By serial.


def listing(roots: Iterable[Value], since: cython.longlong = 0) -> Listing:
    """List what the roots depend on. Values made before the serial `since` count as leaves."""
    value: Value
    items: list[Any] = []
    ops: list[Any] = []
    operands: list[Any] = []
    position: dict[Any, Any] = {}
    for value in ancestors(roots, since):
        steps = []
        for operand in operands_of(value) if value._serial >= since else ():
            if type(operand) is float:
                steps.append(len(items))
                items.append(operand)
                ops.append(None)
                operands.append(())
            else:
                behind: Value = operand
                steps.append(position[behind._serial])
        position[value._serial] = len(items)
        items.append(value)
        ops.append(value._rule if steps else None)
        operands.append(tuple(steps))
    return Listing(items, ops, operands, position)


def ancestors(roots: Iterable[Value], since: cython.longlong = 0) -> list[Value]:
    """The roots and all that they depend on, oldest first.

    The walk does not go behind values made before the serial `since`.
    """
    found = _reached(roots, since)
    found.sort(key=attrgetter("serial"))
    return found


def reaches_back(roots: Iterable[Value], since: cython.longlong) -> bool:
    """Whether the roots depend on a value made before the serial `since`."""
    value: Value
    for value in _reached(roots, since):  # noqa: SIM110 (compiled, a loop is quicker)
        if value._serial < since:
            return True
    return False


outdated = Value._outdated


@cython.cfunc
def _reached(roots: Iterable[Value], since: cython.longlong) -> list[Value]:
    start = list(roots)
    for root in start:
        if not isinstance(root, Value):
            raise TypeError(f"a tape starts from a Value, got {type(root).__name__}: {root!r:.60}")
    node: Value
    found: list[Value] = []
    with WALKING:
        stamp: cython.longlong = new_stamp()
        for root in start:
            _meet(root, stamp, found)
        for node in found:
            if node._serial < since:
                continue
            if node._edges is None:
                _meet(node._a, stamp, found)
                _meet(node._b, stamp, found)
            else:
                for operand in node._edges.operands:
                    _meet(operand, stamp, found)
    return found


@cython.cfunc
@cython.inline
def _meet(operand: Any, stamp: cython.longlong, found: list[Value]) -> cython.int:
    if operand is not None and type(operand) is not float:
        node: Value = operand
        if node._stamp != stamp:
            node._stamp = stamp
            found.append(node)
    return 0
