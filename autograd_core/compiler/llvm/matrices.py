"""Write the matrix kernels. Each is specialised to its shape, and written once in a module.

Nearly all come down to `_Panel.write`, which keeps a panel of the result in registers while it
adds up scalars times vectors. The vectors run across rows of data or, where there is only one row
or the rows are being summed over, across the matrix.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

from autograd_core import ops
from autograd_core.compiler.graph import View
from autograd_core.compiler.llvm.ir import Function, Int, Module
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.transposing import sums_of, transpose
from autograd_core.compiler.passes.products import ALIGNMENT, padded

_MOST_ROWS = 8  # Each row of a panel takes an address register.
_THIN = 4  # An outer product with so few rows does not repay transposing its other vector.
_BAND = 32  # The columns of an outer product that are transposed at once, to stay in the cache.
_BAND_PITCH = _BAND + ALIGNMENT  # An odd number of cache lines, so as to use all sets.


def scratch_size(view: View, tile: int) -> int:
    """The room that a kernel needs to work in."""
    return padded(max(view.rows, view.columns)) if tile == 1 else tile * _BAND_PITCH


@dataclass
class _Panel:
    """`target(i)[j] = sum(scalars(i)[k * stride] * vectors(k)[j] for k in range(depth))`."""

    lanes: Lanes
    depth: Int  # At least 1.
    scalars: Callable[[Int], str]
    stride: int
    vectors: Callable[[Int], str]
    target: Callable[[Int], str]
    adds: str | None = None  # On this condition, the sum is added to what the target holds.

    def write(self, first_row: Int, height: int, column: Int, breadth: int) -> None:
        """Compute `height` rows by `breadth` vectors."""
        lanes, f = self.lanes, self.lanes.f
        rows = [f.add(first_row, i) for i in range(height)]
        scalars = [self.scalars(row) for row in rows]
        columns = [j * lanes.width for j in range(breadth)]
        lines = [f.at(self.target(row), column) for row in rows]
        cells = [f.at(line, j) for line in lines for j in columns]
        if self.adds is not None and self.depth != 1:
            for cell in cells:  # Another core may have read the gradient last: ask for it early.
                f.prefetch(cell, to_write=True)

        def factors(k: Int) -> Iterator[tuple[str, str]]:
            line, along = f.at(self.vectors(k), column), f.mul(k, self.stride)
            vectors = [lanes.load(line, j) for j in columns]
            if self.stride > 1:  # The processor would not foresee the next panel's scalars.
                f.prefetch(f.at(scalars[-1], f.add(along, ALIGNMENT)), to_write=False)
            for base in scalars:
                yield from zip(repeat(lanes.broadcast(base, along)), vectors)

        # On AMD, a panel that starts by clearing its registers loses 25 cycles.
        firsts = [lanes.apply(ops.multiply, a, b) for a, b in factors(0)]
        firsts = [lanes.apply(ops.add, first, lanes.constant(0.0)) for first in firsts]  # No -0.
        with f.loop(self.depth, 1) as loop:
            sums = [loop.carry(lanes.real, first) for first in firsts]
            for (a, b), total in zip(factors(loop.index), sums, strict=True):
                loop.update(total, _multiply_add(lanes, a, b, total, self.depth))
        results = list(zip(sums, cells, strict=True))
        if self.adds is None:
            for total, address in results:
                lanes.store(total, address)
            return
        with f.when(self.adds):
            for total, address in results:
                lanes.store(lanes.apply(ops.add, total, lanes.load(address)), address)
        with f.when(f.let(f"xor i1 {self.adds}, true")):
            for total, address in results:
                lanes.store(total, address)


def _multiply_add(lanes: Lanes, a: str, b: str, total: str, terms: Int) -> str:
    if isinstance(terms, int) and terms < 3:  # So short a sum must round as it does eagerly.
        return lanes.apply(ops.add, total, lanes.apply(ops.multiply, a, b))
    return lanes.intrinsic("fmuladd", a, b, total)


def _parts(f: Function, count: int, most: int) -> Iterator[tuple[Int, int]]:
    """Split `count` into parts of at most `most`, with a loop around those of equal size.

    Gives the start and size of each part that needs code of its own.
    """
    even = [size for size in range(most, most // 2, -1) if count % size == 0]
    # An even split saves the code for a remainder. Over many parts, their size matters more.
    size = min(count, even[0] if even and count < 7 * most else most)
    whole = count - count % size
    with f.loop(whole, step=size) as loop:
        yield loop.index, size
    if whole < count:
        yield whole, count - whole


class Matrices:
    """The matrix kernels of one module, whose slots are `tile` numbers apart.

    A vector is passed as a table of the offsets of its slots. `full` promises that the rows of
    data reach into the tile's last register.
    """

    def __init__(self, module: Module, tile: int, full: bool = False) -> None:
        self.module, self.tile, self.full = module, tile, full
        self.width = module.target.width
        self.breadth = module.target.registers // 8  # Vectors across the widest panel.
        self.accumulators = module.target.registers * 3 // 4

    def _define(self, key: Sequence[object], parameters: str) -> tuple[str, Lanes | None]:
        """A kernel's name and, if it has yet to be written, where to write it."""
        name = "_".join(map(str, key))
        if name in self.module.functions:
            return name, None
        return name, Lanes(self.module.function(name, parameters), self.width)

    def _height(self, breadth: int) -> int:
        return min(_MOST_ROWS, self.accumulators // breadth)

    def product(self, view: View) -> str:
        """The kernel that multiplies a matrix by a vector, for `count` rows of data."""
        name, lanes = self._define(
            ["product", *view[1:], self.tile],
            "ptr %matrix, ptr %slots, ptr %table, ptr %out, ptr %scratch, i64 %count",
        )
        if lanes is not None:
            if self.tile > 1:
                self._product_across_data(lanes, view)
            elif view.row_stride == 1:
                self._product_across_rows(lanes, view)
            else:
                self._product_across_columns(lanes, view)
        return name

    def _product_across_data(self, lanes: Lanes, view: View) -> None:
        f = lanes.f
        panel = _Panel(
            lanes,
            view.columns,
            scalars=lambda i: f.at("%matrix", f.mul(i, view.row_stride)),
            stride=view.column_stride,
            vectors=lambda k: f.at("%slots", f.load("%table", k)),
            target=lambda i: f.at("%out", f.mul(i, self.tile)),
        )
        breadths = {self.breadth, 1}
        if view.rows <= 2:  # In a panel of so few sums, each would wait for its last term.
            breadths.add(2 * self.breadth)
        done: Int = 0
        for breadth in sorted({min(x, self.tile // self.width) for x in breadths}, reverse=True):
            span = breadth * self.width
            with f.loop(f.sub("%count", span - self.width), done, span) as loop:
                for row, height in _parts(f, view.rows, self._height(breadth)):
                    panel.write(row, height, loop.index, breadth)
            done = loop.index
            if self.full and self.tile % span == 0:
                break

    def _product_across_rows(self, lanes: Lanes, view: View) -> None:
        f = lanes.f
        _gather(f, "%table", view.columns)
        panel = _Panel(
            lanes,
            view.columns,
            scalars=lambda _: "%scratch",
            stride=1,
            vectors=lambda k: f.at("%matrix", f.mul(k, view.column_stride)),
            target=lambda _: "%out",
        )
        for vector, breadth in _parts(f, -(-view.rows // self.width), 2 * self.breadth):
            panel.write(0, 1, f.mul(vector, self.width), breadth)

    def _product_across_columns(self, lanes: Lanes, view: View) -> None:
        f = lanes.f
        _gather(f, "%table", view.columns)
        whole, extra = view.columns - view.columns % self.width, view.columns % self.width
        for first, height in _parts(f, view.rows, _MOST_ROWS):
            rows = [f.add(first, i) for i in range(height)]
            lines = [f.at("%matrix", f.mul(row, view.row_stride)) for row in rows]
            with f.loop(whole, step=self.width) as loop:
                x = lanes.load("%scratch", loop.index)
                sums = [loop.carry(lanes.real, "zeroinitializer") for _ in rows]
                for line, total in zip(lines, sums, strict=True):
                    entries = lanes.load(line, loop.index)
                    loop.update(total, _multiply_add(lanes, entries, x, total, view.columns))
            for row, line, total in zip(rows, lines, sums, strict=True):
                if extra:
                    ends = [f.at(base, whole) for base in (line, "%scratch")]
                    entries, x = (lanes.load_first(end, lanes.first(extra)) for end in ends)
                    total = _multiply_add(lanes, entries, x, total, view.columns)
                f.store(lanes.sum(total), "%out", row, "double")

    def outer(self, view: View) -> str:
        """The kernel that sums `left[i] * right[j]` over `count` rows of data into a matrix.

        The matrix has a column stride of 1. What lands in its padding means nothing.
        """
        name, lanes = self._define(
            ["outer", *view[1:], self.tile],
            "ptr %matrix, ptr %slots, ptr %left, ptr %right, ptr %scratch, i64 %count, i1 %adds",
        )
        if lanes is None:
            return name
        if self.tile == 1:
            self._outer_of_one_row(lanes, view)
        elif view.rows <= _THIN:
            self._outer_across_data(lanes, view)
        else:
            self._outer_across_columns(lanes, view)
        return name

    def _outer_across_data(self, lanes: Lanes, view: View) -> None:
        f, width, zero = lanes.f, self.width, lanes.constant(0.0)
        whole = f.let(f"and i64 %count, {-width}")
        rest, last = f.sub("%count", whole), view.columns - 1
        with f.loop(view.rows) as row, f.loop(view.columns, step=width) as column:
            picks = [f.min(f.add(column.index, j), last) for j in range(width)]
            left = f.at("%slots", f.load("%left", row.index))
            rights = [f.at("%slots", f.load("%right", pick)) for pick in picks]
            with f.loop(whole, step=width) as loop:
                x = lanes.load(left, loop.index)
                sums = [loop.carry(lanes.real, zero) for _ in rights]
                for right, total in zip(rights, sums, strict=True):
                    y = lanes.load(right, loop.index)
                    loop.update(total, lanes.intrinsic("fmuladd", x, y, total))
            with f.loop(rest, step=width) as loop:
                mask, sums = lanes.first(rest), [loop.carry(lanes.real, total) for total in sums]
                x = lanes.load_first(f.at(left, whole), mask)
                for right, total in zip(rights, sums, strict=True):
                    y = lanes.load_first(f.at(right, whole), mask)
                    loop.update(total, lanes.intrinsic("fmuladd", x, y, total))
            cell = f.at("%matrix", f.add(f.mul(row.index, view.row_stride), column.index))
            before = f.select("%adds", lanes.real, lanes.load(cell), zero)
            lanes.store(lanes.apply(ops.add, before, sums_of(lanes, sums)), cell)

    def _outer_across_columns(self, lanes: Lanes, view: View) -> None:
        columns, span = padded(view.columns, self.width), self.breadth * self.width
        whole = columns - columns % span
        for strips in range(0, whole, span), range(whole, columns, columns % span or 1):
            if strips:
                self._outer_in_bands(lanes, view, strips)

    def _outer_in_bands(self, lanes: Lanes, view: View, strips: range) -> None:
        """Compute the strips of columns that start at these, and are each one panel broad."""
        f, span, breadth = lanes.f, strips.step, strips.step // self.width
        with f.loop(strips.stop, strips.start, _BAND) as band:
            size = f.min(f.sub(strips.stop, band.index), _BAND)
            with f.loop(size, step=span) as strip:
                first, out = f.add(band.index, strip.index), f.at("%scratch", strip.index)
                picks = [f.min(f.add(first, j), view.columns - 1) for j in range(span)]
                lines = [f.at("%slots", f.load("%right", pick)) for pick in picks]
                transpose(f, lines, "%count", out, _BAND_PITCH)
            panel = _outer_panel(lanes, view, "%count", band.index)
            for row, height in _parts(f, view.rows, self._height(breadth)):
                with f.loop(size, step=span) as strip:
                    panel.write(row, height, strip.index, breadth)

    def _outer_of_one_row(self, lanes: Lanes, view: View) -> None:
        f, vectors = lanes.f, -(-view.columns // self.width)
        _gather(f, "%right", view.columns)
        panel = _outer_panel(lanes, view, 1, 0)
        for row, height in _parts(f, view.rows, self._height(min(vectors, self.breadth))):
            for vector, breadth in _parts(f, vectors, self.breadth):
                panel.write(row, height, f.mul(vector, self.width), breadth)


def _outer_panel(lanes: Lanes, view: View, depth: Int, column: Int) -> _Panel:
    """For the matrix from this column on, whose part of `right` is in lines of the scratch."""
    f = lanes.f
    return _Panel(
        lanes,
        depth,
        scalars=lambda i: f.at("%slots", f.load("%left", i)),
        stride=1,
        vectors=lambda k: f.at("%scratch", f.mul(k, _BAND_PITCH)),
        target=lambda i: f.at("%matrix", f.add(f.mul(i, view.row_stride), column)),
        adds="%adds",
    )


def _gather(f: Function, table: str, size: int) -> None:
    """Copy one row's vector from its slots to the scratch."""
    with f.loop(size) as loop:
        f.store(f.load("%slots", f.load(table, loop.index)), "%scratch", loop.index)
