"""Write the function that runs a task over rows of data, a tile of rows at a time."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

from autograd_core.compiler.llvm import blocks
from autograd_core.compiler.llvm.ir import Function, Int, Module, pointer
from autograd_core.compiler.llvm.jit import Code
from autograd_core.compiler.llvm.matrices import Matrices
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.compiler.passes.derive import Outer, Task
from autograd_core.compiler.passes.products import ALIGNMENT, Model, padded
from autograd_core.compiler.passes.schedule import Schedule, Step

FRAME = ("rows", "order", "count", "weights", "slots", "results", "passed", "sums")
"""The words that the function `rows` finds at its argument.

It runs the rows numbered in `order[:count]`, writes each one's results and the number of guards
it passed to the same row of `results` and `passed`, and overwrites `sums`. It works in `slots`.
"""

_MEMORY = ("ptr %slots", "ptr %weights", "ptr %sums")
_PART_PARAMETERS = ", ".join([*_MEMORY, "i64 %count", "i1 %later"])  # Later than the first tile.

# LLVM's time per instruction grows with the size of a function, so that is bounded.
_FUNCTION_STEPS = 400
_FUNCTION_CALLS = 24
_OPTIMISED_STEPS = 6_000  # With more straight-line steps than this, they are compiled quickly.
_INLINED_STEPS = 1_000  # With more steps than this, vector functions are called, not copied.
_TILE_VECTORS = 4  # Registers of rows in a tile, to spread the cost of adding to a gradient.
_TILE_WORDS = 1 << 20  # A tile shrinks until its slots fit this.


class RowsWriter:
    """Writes `rows` for a lowered task. Unless `wide`, it takes one row at a time, in scalars."""

    def __init__(self, module: Module, model: Model, task: Task, wide: bool) -> None:
        self.module, self.model, self.task = module, model, task
        self.schedule = schedule = Schedule(task)
        self.places = model.places.tolist()
        views = [schedule.graph.details[node] for node in schedule.vectors]
        self.width = self.tile = module.target.width if wide else 1
        if wide and views:
            # Scalar steps take a whole cache line of each slot, even if that is several registers.
            self.width = ALIGNMENT
            self.tile = max(_TILE_VECTORS * module.target.width, self.width)
            while self.tile > self.width and self.tile * schedule.size > _TILE_WORDS:
                self.tile //= 2
        self.matrices = Matrices(module, self.tile)
        every_block = [block for stage in schedule.stages for block in stage.blocks]
        self.steps = sum(map(len, every_block))
        straight = sum(len(block) for block in every_block if len(block[0].nodes) == 1)
        # Code that runs once a row and is this long does not repay the optimiser's time.
        self.hasty = Module(module.target) if straight > _OPTIMISED_STEPS else None
        self.hasty_code: Code | None = None

        self.scratch = padded(schedule.size * self.tile)
        longest = max([max(view.rows, view.columns) for view in views], default=0)
        self.words = self.scratch + padded(longest) * self.tile
        """The size of `slots`."""
        multiplies = sum(view.rows * view.columns for view in views)
        multiplies += sum(view.rows * view.columns for view, _, _ in task.outers)
        scalar_steps = sum(len(block) * len(block[0].nodes) for block in every_block)
        self.work = multiplies + 4 * scalar_steps + 4 * task.inputs + 8
        """The cost of a row, in multiply-adds."""
        self._write()

    def _write(self) -> None:
        functions = [self._block_functions(stage.blocks) for stage in self.schedule.stages]
        if self.hasty is not None:
            self.hasty_code = Code(str(self.hasty), self.module.target, optimise=False)

        f = self.module.function("rows", "ptr %frame")
        for i, name in enumerate(FRAME):
            f.do(f"%{name} = load {'i64' if name == 'count' else 'ptr'}, ptr {f.at('%frame', i)}")
        overwritten = self._clear_sums(f)
        calls: list[Callable[[Function], None]] = []
        for stage, steps in zip(self.schedule.stages, functions, strict=True):
            calls += [partial(self._product, product) for product in stage.products]
            calls.append(partial(self._each_vector, steps))
        for outer in self.schedule.outers:
            adds = "%later" if outer.view.offset in overwritten else "true"
            overwritten.discard(outer.view.offset)
            calls.append(partial(self._outer, outer, adds))
        with f.loop("%count", step=self.tile) as tile:
            order = f.at("%order", tile.index)
            count = f.min(f.sub("%count", tile.index), self.tile)
            self._read_inputs(f, order, count)
            later = f.test(tile.index, "ne", 0)
            for first in range(0, len(calls), _FUNCTION_CALLS):
                part = self.module.function(f"part_{first}", _PART_PARAMETERS)
                for write in calls[first : first + _FUNCTION_CALLS]:
                    write(part)
                f.call(part.name, *_MEMORY, f"i64 {count}", f"i1 {later}")
            self._write_results(f, order, count)

    def _each_vector(self, functions: list[Function], f: Function) -> None:
        with f.loop("%count", step=self.width) as vector:
            slots, left = f.at("%slots", vector.index), f.sub("%count", vector.index)
            for function in functions:
                f.call(self._callee(function), f"ptr {slots}", *_MEMORY[1:], f"i64 {left}")

    def _block_functions(self, stage: list[list[Step]]) -> list[Function]:
        functions: list[Function] = []
        steps = 0
        for block in stage:
            home = self.hasty if self.hasty and len(block[0].nodes) == 1 else self.module
            # Between hasty blocks, a short loop is not worth a function of its own.
            if self.hasty and len(block) * len(block[0].nodes) < _FUNCTION_STEPS:
                home = self.hasty
            if not functions or functions[-1].module is not home or steps > _FUNCTION_STEPS:
                functions.append(home.function(f"steps_{len(home.functions)}", blocks.PARAMETERS))
                steps = 0
            lanes = VectorLanes(functions[-1], self.width, self.steps <= _INLINED_STEPS)
            blocks.BlockWriter(lanes, self.schedule, self.places, self.tile).write(block)
            steps += len(block)
        return functions

    def _callee(self, function: Function) -> str:
        if self.hasty_code is None or function.module is self.module:
            return function.name
        return pointer(self.hasty_code.address(function.name))

    def _table(self, nodes: Sequence[int]) -> str:
        return self.module.array([self.schedule.slots[node] * self.tile for node in nodes])

    def _clear_sums(self, f: Function) -> set[int]:
        """Zero the sums, except matrices that an outer product alone fills. Returns those."""
        if not self.task.sums:
            return set()
        spans = {
            view.offset: max(view.rows * view.row_stride, view.columns * view.column_stride)
            for view, _, _ in self.task.outers
        }
        places = sorted(self.task.sums)
        spans = {
            start: size
            for start, size in sorted(spans.items())
            if bisect_left(places, start) == bisect_left(places, start + size)
        }
        done = 0
        for start, size in [*spans.items(), (self.model.trainable + ALIGNMENT, 0)]:
            if start > done:
                arguments = f"ptr {f.at('%sums', done)}", "i8 0", f"i64 {8 * (start - done)}"
                f.call("llvm.memset.p0.i64", *arguments, "i1 false")
            done = start + size
        return set(spans)

    def _read_inputs(self, f: Function, order: str, count: Int) -> None:
        inputs = self.task.inputs
        if self.tile > 1:
            self.matrices.transpose(f, "%rows", order, inputs, count, inputs, "%slots", self.tile)
            return
        row = f.at("%rows", f.mul(f.load(order), inputs))
        f.call("llvm.memcpy.p0.p0.i64", "ptr %slots", f"ptr {row}", f"i64 {8 * inputs}", "i1 false")

    def _product(self, node: int, f: Function) -> None:
        view = self.schedule.graph.details[node]
        f.call(
            self.matrices.product(view),
            f"ptr {f.at('%weights', view.offset)}",
            "ptr %slots",
            f"ptr {self._table(self.schedule.vectors[node])}",
            f"ptr {f.at('%slots', self.schedule.slots[node] * self.tile)}",
            f"ptr {f.at('%slots', self.scratch)}",
            "i64 %count",
        )

    def _outer(self, outer: Outer, adds: str, f: Function) -> None:
        view, left, right = outer
        if view.column_stride != 1:
            view, left, right = view.transposed(), right, left
        f.call(
            self.matrices.outer(view),
            f"ptr {f.at('%sums', view.offset)}",
            "ptr %slots",
            f"ptr {self._table(left)}",
            f"ptr {self._table(right)}",
            f"ptr {f.at('%slots', self.scratch)}",
            "i64 %count",
            f"i1 {adds}",
        )

    def _write_results(self, f: Function, order: str, count: Int) -> None:
        if not self.schedule.results:
            return
        *results, passed = self.schedule.results
        table = self._table(results)
        with f.loop(count) as lane:
            number, slots = f.load(order, lane.index), f.at("%slots", lane.index)
            f.store(f.load(slots, self.schedule.slots[passed] * self.tile), "%passed", number)
            row = f.at("%results", f.mul(number, len(results)))
            with f.loop(len(results)) as column:
                f.store(f.load(slots, f.load(table, column.index)), row, column.index)
