"""Decide which values share a box, so that a graph of any size gives a legible picture.

There are three folds, and the first view that fits is taken:

- a *scope* becomes one box, the innermost first;
- parts that are alike and lie side by side (samples, the neurons of a layer) become a *stack*;
- the middle of a long *run* becomes one box, and its two ends stay in view.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from autograd_core import ops
from autograd_core.modes import Scope
from autograd_core.pictures import style
from autograd_core.pictures.notation import op_name
from autograd_core.pictures.trace import Node

_LEGIBLE_BOXES, _LEGIBLE_EDGES = 40, 50
_LEGIBLE_LEVELS, _LEGIBLE_SCOPE_LEVELS = 16, 8  # Operations, and folded scopes, in a row.
# Past these, Graphviz may take minutes. Its time grows with the columns that the edges cross.
_MOST_BOXES, _MOST_SPAN = 500, 1500

_DEEPEST = 6  # Scopes inside this many others count as part of the one around them.
_ENDS = ((3, 3), (1, 1))  # The levels to keep before and after the middle of a run.
_FEW_LEAVES = 6  # So many of a kind keep their own boxes in any view.
_NEIGHBOURS = 12  # The values shown around a focus.

Paths = dict[Scope | None, tuple[Scope, ...]]
Keys = dict[Node, Hashable]  # Nodes with equal keys share a box.


@dataclass(eq=False)
class Box:
    """Values that are drawn as one."""

    nodes: list[Node] = field(default_factory=list)
    # The scopes and operations that it stands for, counted by name.
    parts: Counter[str] = field(default_factory=Counter)
    # The open scopes around it, outermost first. Around a stack, each frame is many scopes.
    frames: tuple[frozenset[Scope], ...] = ()


class View(NamedTuple):
    """The box of each node, and sentences on what was folded."""

    home: dict[Node, Box]
    notes: list[str]


def check_flat(boxes: int, advice: str) -> None:
    """Refuse a picture of too many boxes."""
    if boxes > _MOST_BOXES:
        raise ValueError(
            f"this graph needs {boxes:,} boxes, and the limit is {_MOST_BOXES}. {advice}"
        )


def unfolded(nodes: list[Node], depth: int | None, advice: str) -> View:
    """A box for each value, but for those in scopes past `depth`. Refuses what is too large."""
    paths = scope_paths(nodes)
    units = _Units(nodes, paths, _DEEPEST if depth is None else depth)
    keys = units.keys(group_leaves=False)
    check_flat(_box_count(keys), advice)
    if (span := units.span()) > _MOST_SPAN:
        raise ValueError(
            f"the edges of this graph cross {span:,} columns in all, and the limit is "
            f"{_MOST_SPAN:,}. {advice}"
        )
    return View(units.boxes(keys), units.notes())


def folded(nodes: list[Node], depth: int | None) -> View:
    """The most detailed view that is legible."""
    for units, keys, notes in _candidates(nodes, depth):  # noqa: B007
        if _box_count(keys) <= _LEGIBLE_BOXES and _edge_count(keys) <= _LEGIBLE_EDGES:
            break
    return View(units.boxes(keys), [*units.notes(), *notes])


def focused(nodes: list[Node], focus: Node) -> View:
    """One value and its neighbours, between a box for what led there and one for the rest."""
    consumers = defaultdict(list)
    for node in nodes:
        for source in node.sources:
            consumers[source].append(node)
    before = _nearest(focus, {node: list(node.sources) for node in nodes}, _NEIGHBOURS * 2 // 3)
    shown = {*before, *_nearest(focus, consumers, _NEIGHBOURS // 3), nodes[-1]}
    keys: Keys = {}
    for node in nodes:
        later = any(keys[source] != "earlier" for source in node.sources)
        keys[node] = node if node in shown else "later" if later else "earlier"
    note = f"Focus on {focus.name}: the values further from it are folded."
    return View(_Units(nodes, defaultdict(tuple), 0).boxes(keys), [note])


def frame_title(frames: tuple[frozenset[Scope], ...]) -> str:
    """Such as "sample ×100 / layer 0"."""
    words, outer = [], 1
    for frame in frames:
        name = common_name([_name(scope) for scope in frame])
        words.append(name if len(frame) == outer else f"{name} ×{len(frame):,}")
        outer = len(frame)
    return " / ".join(words)


def tally(parts: Counter[str]) -> list[str]:
    """The commonest parts in words, such as "neuron ×16"."""
    alike = defaultdict(list)
    for name in parts:
        alike[stem(name)].append(name)
    counts = Counter({common_name(names): sum(parts[x] for x in names) for names in alike.values()})
    words = [name if n == 1 else f"{name} ×{n:,}" for name, n in counts.most_common(3)]
    return words + ["…"] * (len(counts) > 3)


def _candidates(nodes: list[Node], depth: int | None) -> Iterator[tuple[_Units, Keys, list[str]]]:
    """Views from the most detailed to one that always fits."""
    paths = scope_paths(nodes)
    if len(nodes) <= _LEGIBLE_BOXES:
        units = _Units(nodes, paths, _DEEPEST if depth is None else depth)
        if units.is_short():
            yield units, units.keys(group_leaves=False), []
    side_by_side = "Parts that are alike and side by side are stacked."
    for level in _depths(paths) if depth is None else [depth]:
        units = _Units(nodes, paths, level, join_sums=True)
        if units.is_short():
            yield units, units.keys(), []
            yield units, units.keys(stack=True), [side_by_side]
    for head, tail in _ENDS:
        if middle := range(head, units.height - tail):
            run = "The middle of a long run is one box."
            yield units, units.keys(middle=middle), [run]
            yield units, units.keys(middle=middle, stack=True), [run, side_by_side]
    yield units, units.keys(middle=range(units.height - 1)), ["All but the last step is one box."]


def _depths(paths: Paths) -> list[int]:
    """The depths at which to try folding, deepest first. A lone outer scope stays open."""
    deepest = max(map(len, paths.values()))
    lone = takewhile(lambda d: len({p[d] for p in paths.values() if p[d:]}) == 1, range(deepest))
    return list(range(deepest - 1, len(list(lone)) - 1, -1)) or [deepest]


class _Units:
    """The operations as units: each scope inside `depth` others, and each op outside those.

    With `join_sums`, a chain of additions, as from Python's `sum`, is one too. A unit's level is
    the length of the longest path to it, so merging within a range of levels closes no cycle.
    """

    def __init__(
        self, nodes: list[Node], paths: Paths, depth: int, join_sums: bool = False
    ) -> None:
        self.nodes, self.paths, self.depth = nodes, paths, depth
        self.operations = [node for node in nodes if node.operands]
        self.unit: dict[Node, Node | Scope] = {}
        for node in reversed(self.operations):
            path = paths[node.scope]
            unit = self.unit.setdefault(node, path[depth] if len(path) > depth else node)
            if join_sums and node.value.rule is ops.add:
                self.unit.update({x: unit for x in node.sources if _is_partial_sum(x, node)})
        self.level = dict.fromkeys(self.unit.values(), 0)
        for node in self.operations:
            unit = self.unit[node]
            for source in node.sources:
                if (behind := self.unit.get(source, unit)) is not unit:
                    self.level[unit] = max(self.level[unit], self.level[behind] + 1)
        self.height = max(self.level.values(), default=0) + 1

    def is_short(self) -> bool:
        """Whether the longest path can be shown in full."""
        scopes = {level for unit, level in self.level.items() if isinstance(unit, Scope)}
        return self.height <= _LEGIBLE_LEVELS and len(scopes) <= _LEGIBLE_SCOPE_LEVELS

    def span(self) -> int:
        """The length of all edges, in levels. A leaf stands just before its first user."""
        edges = {(self.unit.get(x, x), self.unit[y]) for y in self.operations for x in y.sources}
        level = dict(self.level)
        for tail, head in sorted(edges, key=lambda edge: self.level[edge[1]]):
            level.setdefault(tail, level[head] - 1)
        return sum(level[head] - level[tail] for tail, head in edges)

    def keys(
        self, *, stack: bool = False, middle: range = range(0), group_leaves: bool = True
    ) -> Keys:
        """Give each unit a box, but for stacks and the levels in `middle`."""
        keys: Keys = {}
        for node in self.operations:
            unit = self.unit[node]
            if self.level[unit] in middle:
                keys[node] = "middle"
            else:
                keys[node] = (self.level[unit], stem(_name(unit))) if stack else unit
        if group_leaves:  # By the box that first uses them.
            kinds = Counter(node.kind for node in self.nodes)
            for node in self.operations:
                for source in node.sources:
                    if source not in keys and kinds[source.kind] > _FEW_LEAVES:
                        keys[source] = (source.kind, keys[node])
        return {node: keys.get(node, node) for node in self.nodes}

    def boxes(self, keys: Keys) -> dict[Node, Box]:
        """The box of each node."""
        boxes: dict[Hashable, Box] = defaultdict(Box)
        for node, key in keys.items():
            boxes[key].nodes.append(node)
        for box in boxes.values():
            units = dict.fromkeys(self.unit[node] for node in box.nodes if node.operands)
            box.parts.update(map(_name, units))
            paths = [self.paths[scope][: self.depth] for scope in {x.scope for x in box.nodes}]
            frames = map(frozenset, zip(*paths, strict=False))
            box.frames = tuple(takewhile(lambda f: len({stem(s.name) for s in f}) == 1, frames))
        return {node: boxes[key] for node, key in keys.items()}

    def notes(self) -> list[str]:
        """What the units fold, and how to open it."""
        scopes = Counter(_name(unit) for unit in self.level if isinstance(unit, Scope))
        note = f"Folded scopes: {', '.join(tally(scopes))}. Open them with depth={self.depth + 1}."
        sums = any(isinstance(unit, Node) and unit is not x for x, unit in self.unit.items())
        return [note] * bool(scopes) + ["A chain of additions counts as one sum."] * sums


def scope_paths(nodes: list[Node]) -> Paths:
    """For each scope in use, the scopes from the outermost down to it."""
    paths: Paths = {None: ()}
    for scope in {node.scope for node in nodes}:
        unknown = []
        while scope is not None and scope not in paths:
            unknown.append(scope)
            scope = scope.parent
        for inner in reversed(unknown):
            paths[inner] = (*paths[inner.parent], inner)[:_DEEPEST]
    return paths


def _is_partial_sum(source: Node, total: Node) -> bool:
    added = bool(source.operands) and source.value.rule is ops.add
    return added and source.uses == 1 and source.scope is total.scope


def _name(unit: Node | Scope) -> str:
    return style.printable(unit.name) if isinstance(unit, Scope) else op_name(unit.value.rule)


def common_name(names: list[str]) -> str:
    """What scopes are called together: "neuron 1" and "neuron 2" are each a "neuron"."""
    return names[0] if len(set(names)) == 1 else stem(names[0])


@lru_cache(maxsize=1024)
def stem(name: str) -> str:
    """A scope's name without its final number."""
    return re.sub(r"[\s_]*\[?\b\d+\]?$|_\d+$", "", name) or "scope"


def _box_count(keys: Keys) -> int:
    return len(set(keys.values()))


def _edge_count(keys: Keys) -> int:
    pairs = {(keys[source], key) for node, key in keys.items() for source in node.sources}
    return sum(tail != head for tail, head in pairs)


def _nearest(start: Node, neighbours: dict[Node, list[Node]], most: int) -> list[Node]:
    """`start` and at most so many others, breadth first."""
    found = [start]
    for node in found:
        for neighbour in neighbours[node]:
            if len(found) > most:
                return found
            if neighbour not in found:
                found.append(neighbour)
    return found
