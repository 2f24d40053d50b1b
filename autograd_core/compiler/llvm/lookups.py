"""Write the look-ups of weights, and of their gradients, by a number known only at run time.

A row touches little of a large table. So each page of the gradient has a byte that marks it as
written, and only the marked pages are cleared, or read by the update.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from autograd_core import ops
from autograd_core.compiler.llvm.ir import Function, Int, pointer
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.passes.products import padded

PAGE = 64  # In numbers.
_FEWEST_PAGES = 256  # So small a gradient is as quickly cleared whole.


class Lookups:
    """`places` says where each captured Value is among the weights, and among the sums."""

    def __init__(self, places: NDArray[np.intp]) -> None:
        self.places = places.astype(np.int64)
        self.pages = 0  # Of the sums, if they have marks.

    def read(self, lanes: Lanes, which: str) -> str:
        """The weight that each lane names."""

        def gather(inner: Lanes, places: Sequence[Int]) -> None:
            for place in places if self.pages else ():  # The backward pass will add to these.
                inner.f.prefetch(inner.f.at("%sums", place), to_write=True)
            found = [inner.f.load("%weights", place, "double") for place in places]
            inner.f.leave(f"{inner.real} {inner.joined(found)}")

        memory = "ptr %weights", "ptr %sums"
        name = self._helper(lanes, "gather", ", ".join(memory), lanes.real, gather)
        return lanes.f.call(name, *memory, f"{lanes.real} {which}", returns=lanes.real)

    def add(self, lanes: Lanes, which: str, terms: str, condition: str) -> None:
        """Add to the gradient of the weight that each lane names, where the condition holds."""
        f = lanes.f
        if lanes.width == 1:
            with f.when(lanes.mask(condition)):
                self._add(f, self.place(f, f.whole(which)), terms)
            return

        def scatter(inner: Lanes, places: Sequence[Int]) -> None:
            for lane, place in enumerate(places):
                self._add(inner.f, place, inner.lane("%terms", lane))
            inner.f.leave()

        name = self._helper(lanes, "scatter", f"ptr %sums, {lanes.real} %terms", "void", scatter)
        idle = lanes.constant(0.0), lanes.constant(self._run.start)
        pairs = zip((terms, which), idle, strict=True)
        vectors = [lanes.apply(ops.where, condition, *pair) for pair in pairs]
        f.call(name, "ptr %sums", *[f"{lanes.real} {vector}" for vector in vectors])

    def place(self, f: Function, which: str) -> str:
        """The place of a Value, or of the first if there is no such Value."""
        which = f.select(f.test(which, "ult", len(self.places)), "i64", which, 0)
        return f.load(pointer(self.places.ctypes.data), which)

    @cached_property
    def _run(self) -> range:
        """The longest run of Values whose places follow one another, as a table's do."""
        ends = [0, *np.flatnonzero(np.diff(self.places) != 1) + 1, len(self.places)]
        longest = np.diff(ends).argmax()
        return range(ends[longest], ends[longest + 1])

    def _helper(
        self,
        caller: Lanes,
        name: str,
        parameters: str,
        returns: str,
        finish: Callable[[Lanes, Sequence[Int]], None],
    ) -> str:
        """A function whose last parameter names Values. `finish` is given their places."""
        module, name, run = caller.f.module, f"{name}_{caller.width}", self._run
        if name in module.functions:
            return name
        f = module.function(name, f"{parameters}, {caller.real} %which", returns)
        lanes, kind = Lanes(f, caller.width), caller.of("i32")
        whole = f.let(f"freeze {kind} {f.let(f'fptosi {lanes.real} %which to {kind}')}")
        along = f.let(f"sub {kind} {whole}, splat (i32 {run.start})")

        def each(vector: str, place: Callable[[str], Int]) -> list[Int]:
            numbers = [
                f.let(f"extractelement {kind} {vector}, i64 {i}") for i in range(lanes.width)
            ]
            return [place(f.let(f"zext i32 {number} to i64")) for number in numbers]

        with f.when(lanes.any(f.let(f"icmp uge {kind} {along}, splat (i32 {len(run)})"))):
            finish(lanes, each(whole, partial(self.place, f)))
        finish(lanes, each(along, lambda number: f.add(number, int(self.places[run.start]))))
        if returns != "void":
            f.do("unreachable")
        return name

    def _add(self, f: Function, place: Int, term: str) -> None:
        scalar, target = Lanes(f, 1), f.at("%sums", place)
        scalar.store(scalar.apply(ops.add, scalar.load(target), term), target)
        if self.pages:
            f.do(f"store i8 1, ptr {self._mark(f, '%sums', f.div(place, PAGE))}")

    # Marks.

    def use_marks(self, sums: int) -> None:
        """Give marks to so many sums, if they are enough to gain by it."""
        if sums >= _FEWEST_PAGES * PAGE:
            self.pages = padded(-(-sums // PAGE))

    def room(self, sums: int) -> int:
        """The words that so many sums take with their marks, which follow them."""
        return self.pages * PAGE + self.pages // 8 or sums

    def is_marked(self, f: Function, sums: str, page: Int) -> str:
        """Whether a page may hold anything but zeros."""
        return f.let(f"icmp ne i8 {f.let(f'load i8, ptr {self._mark(f, sums, page)}')}, 0")

    def clear(self, f: Function, dense: Iterable[range]) -> None:
        """Zero the marked pages. Then mark just those in which the `dense` places are."""
        marks = f.at("%sums", self.pages * PAGE)
        with f.loop(self.pages // 8) as word, f.when(f.test(f.load(marks, word.index), "ne", 0)):
            first = f.mul(word.index, 8)
            with (
                f.loop(f.add(first, 8), first) as page,
                f.when(self.is_marked(f, "%sums", page.index)),
            ):
                clear(f, f.at("%sums", f.mul(page.index, PAGE)), PAGE)
        always = np.zeros(self.pages, np.int8)
        for places in dense:
            always[places.start // PAGE : -(-places.stop // PAGE)] = 1
        source = f"ptr {f.module.array(always.tolist(), np.int8)}"
        f.call("llvm.memcpy.p0.p0.i64", f"ptr {marks}", source, f"i64 {self.pages}", "i1 false")

    def _mark(self, f: Function, sums: str, page: Int) -> str:
        return f.let(f"getelementptr i8, ptr {f.at(sums, self.pages * PAGE)}, i64 {page}")


def clear(f: Function, address: str, words: int) -> None:
    """Write zeros."""
    f.call("llvm.memset.p0.i64", f"ptr {address}", "i8 0", f"i64 {8 * words}", "i1 false")
