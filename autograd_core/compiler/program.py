"""`compile` and `Program`: a function's values and derivatives, from native code."""

import copyreg
import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from autograd_core.calculus.structure import NUMBER, Structure, flatten
from autograd_core.calculus.transforms import Function
from autograd_core.compiler import costs
from autograd_core.compiler.capture.record import Subject, capturing
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.passes.derive import TaskMaker, gradient_task, value_task
from autograd_core.compiler.runtime import eager, mean, shortcut
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import DOUBTFUL, Floats, Given, Indices
from autograd_core.compiler.runtime.padding import Padding
from autograd_core.compiler.runtime.paths import (
    Args,
    Path,
    Paths,
    naming_row,
    require_same_form,
)
from autograd_core.compiler.runtime.placement import Placement
from autograd_core.compiler.runtime.reuse import Reusable
from autograd_core.compiler.runtime.shortcut import Shortcuts, many_rows, one_row
from autograd_core.value import Value, now


class _Answer(NamedTuple):
    numbers: Floats  # Flat for one `x`, and a table for rows.
    structure: Structure  # Of the function's result.
    extras: Any = None


def compile(
    f: Function | Reusable,
    x0: Any,
    *args: Any,
    has_aux: bool = False,
    strict: bool = True,
    cache: bool = False,
    invisible: bool = False,
) -> Program:
    """Record the function `f(x0, *args)`, with its loops and tests.

    `x0` and `has_aux` are as for `grad`, and `args` are data, which each call gives again.
    Raises `ReplayError` if a recording could give a stale answer; without `strict`, the program
    runs eagerly instead and warns once. With `cache`, its native code outlives it for a while, so
    that recording the same function again does not compile it again.

    `invisible` is for a library that compiles unasked. It refuses wherever that could be noticed,
    as when `f` keeps a log or prints, and calls raise `ReplayError` once they are out of date.
    """
    return Program(f, x0, strict, cache, args, has_aux, invisible)


def _on_sequence(f: Function, padding: Padding, row: Any, *args: Any) -> Any:
    return capturing(f)(padding.sequence(row), *args)


def _length(row: Any) -> int | None:
    return len(row) if type(row) is list else (*np.shape(row), None)[0]


