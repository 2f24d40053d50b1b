# cython: infer_types=True, auto_pickle=False, warn.unreachable=False
"""`Updater`: `update` as native code, for a training loop that is written by hand.

For a small model Python's own overhead is most of a step, so Cython compiles this file.
"""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import cython
import numpy as np

from autograd_core.compiler import costs, threads
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.runtime.kernel import Floats, keep_latest
from autograd_core.compiler.training.rule_loop import Frame, RuleLoop
from autograd_core.compiler.training.steps import Update
from autograd_core.compiler.training.update import (
    UpdateRule,
    checked_settings,
    clipped,
    on_arrays,
    traced,
    update,
)
from autograd_core.value import Value, now

if cython.compiled:
    from cython.cimports.autograd_core.arrays.runs import Runs
    from cython.cimports.autograd_core.compiler.capture.watch import Watch
    from cython.cimports.autograd_core.modes import current
    from cython.cimports.autograd_core.support.native import address_of, call, is_table
else:
    from autograd_core.arrays.runs import Runs
    from autograd_core.compiler.capture.watch import Watch
    from autograd_core.modes import current
    from autograd_core.support.native import address_of, call, is_table

_TRIED = 4096  # A trial step takes about so many of the weights.
_NO_SETTINGS, _ZERO = np.empty((0, 0)), np.zeros(1)

# What all updaters may spend on tracing and compiling. Each step adds half its eager price.
_credit = 0.0
_compiled: dict[Hashable, RuleLoop] = {}


@cython.cclass
class Updater:
    """Call it as `update`, without the `rule`. Once that pays, it runs the rule as native code.

    A rule stays eager unless compiling it is `invisible`, as for `compile`, and a trial step gives
    the same numbers to the bit. Weights in a tuple are quickest: they are looked up only once.
    """

    rule = cython.declare(object, visibility="readonly")
    _native: Any  # A `RuleLoop`, or None.
    _watch: Watch
    _states: cython.Py_ssize_t  # How many a weight had, and `_settings`, when that was chosen.
    _settings: cython.Py_ssize_t
    _weights: Any  # The latest tuple, and its `_runs`.
    _runs: Runs

    def __init__(self, rule: UpdateRule) -> None:
        self.rule, self._native, self._watch = rule, None, Watch(None)
        self._states = self._settings = -1
        self._weights, self._runs = (), Runs(())

    def __reduce__(self) -> tuple[Any, ...]:
        return Updater, (self.rule,)

    @cython.annotation_typing(False)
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
        global _credit
        runs = cython.declare(Runs, self._runs_of(weights))
        if settings is None and max_norm is None and is_table(state, runs.size):
            table = _NO_SETTINGS
        else:
            table = checked_settings(runs.size, state, settings, max_norm)
        if _credit < costs.CREDIT:
            _credit += costs.eager_update(runs.size) / 2
        if len(state) != self._states or len(table) != self._settings or self._watch.rebound():
            self._prepare(runs, state, table, rate, step)
        native = self._native
        if native is None or not state.flags.carray or current().detector is not None:
            options: Any = {"settings": settings, "max_norm": max_norm}
            update(weights, self.rule, state, rate=rate, step=step, **options)
        elif max_norm is None and (spans := runs.spans()) is not None:
            try:
                _run(native, spans, state, table, rate, step)
            finally:
                runs.count_edit()
        else:
            data, grad = runs.read(), runs.read(True)
            grad = grad if max_norm is None else clipped(grad, max_norm)
            _run_on(native, data, grad, state, table, rate, step)
            runs.write_data(data)

    @cython.annotation_typing(False)
    def zero_grad(self, weights: Sequence[Value]) -> None:
        """Set the gradient of each weight to 0."""
        self._runs_of(weights).write_grad(_ZERO)

    @cython.cfunc
    def _runs_of(self, weights: Any) -> Runs:
        if weights is self._weights:
            return self._runs
        runs: Runs = Runs(weights)
        if type(weights) is tuple:
            self._weights, self._runs = weights, runs
        return runs

    def _prepare(self, runs: Runs, state: Floats, table: Floats, rate: Any, step: Any) -> None:
        """Trace and compile the rule, if there is credit for that."""
        global _credit
        self._native, self._states = None, -1
        if _credit < costs.TRACING + costs.COMPILING_RULE * (not _compiled):
            return
        _credit -= costs.TRACING
        self._states, self._settings, self._watch = len(state), len(table), Watch(None)
        with suppress(Exception):  # Whatever is really wrong with the rule, eager mode will say.
            graph, self._watch = traced(self.rule, len(state), len(table), False, invisible=True)
            native = _compile(graph)
            # A rule can tell a symbol from an array, and NumPy's `tanh` rounds in its own way.
            arrays, stride = (runs.read(), runs.read(True), state, table), runs.size // _TRIED | 1
            data, grad, state, table = [array[..., ::stride].copy() for array in arrays]
            want = np.vstack(on_arrays(self.rule, data, grad, state, table, rate, step, None))
            _run_on(native, data, grad, state, table, rate, step)
            if np.array_equal(np.vstack([data, state]), want, equal_nan=True):
                self._native = native


def _compile(graph: Update) -> RuleLoop:
    global _credit
    with jit.compiling():
        target = jit.host()
        if target is None:
            raise ReplayError(jit.obstacle())
        if (key := (graph.key(), target)) not in _compiled:
            _credit -= costs.COMPILING_RULE
            keep_latest(_compiled, key, RuleLoop(graph, target))
        return _compiled[key]


def _run_on(
    native: RuleLoop, data: Floats, grad: Floats, state: Floats, table: Floats, rate: Any, step: Any
) -> None:
    """`_run`, for weights that are in an array."""
    written = np.empty(len(data), np.int64)
    span = [0, len(data), address_of(data), address_of(grad), address_of(written)]
    _run(native, np.array(span, np.int64), state, table, rate, step)


@cython.cfunc
def _run(native: Any, spans: Any, state: Any, table: Any, rate: Any, step: Any) -> None:
    """Update, in place, the state and the weights that `Runs.spans` describes."""
    size = state.shape[1]
    stacks = size, address_of(state), address_of(table)
    common = rate, step, now(), address_of(spans), len(spans), *stacks
    if size < costs.SHARED_UPDATE:
        frame = Frame(*common, 0, size)
        call(native.start, ctypes.addressof(frame))
        return
    shares = min(threads.get_threads(), 2 * size // costs.SHARED_UPDATE)
    ends = [size * share // shares for share in range(shares + 1)]
    frames = [Frame(*common, first, end) for first, end in pairwise(ends)]
    try:
        threads.run_all(native.function, list(map(ctypes.addressof, frames)))
    except BaseException:  # After Ctrl-C, finish the step: half of one would be of no use.
        for frame in frames:
            native.function(ctypes.addressof(frame))
        raise
