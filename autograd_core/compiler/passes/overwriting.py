"""Schedule a task for a tile of rows, in which a layer's activations take the place of its sums.

A tile's slots outgrow the nearest cache, and a write that misses it costs twice as much as a read.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from autograd_core.compiler.graph import ELEMENT, PRODUCT
from autograd_core.compiler.passes.schedule import Block, Fetched, Schedule


class InPlaceSchedule(Schedule):
    """A schedule whose loops overwrite the results of a product that nothing else reads."""

    def _allot_block(self, block: Block) -> None:
        unseen = Counter(x for step in block for x in step.sources if isinstance(x, Fetched))
        spent: list[Sequence[int]] = []
        for step in block:
            # A trip reads each of its operands only once, however many of its steps use it.
            for source in step.sources:
                if isinstance(source, Fetched) and self._is_spent(source, unseen.pop(source, 0)):
                    spent.append(source.nodes)
            if spent and self._keeps_all(step.nodes):
                places = [self.slots[node] for node in spent.pop()]
                self.slots.update(zip(step.nodes, places, strict=True))
            else:
                super()._allot_block([step])

    def _is_spent(self, source: Fetched, uses: int) -> bool:
        """Whether it is a product's results, and so many uses of each are all that there are."""
        kinds, operands = self.graph.kinds, self.graph.operands
        return all(
            kinds[x] is ELEMENT and kinds[operands[x][0]] is PRODUCT and self._uses[x] == uses
            for x in source.nodes
        )

    @cached_property
    def _uses(self) -> Counter[int]:
        vectors = [vector for outer in self.outers for vector in (outer.left, outer.right)]
        return Counter(chain(self.results, *vectors, *self.graph.operands))
