"""The derivative of a root, by the implicit function theorem.

Where F(x, p) = 0, the slope of x in p is -inv(dF/dx) @ dF/dp. A root is one node, whose op finds
that slope by running F's steps again at the node itself. So on `Value`s the slope is a graph that
leads back to the root, and every higher order is exact too.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from autograd_core import ops
from autograd_core.calculus.reverse import Reverse, dependents
from autograd_core.op import Op


class Equations(NamedTuple):
    """The steps of F as in a `Listing`, without their numbers. Those with no rule are leaves."""

    rules: tuple[Op | None, ...]
    operands: tuple[tuple[int, ...], ...]
    unknowns: tuple[int, ...]
    residuals: tuple[int, ...]

    def leaves(self) -> list[int]:
        """The unknowns, the constants, and the `Value`s that F captured."""
        return [step for step, rule in enumerate(self.rules) if rule is None]

    def slopes(self, items: Sequence[Any], sources: Sequence[int], of: Sequence[int]) -> list[Any]:
        """For each residual, its slope in the steps `of`, all of which depend on the sources."""
        active = dependents(self.operands, sources)
        sweep = Reverse(self.rules, self.operands, items, active, _decide)
        return [sweep.run(residual, of) for residual in self.residuals]


def _decide(cut: Any) -> Any:
    return cut if hasattr(cut, "_apply") else bool(cut)


class _Root:
    """The rules for one unknown. The operands are the leaves, with the unknowns solved."""

    def __init__(self, equations: Equations, which: int) -> None:
        self._equations, self._which = equations, which
        self._place = equations.leaves().index(equations.unknowns[which])
        self._latest: tuple[tuple[float, ...], list[Any]] = (), []

    def op(self) -> Op:
        leaves, unknowns = self._equations.leaves(), self._equations.unknowns
        op = Op(
            "root",
            "A solution of equations, with the gradient of the implicit function.",
            self.value,
            *[None if x in unknowns else partial(self.slope, i) for i, x in enumerate(leaves)],
            parameters=" ".join(f"x{i}" for i in range(len(leaves))),
            module=__name__,
        )
        op.formulas = self.formulas  # type: ignore[method-assign]  # One replay gives them all.
        return op

    def value(self, *operands: Any) -> Any:
        return operands[self._place]

    def slope(self, i: int, *numbers: Any) -> Any:
        """A new node asks for its slopes one by one, on floats, but they are found together."""
        operands, result = numbers[:-1], numbers[-1]
        if not all(type(number) is float for number in numbers):
            return self.formulas(operands, result, [j == i for j in range(len(operands))])[i]
        key, slopes = self._latest
        if key != numbers:
            slopes = self.formulas(operands, result, [True] * len(operands))
            self._latest = numbers, slopes
        return slopes[i]

    def formulas(self, operands: Sequence[Any], result: Any, wanted: Sequence[bool]) -> list[Any]:
        equations, unknowns = self._equations, self._equations.unknowns
        leaves, size = equations.leaves(), len(unknowns)
        known = dict(zip(leaves, operands, strict=True))
        for i, (step, op) in enumerate(zip(unknowns, roots_of(equations), strict=True)):
            known[step] = result if i == self._which else op(*operands)
        items: list[Any] = []
        for step, (rule, behind) in enumerate(zip(*equations[:2], strict=True)):
            items.append(known[step] if rule is None else rule(*[items[i] for i in behind]))

        moved = [step for i, step in enumerate(leaves) if wanted[i] and step not in unknowns]
        sources = [*unknowns, *moved]
        columns = list(zip(*equations.slopes(items, sources, sources), strict=True))
        weights = solve(columns[:size], [-float(i == self._which) for i in range(size)])
        slopes = {
            step: ops.dot(*weights, *column)
            for step, column in zip(moved, columns[size:], strict=True)
        }
        return [slopes.get(step) for step in leaves]


@lru_cache(64)  # The compiler compares two runs, which must therefore use the same ops.
def roots_of(equations: Equations) -> list[Op]:
    """The op for each unknown."""
    return [_Root(equations, which).op() for which in range(len(equations.unknowns))]


def solve(matrix: Sequence[Sequence[Any]], right: Sequence[Any]) -> list[Any]:
    """Gauss-Jordan elimination on floats, `Value`s or symbols. It pivots with `where`."""
    rows = [[*row, last] for row, last in zip(matrix, right, strict=True)]
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            better = abs(rows[i][k]) > abs(rows[k][k])
            pairs = list(zip(rows[i], rows[k], strict=True))
            rows[k] = [ops.where(better, a, b) for a, b in pairs]
            rows[i] = [ops.where(better, b, a) for a, b in pairs]
        pivot = [ops.divide(entry, rows[k][k]) for entry in rows[k]]
        rows = [
            pivot if i == k else [a - row[k] * b for a, b in zip(row, pivot, strict=True)]
            for i, row in enumerate(rows)
        ]
    return [row[-1] for row in rows]
