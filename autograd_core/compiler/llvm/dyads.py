"""Write the code that builds a Hessian from its dyads.

A patch's dyads wait in a queue, so that many are multiplied out in one pass over the matrix. What a
pair of inputs gets may land on either side of the diagonal, and the two sides are averaged last.

The `%sums` of such a kernel start with the address and the side of the matrix. The queues follow.
"""

import ctypes
from collections.abc import Sequence
from functools import partial

from autograd_core import ops
from autograd_core.compiler.graph import Patch
from autograd_core.compiler.llvm.ir import Function, Int, Module
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.lookups import clear
from autograd_core.compiler.passes.products import ALIGNMENT, padded

_LONGEST_QUEUE = 64
_HEIGHT, _BREADTH = 4, 3  # Of the panel that is kept in registers: rows, and vectors of columns.


class _Queue(ctypes.Structure):
    """Describes a queue. It has a count, then lines: a weighted left side, and a right side."""

    _fields_ = (
        ("start", ctypes.c_int64),
        ("room", ctypes.c_int64),
        ("pitch", ctypes.c_int64),
        ("height", ctypes.c_int64),
        ("breadth", ctypes.c_int64),
        ("square", ctypes.c_int64),  # 1 if the two sides are one vector.
        ("rows", ctypes.c_void_p),
        ("columns", ctypes.c_void_p),
    )


