"""Write the calls of the matrix kernels for a schedule's products, and for its outer products."""

from bisect import bisect_left
from collections.abc import Sequence

from autograd_core.compiler.graph import PRODUCT, WEIGHTS
from autograd_core.compiler.llvm.ir import Function, Module
from autograd_core.compiler.llvm.lookups import clear
from autograd_core.compiler.llvm.matrices import Matrices, scratch_size
from autograd_core.compiler.llvm.memory import Layout
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.products import ALIGNMENT
from autograd_core.compiler.passes.schedule import OuterSum, Schedule


class ProductsWriter:
    """Writes into functions that have the kernel's memory, the tile's `count`, and `later`."""

    def __init__(self, module: Module, schedule: Schedule, layout: Layout) -> None:
        self.module, self.schedule, self.tile = module, schedule, layout.tile
        graph = schedule.graph
        work = [(graph.details[node], schedule.uses.get(node, 1)) for node in graph.nodes(PRODUCT)]
        work += [(outer.view, outer.uses) for outer in schedule.outers]
        sizes = [scratch_size(view, self._tile(uses)) for view, uses in work]
        self._scratch = layout.reserve(max(sizes, default=0))
        self._lookups, self._uncleared = layout.lookups, set[int]()

    def clear_sums(self, f: Function, task: Task, trainable: int) -> None:
        """Zero the sums, except matrices that outer products alone fill."""
        spans = {
            view.offset: max(view.rows * view.row_stride, view.columns * view.column_stride)
            for view, _, _ in task.outers
        }
        places, scatters = sorted(task.sums), WEIGHTS in task.graph.arrays()
        if self._lookups.pages:
            dense = [*spans.items(), *[(place, 1) for place in places], (trainable, ALIGNMENT)]
            self._lookups.clear(f, [range(start, start + size) for start, size in dense])
            return
        spans = {
            start: size
            for start, size in sorted(spans.items())
            if bisect_left(places, start) == bisect_left(places, start + size)
            and not scatters  # A scatter may add to any of them.
        }
        done = 0
        for start, size in [*spans.items(), (trainable + ALIGNMENT, 0)]:
            if start > done:
                clear(f, f.at("%sums", done), start - done)
            done = start + size
        self._uncleared = set(spans)

    def product(self, node: int, f: Function) -> None:
        """Compute a `PRODUCT` node."""
        view, uses = self.schedule.graph.details[node], self.schedule.uses.get(node, 1)
        f.call(
            self._matrices(uses).product(view),
            f"ptr {f.at('%weights', view.offset)}",
            "ptr %slots",
            self._table(self.schedule.vectors[node]),
            f"ptr {f.at('%slots', self.schedule.slots[node] * self.tile)}",
            *self._rest(f, uses),
        )

    def outer(self, outer: OuterSum, f: Function) -> None:
        """Add to the gradient of a matrix. The calls must be written in running order."""
        view, left, right, uses = outer
        adds = "%later" if view.offset in self._uncleared else "true"
        self._uncleared.discard(view.offset)
        if view.column_stride != 1:
            view, left, right = view.transposed(), right, left
        f.call(
            self._matrices(uses).outer(view),
            f"ptr {f.at('%sums', view.offset)}",
            "ptr %slots",
            self._table(left),
            self._table(right),
            *self._rest(f, uses),
            f"i1 {adds}",
        )

    def _matrices(self, uses: int) -> Matrices:
        return Matrices(self.module, self._tile(uses), full=uses > 1)

    def _tile(self, uses: int) -> int:
        """To a kernel, the uses that one row makes of a matrix are like the rows of a tile."""
        return self.tile if uses == 1 else self.schedule.pitch(uses)

    def _rest(self, f: Function, uses: int) -> tuple[str, str]:
        return f"ptr {f.at('%slots', self._scratch)}", f"i64 {'%count' if uses == 1 else uses}"

    def _table(self, nodes: Sequence[int]) -> str:
        return f"ptr {self.module.array([self.schedule.slots[x] * self.tile for x in nodes])}"
