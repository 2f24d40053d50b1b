"""`root`: solve `f(x) == 0` by Newton's method, from a start or within a bracket.

The search runs on floats, or on `Value`s while a recording must be able to replay it. Either way
no gradient passes through it: `implicit` gives the answer its slopes.
"""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import numpy as np

from autograd_core import modes, ops
from autograd_core.calculus.implicit import Equations, roots_of, solve
from autograd_core.calculus.reverse import dependents
from autograd_core.calculus.structure import NUMBER, Structure, flatten
from autograd_core.calculus.transforms import Function
from autograd_core.op import Op
from autograd_core.tape import listing, reaches_back
from autograd_core.value import Value, now, peek

_EPSILON = sys.float_info.epsilon
_MOST_STEPS = 300
_LEAST_SHARE = 0.5**100

Vector = Sequence[Any]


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
    _insist(
        _all([bool(start), *[abs(item) < math.inf for item in start]]),
        lambda: ValueError(f"root needs finite numbers to start from, got {_shown(start)}"),
    )
    if bracket is None:
        found = _newton(partial(_trial, f, structure), start)
    elif structure.shape == (2,):
        structure = NUMBER
        found = _bracketed(partial(_trial, f, structure), *start)
    else:
        raise ValueError(f"a bracket is a pair (low, high), got {structure}")

    before = now()
    equations, items = _traced(f, structure, found)
    items = [x if isinstance(x, Value) and reaches_back([x], before) else peek(x) for x in items]
    known = dict(zip(equations.unknowns, map(ops.detach, found), strict=True))
    operands = [known.get(step, items[step]) for step in equations.leaves()]
    xs = [op(*operands) for op in roots_of(equations)]
    return structure.build(xs if isinstance(xs[0], Value) else np.array(xs))


def _traced(f: Function, structure: Structure, x: Vector) -> tuple[Equations, list[Any]]:
    """The steps by which `f` gets from the unknowns to the residuals, and each one's `Value`."""
    with modes.switched(grad=True):
        xs = [item.detach() if isinstance(item, Value) else Value(item) for item in x]
        start = now()
        outputs = flatten(f(structure.build(xs)), "the function's result")[1]
    ys = [y if isinstance(y, Value) else Value(y) for y in outputs]
    if len(ys) != len(xs):
        raise ValueError(f"root needs as many equations as unknowns: {len(ys)} for {len(xs)}")
    steps = listing([*xs, *ys], since=start)
    unknowns, residuals = ([steps.position[v.serial] for v in vs] for vs in (xs, ys))

    # What has no slope in the unknowns is a leaf, whose own graph takes the gradient further.
    sloping = list(map(_sloping, steps.ops, steps.operands, strict=True))
    moves, needed = dependents(sloping, unknowns), {*unknowns, *residuals}
    for step in reversed(range(len(moves))):
        if moves[step] and step in needed:
            needed.update(steps.operands[step])
    new = {step: i for i, step in enumerate(sorted(needed))}
    equations = Equations(
        tuple(steps.ops[step] if moves[step] else None for step in new),
        tuple(tuple(new[i] for i in steps.operands[step] if moves[step]) for step in new),
        tuple(new[step] for step in unknowns),
        tuple(new[step] for step in residuals),
    )
    return equations, [steps.items[step] for step in new]


def _sloping(op: Op | None, operands: tuple[int, ...]) -> tuple[int, ...]:
    """The operands in which a step may have a slope."""
    if op is None or not op.builtin or op.arity < 0:
        return operands
    return tuple([x for x, rule in zip(operands, op.partials, strict=True) if rule is not None])


class _Trial(NamedTuple):
    """`f` at one point: its residuals, their Jacobian, and how far rounding may have moved them."""

    x: Vector
    residuals: Vector
    jacobian: tuple[Vector, ...]
    noise: Vector

    def settled(self, scale: Vector) -> Any:
        """Whether rounding explains the residuals. Far below its `scale`, an unknown is 0."""
        explained = []
        for residual, noise, row in zip(self.residuals, self.noise, self.jacobian, strict=True):
            allowed = noise + _EPSILON * sum(map(_rounding, row, scale, strict=True))
            explained.append((residual == 0) | ((abs(residual) <= allowed) & (allowed < math.inf)))
        return _all(explained)

    def step(self, other: _Trial | None = None) -> Vector:
        """Newton's step from here, or from another point with the Jacobian here."""
        return solve(self.jacobian, [-residual for residual in (other or self).residuals])

    def moved(self, step: Vector, share: Any = 1.0) -> Vector:
        return [x + share * change for x, change in zip(self.x, step, strict=True)]


def _trial(f: Function, structure: Structure, x: Vector) -> _Trial:
    before = now()
    equations, items = _traced(f, structure, x)
    values = [item for item in items if isinstance(item, Value)]
    if modes.current().recorder is None or not reaches_back(values, before):
        items = [peek(item) for item in items]
    unknowns = equations.unknowns
    moving = [step for step, mark in enumerate(dependents(equations.operands, unknowns)) if mark]
    rows = equations.slopes(items, unknowns, moving)
    return _Trial(
        tuple(x),
        tuple(items[step] for step in equations.residuals),
        tuple(tuple(row[moving.index(step)] for step in unknowns) for row in rows),
        # Each step is rounded by a share of its own size, and the residual by that times the slope.
        tuple(
            sum(map(_rounding, row, [items[step] for step in moving], strict=True)) for row in rows
        ),
    )


_Evaluate = Callable[[Vector], _Trial]


