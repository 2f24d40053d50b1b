"""Write the function that runs a task over rows of data, a tile of rows at a time."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

from autograd_core import ops
from autograd_core.compiler.graph import LOOP, PRODUCT, WEIGHTS
from autograd_core.compiler.llvm.blocks import MEMORY
from autograd_core.compiler.llvm.ir import Function, Int, Module
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.lookups import Lookups
from autograd_core.compiler.llvm.memory import Layout, Memory
from autograd_core.compiler.llvm.products import ProductsWriter
from autograd_core.compiler.llvm.stages import StagesWriter
from autograd_core.compiler.llvm.transposing import transpose
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.overwriting import InPlaceSchedule
from autograd_core.compiler.passes.packing import PackedSchedule
from autograd_core.compiler.passes.products import ALIGNMENT, Model


class Frame(ctypes.Structure):
    """The argument of the function `rows`.

    It runs the rows numbered in `order[:count]`, writes each one's results and the number of guards
    it passed to the same row of `results` and `passed`, and overwrites `sums`. It works in `slots`.
    If it has to stop early, rows pass -1 guards.
    """

    _fields_ = (
        ("rows", ctypes.c_void_p),
        ("order", ctypes.c_void_p),
        ("positions", ctypes.c_void_p),  # For each in `order`, where it starts to draw.
        ("count", ctypes.c_int64),
        ("weights", ctypes.c_void_p),
        ("tables", ctypes.c_void_p),  # The address and the length of each.
        ("slots", ctypes.c_void_p),
        ("state", ctypes.c_void_p),  # A `State`.
        ("results", ctypes.c_void_p),
        ("passed", ctypes.c_void_p),
        ("sums", ctypes.c_void_p),
    )


_PART_PARAMETERS = ", ".join([*MEMORY, "i64 %count", "i1 %later"])  # Later than the first tile.
_FUNCTION_CALLS = 24  # LLVM's time per instruction grows with the size of a function.
_TILE_VECTORS = 8  # Registers of rows in a tile, to spread the cost of adding to a gradient.
_TILE_WORDS = 1 << 20  # A tile shrinks until its slots fit this.


class RowsWriter:
    """Writes `rows` for a lowered task. Unless `wide`, it takes one row at a time, in scalars."""

    def __init__(self, module: Module, model: Model, task: Task, wide: bool) -> None:
        self.module, self.model, self.task = module, model, task
        self.schedule = schedule = (
            InPlaceSchedule(task) if wide else PackedSchedule(task, module.target.width)
        )
        graph = schedule.graph
        views = [graph.details[node] for node in graph.nodes(PRODUCT)]
        self._arrays = graph.arrays()
        # Scalar steps take a whole cache line of each slot, even if that is several registers:
        # one register's work then fills the time that another's waits.
        self.width = self.tile = ALIGNMENT if wide else 1
        if wide and views and self._arrays <= {WEIGHTS}:  # An array has one vector's lanes.
            # Slots that are an odd number of cache lines apart use all the sets of the cache.
            self.tile += _TILE_VECTORS * module.target.width
            while self.tile > self.width and self.tile * schedule.size > _TILE_WORDS:
                self.tile -= 2 * ALIGNMENT
        self.layout = Layout(Lookups(model.places), self.width, self.tile)
        self.layout.reserve(schedule.size * self.tile)
        if task.sums and WEIGHTS in self._arrays:
            self.layout.lookups.use_marks(model.trainable + ALIGNMENT)
        self.products = ProductsWriter(module, schedule, self.layout)
        self.stages = StagesWriter(module, schedule, self.layout)

        multiplies = sum(view.rows * view.columns for view in views)
        multiplies += sum(view.rows * view.columns for view, _, _ in task.outers)
        steps = self.stages.steps + sum(graph.details[node].steps for node in graph.nodes(LOOP))
        self.work = multiplies + 4 * steps + 4 * task.inputs + 8
        """The cost of a row, in multiply-adds."""
        self._write()

    def _write(self) -> None:
        f = self.module.function("rows", "ptr %frame")
        f.unpack(Frame, "%frame")
        memory, fallible = Memory(Lanes(f, 1), self.layout), not self.task.graph.straight
        memory.start_call()
        if self.task.sums:
            self.products.clear_sums(f, self.task, self.model.trainable)
        calls: list[Callable[[Function], None]] = []
        for stage, steps in zip(self.schedule.stages, self.stages.functions, strict=True):
            for node in stage.wide:
                loop = self.stages.loops.get(node)
                write = (
                    partial(self._each_vector, [loop])
                    if loop
                    else partial(self.products.product, node)
                )
                calls.append(write)
            calls.append(partial(self._each_vector, steps))
        calls += [partial(self.products.outer, outer) for outer in self.schedule.outers]
        with f.loop("%count", step=self.tile) as tile:
            order = f.at("%order", tile.index)
            count = f.min(f.sub("%count", tile.index), self.tile)
            self._read_inputs(f, order, count)
            if fallible and self.task.inputs > ALIGNMENT:  # A loop gives them time to arrive.
                self._prefetch_next_tile(f, order, f.sub("%count", tile.index))
            if self.schedule.position is not None:
                slot = f.at("%slots", self.schedule.position * self.tile)
                copy_words(f, slot, f.at("%positions", tile.index), count)
            memory.empty_arrays()
            later, shared = f.test(tile.index, "ne", 0), list(MEMORY)
            if self.task.cells is not None:
                sums = f.at("%slots", self.layout.reserve(self.layout.dyads.words))
                matrix = f.at("%results", f.mul(f.load(order), self.task.columns))
                self.layout.dyads.start(f, sums, matrix, self.task.inputs)
                shared[MEMORY.index("ptr %sums")] = f"ptr {sums}"
            for first in range(0, len(calls), _FUNCTION_CALLS):
                part = self.module.function(f"part_{first}", _PART_PARAMETERS)
                for write_call in calls[first : first + _FUNCTION_CALLS]:
                    write_call(part)
                f.call(part.name, *shared, f"i64 {count}", f"i1 {later}")
            if self.task.cells is not None:
                self.layout.dyads.finish(f, sums, matrix, self.task.inputs)
            self._write_results(f, order, count, memory.stopped() if fallible else "false")
        if fallible and self.task.sums:
            with f.when(memory.stopped()):  # As if a row had failed a guard.
                f.store("1.0", "%sums", self.model.trainable + 1, "double")

    def _each_vector(self, functions: list[str], f: Function) -> None:
        with f.loop("%count", step=self.width) as vector:
            slots, left = f.at("%slots", vector.index), f.sub("%count", vector.index)
            for function in functions:
                f.call(function, f"ptr {slots}", *MEMORY[1:], f"i64 {left}")

    def _table(self, nodes: Sequence[int]) -> str:
        return self.module.array([self.schedule.slots[node] * self.tile for node in nodes])

    def _read_inputs(self, f: Function, order: str, count: Int) -> None:
        inputs = self.task.inputs
        if self.tile == 1:
            copy_words(f, "%slots", f.at("%rows", f.mul(f.load(order), inputs)), inputs)
            return
        last = f.sub(count, 1)  # That row is repeated to fill a vector.
        with f.loop(count, step=self.width) as vector:
            picks = [f.load(order, f.min(f.add(vector.index, i), last)) for i in range(self.width)]
            rows = [f.at("%rows", f.mul(pick, inputs)) for pick in picks]
            transpose(f, rows, inputs, f.at("%slots", vector.index), self.tile)

    def _prefetch_next_tile(self, f: Function, order: str, left: Int) -> None:
        with f.loop(f.min(left, 2 * self.tile), self.tile) as each:
            row = f.at("%rows", f.mul(f.load(order, each.index), self.task.inputs))
            with f.loop(self.task.inputs, step=ALIGNMENT) as line:
                f.prefetch(f.at(row, line.index), to_write=False)

    def _write_results(self, f: Function, order: str, count: Int, stopped: str) -> None:
        if not self.schedule.results:
            return
        *results, passed = self.schedule.results
        with f.loop(count) as lane:
            number, slots = f.load(order, lane.index), f.at("%slots", lane.index)
            guards = f.load(slots, self.schedule.slots[passed] * self.tile, "double")
            f.store(f.select(stopped, "double", "-1.0", guards), "%passed", number, "double")
            row = f.at("%results", f.mul(number, self.task.columns))
            if self.task.cells is not None:
                self._add_to_cells(f, row, self.task.cells, results)
                return
            table = self._table(results)
            with f.loop(len(results)) as column:
                f.store(f.load(slots, f.load(table, column.index)), row, column.index)

    def _add_to_cells(
        self, f: Function, matrix: str, cells: list[tuple[int, int]], results: list[int]
    ) -> None:
        side, scalar = self.task.inputs, Lanes(f, 1)
        nodes = {
            i * side + j: x
            for ends, x in zip(cells, results, strict=True)
            for i, j in (ends, ends[::-1])
        }
        places, table = self.module.array(list(nodes)), self._table(list(nodes.values()))
        with f.loop(len(nodes)) as each:
            cell = f.at(matrix, f.load(places, each.index))
            term = scalar.load("%slots", f.load(table, each.index))
            scalar.store(scalar.apply(ops.add, scalar.load(cell), term), cell)


def copy_words(f: Function, target: str, source: str, words: Int) -> None:
    """Copy numbers from one place to another, which does not overlap it."""
    size = f"i64 {f.mul(words, 8)}"
    f.call("llvm.memcpy.p0.p0.i64", f"ptr {target}", f"ptr {source}", size, "i1 false")
