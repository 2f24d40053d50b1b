"""Schedule a task for one row, which leaves the vector lanes free for its alike pieces of work.

The trips of a rolled block go side by side, and so do the vectors that meet one matrix: the places
of a sentence, say. That pays only if what a vector register needs is in consecutive slots, so the
pieces are put in the order of their operands, and operands that are still scattered are copied.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from autograd_core import ops
from autograd_core.compiler.graph import (
    ACCUMULATE,
    CONSTANT,
    PRODUCT,
    SCATTER,
    STORE,
    WEIGHT,
    View,
)
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.products import padded
from autograd_core.compiler.passes.schedule import (
    Block,
    Carried,
    Earlier,
    Fetched,
    OuterSum,
    Schedule,
    Source,
    Stage,
    Step,
)

_EFFECTS = {ACCUMULATE, STORE, SCATTER}
_FEWEST_USES = 3  # Of a matrix. Fewer would leave most lanes idle.
_MOST_SCATTERED = 4  # A block with no more scattered operands reads them where they are.

_Column = Sequence[int]  # A node for each lane.


class PackedSchedule(Schedule):
    """A schedule for one row on a processor whose vectors have `width` lanes."""

    def __init__(self, task: Task, width: int) -> None:
        self._gathered: dict[_Column, _Column] = {}
        self._blocks: list[Block] = []  # Those of the latest stage, so far.
        super().__init__(task, width)
        self.outers = self._merged(self.outers)

    def _allot_stage(self, stage: Stage) -> None:
        groups: dict[View | int, list[int]] = defaultdict(list)
        for node in stage.wide:
            groups[self.graph.details[node] if self.graph.kinds[node] is PRODUCT else node] += [
                node
            ]
        stage.wide = [node for group in groups.values() for node in self._allot_group(group)]
        blocks, self._blocks = stage.blocks, []
        for block in blocks:
            if len(block[0].nodes) >= self.width and self._independent(block):
                block = self._packed(block)
            self._append(block)
        stage.blocks = self._blocks

    def _append(self, block: Block) -> None:
        self._allot_block(block)
        self._blocks.append(block)

    # Matrices.

    def _allot_group(self, nodes: list[int]) -> list[int]:
        """Give slots to the products of one matrix. Returns those that are left to run."""
        if len(nodes) < _FEWEST_USES:
            for node in nodes:
                self._allot_wide(node)
            return nodes
        nodes.sort(key=lambda node: self.slots[self.vectors[node][0]])
        first, pitch = nodes[0], self.pitch(len(nodes))
        self.vectors[first] = self._side_by_side([self.vectors[node] for node in nodes])
        self.uses[first], self.size = len(nodes), padded(self.size)
        for lane, node in enumerate(nodes):
            self._place_results(node, self.size + lane, pitch)
        self.size += self.graph.details[first].rows * pitch
        return [first]

    def _merged(self, outers: list[OuterSum]) -> list[OuterSum]:
        """The same sums, with one pass over each matrix."""
        groups: dict[View, list[OuterSum]] = defaultdict(list)
        for outer in outers:
            groups[outer.view].append(outer)
        merged = []
        for view, group in groups.items():
            if len(group) < _FEWEST_USES:
                merged += group
                continue
            group.sort(key=lambda outer: self.slots[outer.right[0]])
            left = self._side_by_side([outer.left for outer in group])
            right = self._side_by_side([outer.right for outer in group])
            merged.append(OuterSum(view, left, right, len(group)))
        return merged

    def _side_by_side(self, vectors: list[Sequence[int]]) -> list[int]:
        """A vector, each of whose slots is followed by the same entry of the other vectors."""
        columns = list(zip(*vectors, strict=True))
        self._gather(self._scattered(columns))
        return [self._gathered.get(column, column)[0] for column in columns]

    # Blocks.

    def _packed(self, block: Block) -> Block:
        """An independent block, made ready for its trips to share vectors."""
        if not any(isinstance(x, Carried) for step in block for x in step.sources):
            block = self._in_best_order(block)
        scattered = self._scattered(_columns(block))
        if len(scattered) > _MOST_SCATTERED:
            self._gather(scattered)

        def nearest(source: Source) -> Source:
            if not isinstance(source, Fetched):
                return source
            return Fetched(self._gathered.get(source.nodes, source.nodes))

        self.across.add(block[0].nodes[0])
        return [Step(nodes, list(map(nearest, sources))) for nodes, sources in block]

    def _in_best_order(self, block: Block) -> Block:
        """The trips in the order of their first operand's slots, unless that scatters others."""
        for nodes, _ in block:
            if not self._stored.isdisjoint(nodes):  # A vector cannot store its last lane alone.
                self._stored.update(nodes)
        for column in _columns(block):
            if column[0] in self.slots:
                order = sorted(range(len(column)), key=lambda i: self.slots[column[i]])
                other = [_reordered(step, order) for step in block]
                return min(other, block, key=lambda x: len(self._scattered(_columns(x))))
        return block

    def _scattered(self, columns: Iterable[_Column]) -> list[_Column]:
        """The columns that are not in consecutive slots, and have no copy that is."""
        kinds, slots = self.graph.kinds, self.slots

        def is_scattered(column: _Column) -> bool:
            if kinds[column[0]] in (CONSTANT, WEIGHT) or column in self._gathered:
                return False
            first = slots[column[0]]
            return [slots[node] for node in column] != list(range(first, first + len(column)))

        return list(filter(is_scattered, dict.fromkeys(columns)))

    def _gather(self, columns: list[_Column]) -> None:
        """Add a block that copies the columns."""
        nodes = tuple(node for column in columns for node in column)
        if not nodes:
            return
        copies = tuple(self.graph.add(ops.positive, (node,)) for node in nodes)
        size = len(columns[0])
        for i, column in enumerate(columns):
            self._gathered[column] = copies[i * size : (i + 1) * size]
        self._stored.update(copies)
        if len(nodes) >= self.width:
            self.across.add(copies[0])
        self._append([Step(copies, [Fetched(nodes)])])

    def _independent(self, block: Block) -> bool:
        """Whether no trip needs anything from another, but for sums that they all add to."""
        kinds = [self.graph.kinds[step.nodes[0]] for step in block]
        inside = {node for step in block for node in step.nodes}
        readers: dict[Source, list[int]] = defaultdict(list)
        for i, step in enumerate(block):
            for source in step.sources:
                if isinstance(source, (Earlier, Carried)):
                    readers[source].append(i)
                elif isinstance(source, Fetched) and not inside.isdisjoint(source.nodes):
                    return False
        carried = [source for source in readers if isinstance(source, Carried)]

        def is_running_sum(source: Carried) -> bool:
            """Whether it passes through additions alone, and nothing else sees it on the way."""
            users = readers[source]
            while len(users) == 1:
                step = users[0]
                if kinds[step] is not ops.add or self._keeps_all(block[step].nodes):
                    return False
                users = readers[Earlier(step)]
                if step == source.step:
                    return not users
            return False

        distinct = len({source.step for source in carried}) == len(carried)
        return distinct and _EFFECTS.isdisjoint(kinds) and all(map(is_running_sum, carried))


def _columns(block: Block) -> list[_Column]:
    return [x.nodes for step in block for x in step.sources if isinstance(x, Fetched)]


def _reordered(step: Step, order: list[int]) -> Step:
    def arranged(nodes: _Column) -> _Column:
        return tuple([nodes[i] for i in order])

    sources = [Fetched(arranged(x.nodes)) if isinstance(x, Fetched) else x for x in step.sources]
    return Step(arranged(step.nodes), sources)
