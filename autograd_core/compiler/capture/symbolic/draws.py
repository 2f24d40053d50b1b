"""Count a recording's draws from `ac.random`, through its choices and loops."""

from typing import Any

from autograd_core.compiler.capture.symbolic.heap import Heap
from autograd_core.compiler.capture.symbolic.numbers import INT, Number, value_of
from autograd_core.value import Value


class Draws:
    """The count is a variable like the function's own, and so is merged and carried like them."""

    def __init__(self, heap: Heap, first: Value) -> None:
        self._heap, self._first, self._count = heap, first, heap.cell(0)

    @property
    def count(self) -> Any:
        """An int if every row has drawn so many, and otherwise a `Number`."""
        return self._count.cell_contents

    def next_position(self) -> Value:
        """Where in the stream the next draw is."""
        count = self.count
        # Spelt out, as the sum of a `Number` would get a guard against overflow.
        after = count + 1 if type(count) is int else Number(count.value + 1, INT, count.origins)
        self._heap.set(self._count, after)
        return self._first + value_of(count)  # type: ignore[no-any-return]