class Dyads:
    """The queues of one kernel, which take `words` of its slots."""

    def __init__(self) -> None:
        self.words = ALIGNMENT
        self._queues: list[str] = []

    def add(
        self, f: Function, patch: Patch, base: str, offsets: Sequence[int], repeated: bool
    ) -> None:
        """A `DYADS` node, whose operands are at these offsets from `base`."""
        module, columns = f.module, patch.columns or patch.rows
        if not self._queues:
            _write_flush(module)
            _write_append(module)
        room = _LONGEST_QUEUE if repeated else min(len(offsets) // patch.size, _LONGEST_QUEUE)
        # A panel may read past the end of a line. An odd number of cache lines uses all the sets.
        pitch = padded(len(patch.rows)) + padded(len(columns)) | ALIGNMENT
        words = [self.words, room, pitch, len(patch.rows), len(columns), not patch.columns]
        for table in patch.rows, columns:
            module.array(table)
            words.append(module.arrays[-1].ctypes.data)
        self._queues.append(module.array(words))
        self.words += room * pitch + (1 + _BREADTH) * ALIGNMENT
        tables = (
            f"ptr {self._queues[-1]}",
            "ptr %sums",
            f"ptr {base}",
            f"ptr {module.array(offsets)}",
        )
        f.call("append_dyads", *tables, f"i64 {len(offsets)}")

    def start(self, f: Function, sums: str, matrix: str, side: int) -> None:
        """Clear a row's Hessian, and say where it is."""
        clear(f, matrix, side * side)
        f.store(matrix, sums, 0, "ptr")
        f.store(side, sums, 1)

    def finish(self, f: Function, sums: str, matrix: str, side: int) -> None:
        """Empty the queues, and make the matrix symmetric."""
        if not self._queues:
            return
        for queue in self._queues:
            f.call("flush_dyads", f"ptr {queue}", f"ptr {sums}")
        _average(Lanes(f, min(f.module.target.width, 4, 1 << side.bit_length() - 1)), matrix, side)


def _average(lanes: Lanes, matrix: str, side: int) -> None:
    """Replace a matrix by its mean with its transpose. To do some tiles twice does no harm."""
    f, width = lanes.f, lanes.width

    def transposed(tile: list[str]) -> list[str]:
        return [lanes.joined([lanes.lane(line, j) for line in tile]) for j in range(width)]

    with f.loop(side, step=width) as down, f.loop(f.add(down.index, 1), step=width) as across:
        i, j = (f.min(loop.index, side - width) for loop in (down, across))
        corners = [f.at(matrix, f.add(f.mul(a, side), b)) for a, b in ((i, j), (j, i))]
        lower, upper = ([lanes.load(x, k * side) for k in range(width)] for x in corners)
        sums = map(partial(lanes.apply, ops.add), lower, transposed(upper), strict=True)
        means = [lanes.apply(ops.multiply, total, lanes.constant(0.5)) for total in sums]
        for corner, tile in zip(corners, (means, transposed(means)), strict=True):
            for k, line in enumerate(tile):
                lanes.store(line, corner, k * side)


def _write_append(module: Module) -> None:
    parameters = "ptr %queue, ptr %sums, ptr %base, ptr %offsets, i64 %length"
    f = module.function("append_dyads", parameters)
    f.unpack(_Queue, "%queue")
    scalar, head, square = Lanes(f, 1), f.at("%sums", "%start"), f.test("%square", "ne", 0)
    second = f.add(f.select(square, "i64", 0, "%height"), 2)

    def operand(i: Int) -> str:
        return scalar.load("%base", f.load("%offsets", f.add(dyad.index, i)))

    size = f.add(second, "%breadth")
    with f.loop("%length", step=size) as dyad, f.when(scalar.mask(operand(0))):
        count, weight = f.load(head), operand(1)
        line = f.at(head, f.add(f.mul(count, "%pitch"), ALIGNMENT))
        right = f.at(line, _whole_lines(f, "%height"))
        with f.loop("%height") as each:
            number = operand(f.add(each.index, 2))
            scalar.store(scalar.apply(ops.multiply, weight, number), line, each.index)
        with f.loop("%breadth") as each:
            scalar.store(operand(f.add(each.index, second)), right, each.index)
        f.store(longer := f.add(count, 1), head)
        with f.when(f.test(longer, "eq", "%room")):
            f.call("flush_dyads", "ptr %queue", "ptr %sums")


def _write_flush(module: Module) -> None:
    f = module.function("flush_dyads", "ptr %queue, ptr %sums")
    f.unpack(_Queue, "%queue")
    lanes, scalar = Lanes(f, module.target.width), Lanes(f, 1)
    span, head = _BREADTH * lanes.width, f.at("%sums", "%start")
    end, matrix, side = f.mul(f.load(head), "%pitch"), f.load("%sums", 0, "ptr"), f.load("%sums", 1)
    f.store(0, head)
    lefts = f.at(head, ALIGNMENT)
    rights, square = f.at(lefts, _whole_lines(f, "%height")), f.test("%square", "ne", 0)
    panel = f.once(f"alloca double, i64 {_HEIGHT * span}, align 64")

    with f.loop("%breadth", step=span) as across:
        stop, columns = f.min(f.add(across.index, span), "%breadth"), f.at("%columns", across.index)
        count = f.sub(stop, across.index)
        reach = f.sub(f.load(columns, f.sub(count, 1)), f.load(columns))
        whole = f.test(f.select(f.test(count, "eq", span), "i64", reach, 0), "eq", span - 1)
        # Of a square, the rows above the strip's own also stand for their mirror image.
        height = f.select(square, "i64", stop, "%height")
        doubled = f.select(square, "i64", across.index, 0)
        with f.loop(height, step=_HEIGHT) as down:
            _multiply(lanes, f.at(lefts, down.index), f.at(rights, across.index), end, panel)
            with f.loop(f.min(f.add(down.index, _HEIGHT), height), down.index) as row:
                found = f.at(panel, f.mul(f.sub(row.index, down.index), span))
                target = f.at(matrix, f.mul(f.load("%rows", row.index), side))
                factor = f.select(f.test(row.index, "slt", doubled), "double", "2.0", "1.0")

                def add(writer: Lanes, column: Int) -> None:
                    cell = f.at(target, f.load(columns, column))
                    terms = writer.load(found, column), writer.splat(factor), writer.load(cell)
                    writer.store(writer.intrinsic("fmuladd", *terms), cell)

                with f.when(whole):
                    for column in range(0, span, lanes.width):
                        add(lanes, column)
                with f.loop(f.select(whole, "i64", 0, count)) as each:
                    add(scalar, each.index)


def _multiply(lanes: Lanes, left: str, right: str, end: Int, panel: str) -> None:
    """Fill the panel with the sum, over a queue's lines, of a piece of each one's dyad."""
    f = lanes.f
    with f.loop(end, step="%pitch") as line:
        left, right = f.at(left, line.index), f.at(right, line.index)
        vectors, totals = [lanes.load(right, j * lanes.width) for j in range(_BREADTH)], []
        for i in range(_HEIGHT):
            factor = lanes.broadcast(left, i)
            for vector in vectors:
                totals.append(total := line.carry(lanes.real, "zeroinitializer"))
                line.update(total, lanes.intrinsic("fmuladd", factor, vector, total))
    for i, total in enumerate(totals):
        lanes.store(total, panel, i * lanes.width)


def _whole_lines(f: Function, words: Int) -> str:
    return f.let(f"and i64 {f.add(words, ALIGNMENT - 1)}, {-ALIGNMENT}")
