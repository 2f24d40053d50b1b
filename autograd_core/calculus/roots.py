"""`root`: solve `f(x) == 0` by Newton's method, from a start or within a bracket.

The search runs on floats, or on `Value`s while a recording must be able to replay it. Either way
no gradient passes through it: `implicit` gives the answer its slopes.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd_core import modes, ops
from autograd_core.calculus.implicit import Equations, roots_of, solve
from autograd_core.calculus.reverse import dependents
from autograd_core.calculus.structure import NUMBER, Structure, flatten
from autograd_core.calculus.transforms import Function
from autograd_core.tape import listing, reaches_back
from autograd_core.value import Value, now, peek

_EPSILON = sys.float_info.epsilon
_MOST_STEPS = 300
_MOST_HALVINGS = 100


def root(f: Function, x0: Any = None, *, bracket: Sequence[Any] | None = None) -> Any:
    """An `x` with `f(x) == 0`, found from the start `x0` or within `bracket=(low, high)`.

    Its derivatives, of any order, in the `Value`s that `f` captured are those of the implicit
    function. For a system, `x0` is an array or a container, and `f` returns as many numbers.
    Raises `RuntimeError` if no root is found.
    """
    if (x0 is None) == (bracket is None):
        raise TypeError("root needs either a start x0 or bracket=(low, high)")
    structure, start = flatten(x0, "x0") if bracket is None else flatten(bracket, "bracket")
    if modes.current().recorder is None:
        start = [peek(item) for item in start]
    if not start or not all(abs(item) < math.inf for item in start):
        raise ValueError(f"root needs finite numbers to start from, got {_shown(start)}")
    if bracket is None:
        found = _newton(partial(_Trial, f, structure), start)
    elif structure.shape == (2,):
        structure = NUMBER
        found = _bracketed(partial(_Trial, f, structure), *start)
    else:
        raise ValueError(f"a bracket is a pair (low, high), got {structure}")
    return structure.build(found.answer())


class _Trial:
    """`f` at one point: its residuals, their Jacobian, and how far rounding may have moved them."""

    def __init__(self, f: Function, structure: Structure, x: list[Any]) -> None:
        self.x, before = x, now()
        with modes.switched(grad=True):
            xs = [item.detach() if isinstance(item, Value) else Value(item) for item in x]
            start = now()
            outputs = flatten(f(structure.build(xs)), "the function's result")[1]
        ys = [y if isinstance(y, Value) else Value(y) for y in outputs]
        if len(ys) != len(xs):
            raise ValueError(f"root needs as many equations as unknowns: {len(ys)} for {len(xs)}")
        steps = listing([*xs, *ys], since=start)
        unknowns, residuals = (tuple(steps.position[v.serial] for v in vs) for vs in (xs, ys))
        self._equations = Equations(tuple(steps.ops), tuple(steps.operands), unknowns, residuals)
        self._operands = [
            x[unknowns.index(step)] if step in unknowns else steps.items[step]
            for step in self._equations.leaves()
        ]

        replayed = modes.current().recorder is not None and reaches_back(xs + ys, before)
        items = steps.items if replayed else [peek(item) for item in steps.items]
        moving = [step for step, mark in enumerate(dependents(steps.operands, unknowns)) if mark]
        rows = self._equations.slopes(items, unknowns, moving)
        self.residuals = [items[step] for step in residuals]
        self.jacobian = [[row[moving.index(step)] for step in unknowns] for row in rows]
        # Each step is rounded by a share of its own size, and the residual by that times the slope.
        self._noise = [
            sum(_rounding(slope, items[step]) for slope, step in zip(row, moving, strict=True))
            for row in rows
        ]

    def settled(self, scale: list[Any]) -> bool:
        """Whether rounding explains the residuals. Far below its `scale`, an unknown is 0."""
        for residual, noise, row in zip(self.residuals, self._noise, self.jacobian, strict=True):
            allowed = noise + _EPSILON * sum(map(_rounding, row, scale))
            if not (residual == 0) | ((abs(residual) <= allowed) & (allowed < math.inf)):
                return False
        return True

    def step(self, other: "_Trial | None" = None) -> list[Any]:
        """Newton's step from here, or from another point with the Jacobian here."""
        return solve(self.jacobian, [-residual for residual in (other or self).residuals])

    def moved(self, step: list[Any], share: float = 1.0) -> list[Any]:
        return [x + share * change for x, change in zip(self.x, step, strict=True)]

    def answer(self) -> Any:
        """This point with the slopes of a root: `Value`s, or floats if `f` captured none."""
        xs = [op(*self._operands) for op in roots_of(self._equations)]
        return xs if isinstance(xs[0], Value) else np.array(xs)


