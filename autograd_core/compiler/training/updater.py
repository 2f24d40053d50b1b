"""`Updater`: `update` as native code, for a training loop that is written by hand."""

import ctypes
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from autograd_core import modes, ops
from autograd_core.arrays.runs import Runs, address_of
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler import costs
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.llvm.ir import Int, Module
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.runtime.kernel import Floats, keep_latest
from autograd_core.compiler.training.steps import Update, evaluate
from autograd_core.compiler.training.update import (
    UpdateRule,
    checked_settings,
    clipped,
    on_arrays,
    traced,
    update,
)
from autograd_core.value import Value, now


class _Frame(ctypes.Structure):
    _fields_ = (
        ("spans", ctypes.c_void_p),  # As `Runs.spans` gives them...
        ("words", ctypes.c_int64),  # ...and how long that is.
        ("when", ctypes.c_int64),  # What to write in `_written`.
        ("rate", ctypes.c_double),
        ("step", ctypes.c_double),
        ("size", ctypes.c_int64),
        ("state", ctypes.c_void_p),  # This and `settings` are stacks of arrays of that size.
        ("settings", ctypes.c_void_p),
    )


class Updater:
    """Call it as `update`, without the `rule`. Once that pays, it runs the rule as native code.

    A rule stays eager unless compiling it is `invisible`, as for `compile`, and a trial step gives
    the same numbers to the bit.
    """

    # What all updaters may spend on tracing and compiling. Each step adds half its eager price.
    _credit: ClassVar[float] = 0.0
    _compiled: ClassVar[dict[Hashable, "_Native"]] = {}

    def __init__(self, rule: UpdateRule) -> None:
        self.rule = rule
        self._native: _Native | None = None
        self._watch = Watch(None)
        self._form: tuple[int, int] | None = None  # The numbers of states and settings.

    def __reduce__(self) -> tuple[Any, ...]:
        return Updater, (self.rule,)

    def __call__(
        self,
        weights: Sequence[Value],
        state: Floats,
        *,
        rate: float,
        step: int,
        settings: Any = None,
        max_norm: float | None = None,
    ) -> None:
        """Move each weight by one step of the rule, from its `.grad`."""
        runs = Runs(weights)
        table = checked_settings(runs.size, state, settings, max_norm)
        Updater._credit = min(Updater._credit + costs.eager_update(runs.size) / 2, costs.CREDIT)
        if (len(state), len(table)) != self._form or self._watch.rebound():
            self._prepare(runs, state, table, rate, step)
        native = self._native
        if native is None or not state.flags.carray or modes.current().detector is not None:
            options: Any = {"settings": settings, "max_norm": max_norm}
            update(weights, self.rule, state, rate=rate, step=step, **options)
        elif max_norm is None and (spans := runs.spans()) is not None:
            try:
                native.run(spans, state, table, rate, step)
            finally:
                runs.count_edit()
        else:
            data, grad = runs.read(), runs.read(True)
            grad = grad if max_norm is None else clipped(grad, max_norm)
            native.run_on(data, grad, state, table, rate, step)
            runs.write_data(data)

    def _prepare(self, runs: Runs, state: Floats, table: Floats, rate: float, step: int) -> None:
        """Trace and compile the rule, if there is credit for that."""
        self._native = self._form = None
        if Updater._credit < costs.TRACING + costs.COMPILING_RULE * (not self._compiled):
            return
        Updater._credit -= costs.TRACING
        self._form, self._watch = (len(state), len(table)), Watch(None)
        with suppress(Exception):  # Whatever is really wrong with the rule, eager mode will say.
            graph, self._watch = traced(self.rule, *self._form, clips=False, invisible=True)
            native = self._compile(graph)
            # A rule can tell a symbol from an array, and NumPy's `tanh` rounds in its own way.
            data, grad, spare = runs.read(), runs.read(True), state.copy()
            want = np.vstack(on_arrays(self.rule, data, grad, state, table, rate, step, None))
            native.run_on(data, grad, spare, table, rate, step)
            if np.array_equal(np.vstack([data, spare]), want, equal_nan=True):
                self._native = native

    @staticmethod
    def _compile(graph: Update) -> "_Native":
        with jit.compiling():
            target = jit.host()
            if target is None:
                raise ReplayError(jit.obstacle())
            if (key := (graph.key(), target)) not in Updater._compiled:
                Updater._credit -= costs.COMPILING_RULE
                keep_latest(Updater._compiled, key, _Native(graph, target))
            return Updater._compiled[key]


class _Native:
    """A rule's loop over the weights. It uses only exact instructions and the C library."""

    def __init__(self, rule: Update, target: jit.Target) -> None:
        module = Module(target)
        self._f = f = module.function("update", "ptr %frame")
        f.unpack(_Frame, "%frame")
        self._rule, self._scalar = rule, Lanes(f, 1)
        self._common = dict(enumerate(["%rate", "%step", *[self._scalar.constant(1.0)] * 3]))
        stacks = ("%state", len(rule.results) - 1), ("%settings", rule.settings)
        lines = [f.at(name, f.mul("%size", i)) for name, count in stacks for i in range(count)]
        self._inputs = range(len(self._common), len(self._common) + 2 + len(lines))
        self._varies = dependents(rule.graph.operands, self._inputs)
        evaluate(self._scalar, rule.graph, self._common, [not mark for mark in self._varies])
        with f.loop("%words", step=5) as run:
            span = f.at("%spans", run.index)
            start, size = f.load(span, 0), f.load(span, 1)
            data, grad, written = (
                f.let(f"inttoptr i64 {f.load(span, i)} to ptr") for i in (2, 3, 4)
            )
            arrays = [grad, data, *[f.at(line, start) for line in lines]]
            whole = f.mul(f.div(size, target.width), target.width)
            self._loop(Lanes(f, target.width), arrays, written, 0, whole)
            self._loop(self._scalar, arrays, written, whole, size)
        self._code = jit.Code(str(module), target)
        self._function = self._code.function("update")

    def run(self, spans: Any, state: Floats, settings: Floats, rate: float, step: int) -> None:
        """Update, in place, the state and the weights that `Runs.spans` describes."""
        stacks = state.shape[1], address_of(state), address_of(settings)
        frame = _Frame(address_of(spans), len(spans), now(), rate, step, *stacks)
        self._function(ctypes.addressof(frame))

    def run_on(self, data: Floats, grad: Floats, *others: Any) -> None:
        """`run`, for weights that are in an array."""
        written = np.empty(len(data), np.int64)
        span = [0, len(data), *map(address_of, (data, grad, written))]
        self.run(np.array(span, np.int64), *others)

    def _loop(self, lanes: Lanes, arrays: list[str], written: str, start: Int, stop: Int) -> None:
        f, results = self._f, self._rule.results
        values = {node: lanes.splat(self._scalar.number(x)) for node, x in self._common.items()}
        when = lanes.splat("%when", "i64")
        with f.loop(stop, start, lanes.width) as loop:
            old = [lanes.load(array, loop.index) for array in arrays]
            values.update(zip(self._inputs, old, strict=True))
            evaluate(lanes, self._rule.graph, values, self._varies)
            for array, node in zip(arrays[1:], results, strict=False):
                lanes.store(values[node], array, loop.index)
            moved = f"{lanes.flag} {lanes.apply(ops.not_equal, values[results[0]], old[1])}"
            before = f.load(written, loop.index, lanes.bits)
            after = f.let(f"select {moved}, {lanes.bits} {when}, {lanes.bits} {before}")
            f.store(after, written, loop.index, f"volatile {lanes.bits}")  # Not a masked store.
