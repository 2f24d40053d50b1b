"""Write the matrix kernels. Each is specialised to its shape, and written once in a module.

Nearly all come down to `_Panel.write`, which keeps a panel of the result in registers while it
adds up scalars times vectors. The vectors run across rows of data or, where there is only one row
or the rows are being summed over, across the matrix.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from autograd_core import ops
from autograd_core.compiler.graph import View
from autograd_core.compiler.llvm.ir import Function, Int, Module
from autograd_core.compiler.llvm.lanes import Lanes, Mask
from autograd_core.compiler.passes.products import padded

_MOST_ROWS = 8  # Each row of a panel takes an address register.


@dataclass
class _Panel:
    """`target(i)[j] = sum(scalars(i)[k * stride] * vectors(k)[j] for k in range(depth))`."""

    lanes: Lanes
    depth: Int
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
        with f.loop(self.depth) as loop:
            line = f.at(self.vectors(loop.index), column)
            vectors = [lanes.load(line, j) for j in columns]
            along = f.mul(loop.index, self.stride)
            sums = [[loop.carry(lanes.real, "zeroinitializer") for _ in columns] for _ in rows]
            for base, totals in zip(scalars, sums, strict=True):
                scalar = lanes.broadcast(base, along)
                for vector, total in zip(vectors, totals, strict=True):
                    loop.update(total, _multiply_add(lanes, scalar, vector, total, self.depth))
        results = list(zip(chain.from_iterable(sums), cells, strict=True))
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

    A vector is passed as a table of the offsets of its slots.
    """

    def __init__(self, module: Module, tile: int) -> None:
        self.module, self.tile = module, tile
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
        done: Int = 0
        for breadth in sorted({min(self.breadth, self.tile // self.width), 1}, reverse=True):
            span = breadth * self.width
            with f.loop(f.sub("%count", span - self.width), done, span) as loop:
                for row, height in _parts(f, view.rows, self._height(breadth)):
                    panel.write(row, height, loop.index, breadth)
            done = loop.index

    def _product_across_rows(self, lanes: Lanes, view: View) -> None:
        f = lanes.f
        self.gather(f, "%slots", "%table", view.columns, "%scratch", 1)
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
        self.gather(f, "%slots", "%table", view.columns, "%scratch", 1)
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
        f, pitch = lanes.f, padded(view.columns)
        self.gather(f, "%slots", "%right", view.columns, "%scratch", "%count")
        panel = _Panel(
            lanes,
            "%count" if self.tile > 1 else 1,
            scalars=lambda i: f.at("%slots", f.load("%left", i)),
            stride=1,
            vectors=lambda k: f.at("%scratch", f.mul(k, pitch)),
            target=lambda i: f.at("%matrix", f.mul(i, view.row_stride)),
            adds="%adds",
        )
        vectors = -(-view.columns // self.width)
        for row, height in _parts(f, view.rows, self._height(min(vectors, self.breadth))):
            for vector, breadth in _parts(f, vectors, self.breadth):
                panel.write(row, height, f.mul(vector, self.width), breadth)
        return name

    def gather(self, f: Function, slots: str, table: str, size: int, out: str, rows: Int) -> None:
        """Copy a vector out of its slots, so that each row of data has it in one padded line."""
        if self.tile > 1:
            self.transpose(f, slots, table, 1, size, rows, out, padded(size))
            return
        with f.loop(size) as loop:
            f.store(f.load(slots, f.load(table, loop.index)), out, loop.index)

    def transpose(
        self,
        f: Function,
        source: str,
        table: str,
        scale: int,
        lines: Int,
        length: Int,
        out: str,
        pitch: int,
    ) -> None:
        """`out[j * pitch + i] = source[table[i] * scale + j]`, for `lines` i and `length` j.

        It reads nothing else, but writes whole vectors: the last line is repeated to fill them.
        """
        name, lanes = self._define(
            ["transpose"],
            "ptr %source, ptr %table, i64 %scale, i64 %lines, i64 %length, ptr %out, i64 %pitch",
        )
        if lanes is not None:
            _write_transpose(lanes)
        numbers = [f"i64 {number}" for number in (scale, lines, length)]
        f.call(name, f"ptr {source}", f"ptr {table}", *numbers, f"ptr {out}", f"i64 {pitch}")


def _write_transpose(lanes: Lanes) -> None:
    f, width = lanes.f, lanes.width
    last = f.sub("%lines", 1)
    with f.loop("%lines", step=width) as down:
        picks = [f.load("%table", f.min(f.add(down.index, i), last)) for i in range(width)]
        lines = [f.at("%source", f.mul(pick, "%scale")) for pick in picks]
        with f.loop("%length", step=width) as across:
            mask: Mask = lanes.first(f.sub("%length", across.index))
            square = [lanes.load_first(f.at(line, across.index), mask) for line in lines]
            span = 1
            while span < width:  # Exchange ever larger off-diagonal blocks.
                keep = [width + j - span if j & span else j for j in range(width)]
                for i in range(width):
                    if not i & span:
                        a, b = square[i], square[i + span]
                        square[i] = lanes.shuffle(a, b, keep)
                        square[i + span] = lanes.shuffle(a, b, [j + span for j in keep])
                span *= 2
            address = f.at("%out", f.add(f.mul(across.index, "%pitch"), down.index))
            for vector in square:
                lanes.store(vector, address)
                address = f.at(address, "%pitch")