class Program(Shortcuts):
    """A recorded function. It gives the eager answer or an error, never a stale one.

    Each method takes an `x` shaped like `x0`, and then the further arguments. Where `x0` is a
    number or an array, `x` can also be an array of such rows, for one result a row.
    """

    _recorded: Paths | None
    _args: Args = ()
    _reusable: Reusable | None = None
    _has_aux = _invisible = False
    _padded: tuple[Padding, Program] | None = None  # For rows of other lengths than `x0`.

    def __init__(
        self,
        f: Function | Reusable,
        x0: Any,
        strict: bool = True,
        cache: bool = False,
        args: Args = (),
        has_aux: bool = False,
        invisible: bool = False,
    ) -> None:
        if isinstance(f, Reusable):
            self._reusable = None if invisible else f
            f = f.f
        if not callable(f):
            raise TypeError(f"expected a function to compile, got {f!r:.60}")
        structure = flatten(x0, "x0")[0]
        if not structure.size:
            raise ValueError("x0 has no numbers in it")
        row = structure.floats(x0) if structure.shape is None else as_floats(x0, "x0").flatten()
        self._f, self._strict, self._cache, self._has_aux = f, strict, cache, has_aux
        self._invisible = invisible
        self._x0, self._args, self._x_shape = structure.build(row), args, structure.shape
        self._recorded = self._record(row, args)

    @cached_property
    def _x(self) -> Structure:
        return flatten(self._x0)[0]

    def _record(self, row: Floats, args: Args) -> Paths:
        self._args, self._rent, self._reused = args, 0.0, False
        subject = Subject(self._f, self._x, self._has_aux)
        reusable = None if args else self._reusable
        return Paths(
            subject,
            row,
            args,
            self._strict,
            self._cache,
            invisible=self._invisible,
            reusable=reusable,
        )

    __call__ = Shortcuts._call  # A compiled `__call__` would have no signature to inspect.

    def __reduce__(self) -> tuple[Any, ...]:
        # Left to themselves, the oldest protocols would try to pickle the compiled base.
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        # A copy records when it is first used. While it is being restored, what `f` refers to may
        # not be whole yet.
        return {name: x for name, x in vars(self).items() if name != "_x"} | {"_recorded": None}

    @property
    def _paths(self) -> Paths:
        if self._recorded is None:
            self._recorded = self._record(self._x.floats(self._x0), self._args)
        return self._recorded

    @property
    def native(self) -> bool:
        """Whether the program runs as native code, and not eagerly."""
        return self._paths.root is not None

    @property
    def captured(self) -> list[Value]:
        """The `Value`s from outside that the recorded paths read."""
        return list({x.serial: x for path in self._paths.all for x in path.captured}.values())

    def _value(self, x: Any, args: Args) -> Any:
        if (paths := self._skipping(value_task, x)) is not None:
            found, structure, _ = eager.answer(eager.VALUE, paths, x.tolist(), args)
            return found[0] if structure is NUMBER else structure.build(np.array(found))
        numbers, structure, extras = self._answer(eager.VALUE, x, args)
        return (structure.build(numbers), extras) if self._has_aux else structure.build(numbers)

    def _value_and_grad(self, x: Any, args: Args) -> tuple[Any, Any]:
        if (paths := self._skipping(gradient_task, x)) is not None:
            found = eager.answer(eager.GRADIENT, paths, x.tolist(), args)[0]
            return found[0], np.array(found[1:])
        numbers, _, extras = self._answer(eager.GRADIENT, x, args)
        value = numbers.item(0) if numbers.ndim == 1 else numbers[:, 0].copy()
        gradient = self._x.build(np.ascontiguousarray(numbers[..., 1:]))
        return ((value, extras) if self._has_aux else value), gradient

    def grad(self, x: Any, *args: Any) -> Any:
        """The gradient in `x`; with `has_aux`, that and the extras."""
        value, gradient = self.value_and_grad(x, *args)
        return (gradient, value[1]) if self._has_aux else gradient

    def jacobian(self, x: Any, *args: Any) -> Any:
        """The gradient in `x` of each output."""
        numbers, structure, _ = self._answer(eager.JACOBIAN, x, args)
        return self._blocks(structure, numbers)

    def hessian(self, x: Any, *args: Any) -> Any:
        """The second derivatives in `x`."""
        return self._blocks(self._x, self._answer(eager.HESSIAN, x, args).numbers)

    def jvp(self, x: Any, v: Any, *args: Any) -> Any:
        """The derivative along `v`, which is shaped like `x`."""
        numbers, structure, _ = self._answer(eager.JVP, x, args, [v])
        return structure.build(numbers)

    def hvp(self, x: Any, v: Any, *args: Any) -> Any:
        """The Hessian times `v`. It fits SciPy's `hessp`."""
        return self._x.build(self._answer(eager.HVP, x, args, [v]).numbers)

    def _backward(self, rows: Any, args: Args) -> float:
        if not self._are_uneven(rows) and (table := self._rows(rows, "x")[0]) is not rows:
            loss: float | None = shortcut.backward(self._recorded, table, args)
            if loss is not None:
                return loss
        shares, count = self._shares(rows, args, "backward")
        with np.errstate(all="ignore"):
            if all(share.leaves for share in shares):
                for _, values, gradient, _ in shares:
                    Placement(values, np.arange(len(values))).add_grad(gradient, None, 1 / count)
            else:
                values = [value for share in shares for value in share.values]
                gradient = np.concatenate([share.gradient for share in shares])
                mean.handed_on(values, gradient / count).backward()
        return sum(share.loss for share in shares) / count

    def __repr__(self) -> str:
        name, paths = getattr(self._f, "__name__", type(self._f).__name__), self._paths.all
        counts = {"input": self._x.size, "output": self._paths.structure.size}
        if self.native:
            counts["node"] = sum(path.recording.ops for path in paths)
            counts |= {"captured value": len(self.captured), "path": len(paths)}
        facts = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
        return f"<Program {name}: {', '.join(facts)}, {'native' if self.native else 'eager'}>"

    def __str__(self) -> str:
        """Also what became of each loop and test."""
        paths = self._paths
        notes = {line: what for path in paths.all for line, what in path.recording.notes}
        lines = [f"{line.brief()}: {what}" for line, what in sorted(notes.items())]
        return "\n  ".join(
            [repr(self), *(lines if self.native else [f"eager, as {paths.refusal}"])]
        )

    def _blocks(self, structure: Structure, numbers: Floats) -> Any:
        shape = *numbers.shape[:-1], structure.size, self._x.size
        return structure.blocks(self._x, numbers.reshape(shape))

    def _skipping(self, task: TaskMaker, x: Any) -> Paths | None:
        """The paths, if `x` is a row as it stands and is to run eagerly at once."""
        paths = self._recorded
        if paths is None or self._has_aux or type(x) is not np.ndarray:
            return None
        clean = x.dtype.char == "d" and (x.shape, x.ndim) == (self._x_shape, 1)
        return paths if clean and paths.skips(task) else None

    def _rows(self, x: Any, name: str) -> tuple[Floats, bool]:
        """`x` as rows, and whether it was a single one."""
        shape = self._x_shape
        if shape is None:
            return self._x.floats(x, name)[None], True
        array = as_floats(x, name)
        if shape not in (array.shape, array.shape[1:]):
            expected = f"{math.prod(shape)} inputs" if len(shape) == 1 else self._x
            got = f"{array.shape[-1]} (shape {array.shape})" if array.ndim else "a number"
            raise ValueError(
                f"the program was recorded on {expected}, but was given {got} as {name}"
            )
        if len(shape) == 1 and array.ndim == 2:  # Not a view, so that a clean table is `x` itself.
            return array, False
        return array.reshape(-1, self._x.size), array.shape == shape

    def _current(self, rows: Floats, args: Args) -> tuple[Paths, bool]:
        """The paths, and whether they hold. Out-of-date ones are replaced once that pays."""
        paths = self._paths  # Once, as another thread may record again.
        if not len(rows) or paths.holds_for(args):
            return paths, True
        if self._invisible:
            raise ReplayError("something that the function reads has changed")
        self._rent += (len(rows) + paths.skipped()) * paths.prices.row
        _, recording, compiling = paths.prices
        if not costs.repays(self._rent, recording + compiling * (not self._reused)):
            return paths, False
        self._recorded = fresh = self._record(rows[0, : self._x.size], args)
        fresh.succeed(paths)
        self._reused = fresh.root is not None and bool(fresh.root.kernels.made)
        return fresh, True

    def _shares(self, rows: Any, args: Args, purpose: str) -> tuple[list[mean.Share], int]:
        """The shares of the function's sum over rows, and how many rows there are."""
        if self._are_uneven(rows):
            return self._padded_shares(rows, args, purpose)
        table, _ = self._rows(rows, "x")
        paths, holds = self._current(table, args)
        paths.require_one_output(purpose)
        if not len(table):
            raise ValueError(f"{purpose} needs at least one row")
        order = np.arange(len(table))
        return mean.Shares(paths, table, order, args, eager=not holds).found, len(table)

    def _are_uneven(self, rows: Any) -> bool:
        """Whether this is a list of sequences, some of another length than `x0`."""
        if not (self._x_shape and type(rows) in (list, tuple) and rows):
            return False
        if np.ndim(rows[0]) != len(self._x_shape) or not hasattr(rows[-1], "__len__"):
            return False
        return any(_length(row) != self._x_shape[0] for row in rows)

    def _padded_shares(
        self, rows: Sequence[Any], args: Args, purpose: str
    ) -> tuple[list[mean.Share], int]:
        assert self._x_shape
        known, longest = self._padded, max(np.shape(row)[:1] for row in rows)[0]
        room = self._x_shape[0] if known is None else known[0].longest
        if longest > room:  # Growing by half each time, lengths cost only a few compilations.
            room = max(longest, room * 3 // 2)
        table, padding = Padding.table(rows, "x", room)
        if padding.step != self._x_shape[1:]:
            raise ValueError(
                f"the program was recorded on {self._x}, but a step of x has shape {padding.step}"
            )
        if known is None or known[0] != padding:
            f = partial(_on_sequence, self._f, padding)
            options = self._strict, self._cache, args, self._has_aux, self._invisible
            known = padding, Program(f, table[0], *options)
            self._padded = known
        return known[1]._shares(table, args, purpose)

    def _answer(self, query: eager.Query, x: Any, args: Args, directions: Any = ()) -> _Answer:
        rows, single = self._rows(x, "x")
        for v in directions:
            along, lone = self._rows(v, "v")
            if not lone and (single or len(along) != len(rows)):
                raise ValueError(f"v has {len(along)} rows, and x must have as many")
            rows = np.concatenate([rows, along.repeat(len(rows), 0) if lone else along], axis=1)
        tried = query is eager.VALUE and rows is x  # By `Shortcuts`.
        if not tried and (answer := self._at_once(query, rows, args, single)):
            return answer
        if single and (paths := self._recorded) is not None and paths.skips(query.task):
            numbers, structure, extras = eager.answer(query, paths, rows[0].tolist(), args)
            return _Answer(np.array(numbers), structure, extras)
        return self._by_route(query, rows, args, single)

    def _by_route(self, query: eager.Query, rows: Floats, args: Args, single: bool) -> _Answer:
        """The answer, with each row taken to its own path or left to eager mode."""
        paths, holds = self._current(rows, args)
        if query.one_output:
            paths.require_one_output("a gradient or Hessian")
        table, extras, left = (
            self._natively(query, paths, rows, args, single)
            if holds
            else (None, {}, range(len(rows)))
        )
        structure, start, count = paths.structure, 0, 0
        for i in left:
            start, count = start or now(), count + 1
            if single:
                paths.back_off(query.task)
            try:
                numbers, found, extras[i] = eager.answer(query, paths, rows[i].tolist(), args)
                if table is None or (paths.root is None and not i):
                    table, structure = np.empty((len(rows), len(numbers))), found
                if found is not structure:
                    require_same_form(structure, found)
            except Exception:
                with naming_row(i, len(rows)):  # To enter this for each row would be slow.
                    raise
            table[i] = numbers
        if count:
            paths.reprice((now() - start) // count, query is not eager.VALUE)
        assert table is not None
        listed = [extras[i] for i in range(len(rows))] if self._has_aux else [None]
        return (
            _Answer(table[0], structure, listed[0]) if single else _Answer(table, structure, listed)
        )

    def _at_once(
        self, query: eager.Query, rows: Floats, args: Args, single: bool
    ) -> _Answer | None:
        """The answer by a short cut, if there is one."""
        paths = self._recorded
        if paths is None or paths.root is None:
            return None
        size, extras = query.size(self._x.size, paths.structure.size), None
        numbers = None
        if single and not (self._has_aux and paths.root.forks):
            numbers = one_row(paths, query.task, rows[0], args)
            if numbers is not None and self._has_aux and query in (eager.VALUE, eager.GRADIENT):
                extras = paths.root.recording.rebuild_extras(numbers[size:].tolist())
                numbers = numbers[:size]
        if numbers is None and not self._has_aux:
            table = many_rows(paths, query.task, rows, args, not single)
            numbers = table[0] if single and table is not None else table
        return None if numbers is None else _Answer(numbers, paths.structure, extras)

    def _natively(
        self, query: eager.Query, paths: Paths, rows: Floats, args: Args, single: bool
    ) -> tuple[Floats, dict[int, Any], Any]:
        """A table of answers, each row's extras, and the rows that are left for eager mode."""
        size, extras = query.size(self._x.size, paths.structure.size), {}
        table = np.empty((len(rows), size))

        def run(path: Path, order: Indices, given: Given) -> Floats:
            kernel = path.kernel(query.task, not single)
            with_extras = kernel.columns > size and not kernel.passes
            results = np.empty((len(rows), kernel.columns)) if with_extras else table
            passed = kernel.run(rows, order, given, results)
            if with_extras:
                table[order] = results[order, :size]
            if not kernel.exact and not np.isfinite(slopes := results[:, kernel.slopes]).all():
                passed[~np.isfinite(slopes[order]).all(axis=1) & (passed == path.guards)] = DOUBTFUL
            for i in order[passed == path.guards].tolist() if self._has_aux else ():
                wanted = query in (eager.VALUE, eager.GRADIENT)
                extras[i] = wanted and path.recording.rebuild_extras(results[i, size:].tolist())
            return passed

        return table, extras, paths.route(rows, np.arange(len(rows)), args, run)