_Evaluate = Callable[[list[Any]], _Trial]


def _newton(at: _Evaluate, start: list[Any]) -> _Trial:
    """Halve each step until it leaves a shorter one, which does not depend on the units of `f`."""
    here, steps = at(start), 0
    while not here.settled(start):
        step, share, steps = here.step(), 1.0, steps + 1
        if not _length(step) < math.inf:
            raise _failure("the slope is 0, or a number is not finite,", here)
        if steps > _MOST_STEPS:
            raise _failure(f"{_MOST_STEPS} steps ended", here)
        there = at(here.moved(step))
        while not (_length(here.step(there)) < _length(step) or there.settled(start)):
            share /= 2
            if share < 0.5**_MOST_HALVINGS:
                raise _failure("no step makes progress", here)
            there = at(here.moved(step, share))
        here = there
    return _polished(at, here)


def _bracketed(at: _Evaluate, a: Any, b: Any) -> _Trial:
    """Take Newton's step where it stays inside and shrinks quickly, and bisect where not."""
    first, second = at([a]), at([b])
    for end in (first, second):
        if end.residuals[0] == 0:
            return end
    if first.residuals[0] > 0:
        first, second = second, first
    if not first.residuals[0] < 0 < second.residuals[0]:
        raise ValueError(
            f"f must change sign over the bracket, but is {_shown(first.residuals)} at "
            f"{_shown(first.x)} and {_shown(second.residuals)} at {_shown(second.x)}"
        )
    (below,), (above,) = first.x, second.x
    x, stride = 0.5 * below + 0.5 * above, abs(above - below)
    while True:
        here = at([x])
        (residual,), (step,) = here.residuals, here.step()
        # A pole is as uncertain as a root, but its slope runs against the change of sign.
        rising = (here.jacobian[0][0] > 0) == (above > below)
        if residual == 0 or (rising and here.settled([0.0])):
            return _polished(at, here, lambda x: _between(x, a, b))
        if residual != residual:
            raise _failure("the function is NaN", here)
        below, above = (x, above) if residual < 0 else (below, x)
        if not (_between(x + step, below, above) and abs(step) < 0.5 * stride):
            step = 0.5 * below + 0.5 * above - x
        x, stride = x + step, abs(step)
        if not _between(x, below, above):
            raise _failure("the function jumps past 0", here)


def _polished(at: _Evaluate, here: _Trial, allowed: Function = lambda x: True) -> _Trial:
    """One more step if it helps, as the bound on rounding is generous."""
    step = here.step()
    if 0 < _length(step) < math.inf and allowed(here.moved(step)[0]):
        there = at(here.moved(step))
        if _length(here.step(there)) < _length(step):
            return there
    return here


def _rounding(slope: Any, number: Any) -> Any:
    # A step that does not count may be NaN, and 0 is exact however steep the slope.
    return ops.where((slope == 0) | (number == 0), 0.0, 2 * _EPSILON * abs(slope * number))


def _between(x: Any, a: Any, b: Any) -> Any:
    return ((a < x) & (x < b)) | ((b < x) & (x < a))


def _length(vector: list[Any]) -> Any:
    return sum(map(abs, vector))


def _shown(numbers: list[Any]) -> str:
    text = ", ".join(f"{number:.10g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"


def _failure(reason: str, trial: _Trial) -> RuntimeError:
    return RuntimeError(
        f"root did not converge: {reason} at x = {_shown(trial.x)}, where f is "
        f"{_shown(trial.residuals)}. Try another start or bracket"
    )
