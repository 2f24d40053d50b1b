"""Write one step of an update rule, on the weights where they live."""

import ctypes

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.llvm.ir import Int, Module, place
from autograd_core.compiler.llvm.lanes import Lanes, evaluate
from autograd_core.compiler.training.steps import Update


class Frame(ctypes.Structure):
    """The argument of `function`."""

    _fields_ = (
        ("rate", ctypes.c_double),
        ("step", ctypes.c_double),
        ("when", ctypes.c_int64),  # What to write in `_written`.
        ("spans", ctypes.c_void_p),  # As `Runs.spans` gives them...
        ("words", ctypes.c_int64),  # ...and how long that is.
        ("size", ctypes.c_int64),
        ("state", ctypes.c_void_p),  # This and `settings` are stacks of arrays of that size.
        ("settings", ctypes.c_void_p),
        ("first", ctypes.c_int64),  # Only the weights from this one on are updated...
        ("end", ctypes.c_int64),  # ...and before this one. A call clears it, so as to count once.
    )


class RuleLoop:
    """A rule's loop over the weights. It uses only exact instructions and the C library."""

    def __init__(self, rule: Update, target: jit.Target) -> None:
        module = Module(target)
        self._f = f = module.function("update", "ptr %frame")
        f.unpack(Frame, "%frame")
        f.store(0, "%frame", place(Frame, "end"))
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
            first = f.max(f.sub("%first", start), 0)
            end = f.max(f.min(f.sub("%end", start), size), first)
            whole = f.add(first, f.mul(f.div(f.sub(end, first), target.width), target.width))
            self._loop(Lanes(f, target.width), arrays, written, first, whole)
            self._loop(self._scalar, arrays, written, whole, end)
        self._code = jit.Code(str(module), target)
        self.function, self.start = self._code.function("update"), self._code.address("update")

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