def _newton(at: _Evaluate, start: Vector) -> Vector:
    """Halve each step until it leaves a shorter one, which does not depend on the units of `f`."""

    def going(here: _Trial, share: Any, steps: Any) -> Any:
        hopeful = (_length(here.step()) < math.inf) & (share >= _LEAST_SHARE)
        return (here.settled(start) == 0) & hopeful & (steps < _MOST_STEPS)

    def advance(here: _Trial, share: Any, steps: Any) -> tuple[Any, ...]:
        step = here.step()
        there = at(here.moved(step, share))
        better = (_length(here.step(there)) < _length(step)) | there.settled(start)
        return _choose(better, (there, 1.0, steps + 1), (here, share / 2, steps))

    def failure() -> Exception:
        if not _length(here.step()) < math.inf:
            return _failure("the slope is 0, or a number is not finite,", here)
        stuck = share < _LEAST_SHARE
        return _failure("no step makes progress" if stuck else f"{_MOST_STEPS} steps ended", here)

    here, share, _ = _repeat(going, advance, (at(start), 1.0, 0.0))
    _insist(here.settled(start), failure)
    return _polished(at, here)


def _bracketed(at: _Evaluate, a: Any, b: Any) -> Vector:
    """Take Newton's step where it stays inside and shrinks quickly, and bisect where not."""
    (at_a,), (at_b,) = at([a]).residuals, at([b]).residuals
    below, above, low, high = _choose(at_a > 0, (b, a, at_b, at_a), (a, b, at_a, at_b))
    _insist(
        (low == 0) | (high == 0) | ((low < 0) & (high > 0)),
        lambda: ValueError(
            f"f must change sign over the bracket, but is {_shown([low])} at {_shown([below])} "
            f"and {_shown([high])} at {_shown([above])}"
        ),
    )
    upwards = above > below

    def found(here: _Trial) -> Any:
        # A pole is as uncertain as a root, but its slope runs against the change of sign.
        rising = (here.jacobian[0][0] > 0) == upwards
        return (here.residuals[0] == 0) | (rising & here.settled([0.0]))

    def going(here: _Trial, inside: Any, *_: Any) -> Any:
        return (found(here) == 0) & (here.residuals[0] == here.residuals[0]) & (inside != 0)

    def advance(here: _Trial, _: Any, below: Any, above: Any, stride: Any) -> tuple[Any, ...]:
        (x,), (residual,), (step,) = here.x, here.residuals, here.step()
        below, above = _choose(residual < 0, (x, above), (below, x))
        quick = _between(x + step, below, above) & (abs(step) < 0.5 * stride)
        step = ops.where(quick, step, 0.5 * below + 0.5 * above - x)
        inside = _between(x + step, below, above)
        return at([ops.where(inside, x + step, x)]), inside, below, above, abs(step)

    x = ops.where(at_a == 0, a, ops.where(at_b == 0, b, 0.5 * below + 0.5 * above))
    here, inside, *_ = _repeat(going, advance, (at([x]), 1.0, below, above, abs(above - below)))
    _insist(
        found(here),
        lambda: _failure("the function is NaN" if inside else "the function jumps past 0", here),
    )
    return _polished(at, here, lambda x: _between(x, a, b))


def _polished(at: _Evaluate, here: _Trial, allowed: Function = lambda x: True) -> Vector:
    """One more step if it helps, as the bound on rounding is generous."""
    step = here.step()
    moved, length = tuple(here.moved(step)), _length(step)
    there = at(_choose((length < math.inf) & allowed(moved[0]), moved, here.x))
    return _choose(_length(here.step(there)) < length, there.x, here.x)


# Control flow that a recording can replay as one path.


def _repeat(going: Function, advance: Function, state: tuple[Any, ...]) -> tuple[Any, ...]:
    """`while going(*state): state = advance(*state)`."""
    while not isinstance(more := going(*state), Value):
        if not more:
            return state
        state = advance(*state)
    return modes.current().recorder.repeat(going, advance, state)  # type: ignore[no-any-return]


def _choose[T](condition: Any, a: T, b: T) -> T:
    """`a if condition else b`, for numbers in tuples of one form."""
    if not isinstance(condition, Value):
        return a if condition else b
    sides: Any = a, b
    chosen: Any = (
        getattr(a, "_make", tuple)(map(partial(_choose, condition), *sides, strict=True))
        if isinstance(a, tuple)
        else ops.where(condition, *sides)
    )
    return cast(T, chosen)


def _insist(holds: Any, error: Callable[[], Exception]) -> None:
    """Raise unless a condition holds. Compiled, a row that fails it runs eagerly, and so raises."""
    if isinstance(holds, Value):
        modes.current().recorder.require(holds, frozenset())
    elif not holds:
        raise error()


def _all(conditions: list[Any]) -> Any:
    return reduce(operator.and_, conditions)


def _rounding(slope: Any, number: Any) -> Any:
    # A step that does not count may be NaN, and 0 is exact however steep the slope.
    return ops.where((slope == 0) | (number == 0), 0.0, 2 * _EPSILON * abs(slope * number))


def _between(x: Any, a: Any, b: Any) -> Any:
    return ((a < x) & (x < b)) | ((b < x) & (x < a))


def _length(vector: Vector) -> Any:
    return sum(map(abs, vector))


def _shown(numbers: Vector) -> str:
    text = ", ".join(f"{number:.10g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"


def _failure(reason: str, trial: _Trial) -> RuntimeError:
    return RuntimeError(
        f"root did not converge: {reason} at x = {_shown(trial.x)}, where f is "
        f"{_shown(trial.residuals)}. Try another start or bracket"
    )
