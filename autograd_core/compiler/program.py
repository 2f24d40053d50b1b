"""`compile` and `Program`: a function's values and derivatives, from native code."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autograd_core import modes
from autograd_core.arrays.bulk import add_grad, get_data
from autograd_core.calculus import transforms
from autograd_core.calculus.transforms import Function
from autograd_core.compiler.passes import derive
from autograd_core.compiler.passes.products import Model
from autograd_core.compiler.runtime import mean
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import Floats, Indices, Kernel
from autograd_core.compiler.runtime.paths import Path, Paths, naming_row
from autograd_core.compiler.runtime.shortcut import one_row
from autograd_core.value import Value


class _Query(NamedTuple):
    """One thing to ask of a function, natively and eagerly. Either way the answer is flat."""

    task: Callable[[Model], derive.Task]
    eager: Callable[[Paths, Floats], Any]
    size: Callable[[int, int], int]  # Of the answer, from the numbers of inputs and outputs.
    one_output: bool = False


def _by(transform: Callable[[Function], Function]) -> Callable[[Paths, Floats], Any]:
    def eager(paths: Paths, row: Floats) -> Any:
        answer = transform(paths.f)(row[0] if paths.scalar else row)
        return np.append(*answer) if isinstance(answer, tuple) else np.ravel(answer)

    return eager


_VALUE = _Query(derive.value_task, lambda paths, x: get_data(paths.eagerly(x)[0]), lambda n, m: m)
_GRADIENT = _Query(derive.gradient_task, _by(transforms.value_and_grad), lambda n, m: 1 + n, True)
_JACOBIAN = _Query(derive.jacobian_task, _by(transforms.jacobian), lambda n, m: m * n)
_HESSIAN = _Query(derive.hessian_task, _by(transforms.hessian), lambda n, m: n * n, True)


def compile(f: Function, x0: Any, *, strict: bool = True, cache: bool = False) -> "Program":
    """Record the pure function `f` at `x0`, a number or a flat sequence.

    Raises `ReplayError` if a recording could give a stale answer; without `strict`, the program
    runs eagerly instead and warns once. With `cache`, its native code outlives it for a while, so
    that recording the same function again does not compile it again.
    """
    return Program(f, x0, strict, cache)


class Program:
    """A recorded function. It gives the eager answer or an error, never a stale one.

    Each method takes an `x` shaped like `x0`, or an array of such rows for one result a row.
    """

    def __init__(self, f: Function, x0: Any, strict: bool = True, cache: bool = False) -> None:
        if not callable(f):
            raise TypeError(f"expected a function to compile, got {f!r:.60}")
        self._x0 = as_floats(x0, "x0").copy()
        if self._x0.ndim > 1 or not self._x0.size:
            raise ValueError(f"x0 must be a number or a flat sequence, got shape {self._x0.shape}")
        self._f, self._strict, self._cache = f, strict, cache
        self._x_shape = self._x0.shape
        self._recorded: Paths | None = self._record(self._x0.ravel())

    def _record(self, row: Floats) -> Paths:
        return Paths(self._f, row, not self._x_shape, self._strict, self._cache)

    def __getstate__(self) -> dict[str, Any]:
        # A copy records when it is first used. While it is being restored, what `f` refers to may
        # not be whole yet.
        return vars(self) | {"_recorded": None}

    @property
    def _paths(self) -> Paths:
        if self._recorded is None:
            self._recorded = self._record(self._x0.ravel())
        return self._recorded

    @property
    def native(self) -> bool:
        """Whether the program runs as native code, and not eagerly."""
        return self._paths.root is not None

    @property
    def captured(self) -> list[Value]:
        """The `Value`s from outside that the recorded paths read."""
        return list({value: None for path in self._paths.all for value in path.captured})

    def __call__(self, x: Any) -> Any:
        """The function's value."""
        return _shaped(self._answer(_VALUE, x), self._paths.shape)

    def value_and_grad(self, x: Any) -> tuple[Any, Any]:
        """The function's value, and its gradient in `x`."""
        pair: tuple[Any, Any] | None = one_row(
            self._recorded, derive.gradient_task, x, self._x_shape, True
        )
        if pair is not None:
            return pair
        answer = self._answer(_GRADIENT, x)
        if answer.ndim == 1:
            return answer.item(0), answer[1:] if self._x_shape else answer.item(1)
        return answer[:, 0].copy(), _shaped(answer[:, 1:], self._x_shape)

    def grad(self, x: Any) -> Any:
        """The gradient in `x`."""
        return self.value_and_grad(x)[1]

    def jacobian(self, x: Any) -> Any:
        """The gradient in `x` of each output."""
        return _shaped(self._answer(_JACOBIAN, x), self._paths.shape + self._x_shape)

    def hessian(self, x: Any) -> Any:
        """The second derivatives in `x`."""
        return _shaped(self._answer(_HESSIAN, x), self._x_shape * 2)

    def backward(self, rows: Any) -> float:
        """The mean of the function over the rows. Adds its gradient to what it captured."""
        table, _ = self._prepare(rows)
        self._paths.require_one_output("backward")
        if not len(table):
            raise ValueError("backward needs at least one row")
        shares = mean.Shares(self._paths, table, np.arange(len(table))).found
        with np.errstate(all="ignore"):
            if all(share.leaves for share in shares):
                for _, values, gradient, _ in shares:
                    add_grad(values, gradient / len(table))
            else:
                values = [value for share in shares for value in share.values]
                gradient = np.concatenate([share.gradient for share in shares])
                mean.handed_on(values, gradient / len(table)).backward()
        return sum(share.loss for share in shares) / len(table)

    def __repr__(self) -> str:
        name, paths = getattr(self._f, "__name__", type(self._f).__name__), self._paths.all
        counts = {"input": self._x0.size, "output": math.prod(self._paths.shape)}
        if self.native:
            counts["op"] = sum(path.recording.ops for path in paths)
            counts |= {"captured value": len(self.captured), "path": len(paths)}
        facts = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
        return f"<Program {name}: {', '.join(facts)}, {'native' if self.native else 'eager'}>"

    def _prepare(self, x: Any) -> tuple[Floats, bool]:
        """`x` as rows, and whether it was a single one. Records again if a variable was rebound."""
        array = as_floats(x, "x")
        single = array.shape == self._x_shape
        if not single and array.shape[1:] != self._x_shape:
            expected = f"{self._x0.size} inputs" if self._x_shape else "a number"
            got = f"{array.shape[-1]} (shape {array.shape})" if array.ndim else "a number"
            raise ValueError(f"the program was recorded on {expected}, but was given {got}")
        rows = array.reshape(-1, self._x0.size)
        if len(rows) and self._paths.watch.rebound():
            self._recorded = self._record(rows[0])
        return rows, single

    def _answer(self, query: _Query, x: Any) -> Floats:
        """The flat answer for one `x`, or a table of them for rows."""
        answer: Floats | None = one_row(self._recorded, query.task, x, self._x_shape, False)
        if answer is not None:
            return answer
        rows, single = self._prepare(x)
        paths = self._paths  # Once, as another thread may record again.
        if query.one_output:
            paths.require_one_output("a gradient or Hessian")
        table = np.empty((len(rows), query.size(self._x0.size, math.prod(paths.shape))))
        doubtful: list[int] = []

        def run(path: Path, order: Indices) -> Floats | None:
            kernel = path.kernel(query.task, not single)
            launch = partial(_run_passes, kernel) if kernel.passes else kernel.run
            passed = launch(rows, order, get_data(path.captured), table)
            if not kernel.exact:
                doubts = ~np.isfinite(table[order]).all(axis=1) & (passed == path.guards)
                doubtful.extend(order[doubts].tolist())
            return passed if path.guards else None

        order = np.arange(len(rows))
        if len(rows) and modes.current().detector is None:
            order = paths.route(rows, order, run)
        for i in [*order.tolist(), *doubtful]:
            with naming_row(i, len(rows)), modes.no_grad():
                answer = query.eager(paths, rows[i])
                if len(answer) != table.shape[1]:
                    raise ValueError("the function no longer returns as many outputs as it did")
                table[i] = answer
        return table[0] if single else table


def _run_passes(
    kernel: Kernel, rows: Floats, order: Indices, weights: Floats, table: Floats
) -> Floats:
    """`kernel.run`, for a kernel that gives one line of a Jacobian at a time."""
    seeded = np.empty((len(order), kernel.passes, kernel.inputs))
    seeded[:, :, :-1], seeded[:, :, -1] = rows[order, None], np.arange(kernel.passes)
    flat = seeded.reshape(-1, kernel.inputs)
    in_place = len(order) == len(rows) and not kernel.transposed
    lines = (table if in_place else np.empty_like(table[: len(order)])).reshape(len(flat), -1)
    passed = kernel.run(flat, np.arange(len(flat)), weights, lines)
    if not in_place:
        matrices = lines.reshape(len(order), kernel.passes, -1)
        table[order] = (matrices.mT if kernel.transposed else matrices).reshape(len(order), -1)
    return passed[:: kernel.passes]


def _shaped(answer: Floats, shape: tuple[int, ...]) -> Any:
    if answer.ndim == 1:
        return answer if len(shape) == 1 else answer.reshape(shape) if shape else answer.item()
    return np.ascontiguousarray(answer).reshape(len(answer), *shape)
