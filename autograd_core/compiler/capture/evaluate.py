"""Run a loop's graph on floats. A recording needs this only where a guard tests a loop's result."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import (
    CONSTANT,
    ELEMENT,
    GOING,
    LOAD,
    LOOP,
    READ,
    STORE,
    TRIP,
    Kind,
    Loop,
)
from autograd_core.op import Op


class Evaluator:
    """Holds the arrays of one row."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables = tables
        self._arrays: dict[Hashable, dict[float, float]] = defaultdict(dict)

    def step(self, kind: Kind, operands: Sequence[float], detail: Any, otherwise: float) -> float:
        """The number of a node that uses memory."""
        if kind is READ:
            table = self._tables[detail]
            return float(table[int(operands[0])]) if 0 <= operands[0] < len(table) else 0.0
        if kind is LOAD:
            return self._arrays[detail].get(operands[0], 0.0)
        if type(detail) is Call and operands[2]:
            found = [(self._arrays[buffer.name], range(buffer.size)) for buffer in detail.buffers]
            arrays = [np.array([array.get(i, 0.0) for i in places]) for array, places in found]
            detail.run(arrays)
            found[-1][0].update(enumerate(arrays[-1].tolist()))
        elif kind is STORE and operands[2]:
            self._arrays[detail][operands[0]] = operands[1]
        return otherwise

    def loop(self, loop: Loop, firsts: Sequence[float]) -> list[float]:
        """The results of a loop."""
        body, state = loop.body, [0.0, *firsts[1:]]
        numbers: list[Any] = [0.0] * len(body)
        while state[TRIP] < firsts[TRIP] and state[GOING]:
            for variable, number in zip(loop.variables, state, strict=True):
                numbers[variable] = number
            for node, kind in enumerate(body.kinds):
                operands, detail = [numbers[x] for x in body.operands[node]], body.details[node]
                if isinstance(kind, Op):
                    numbers[node] = kind.evaluate(operands)
                elif kind is CONSTANT:
                    numbers[node] = detail
                elif kind is LOOP:
                    numbers[node] = self.loop(detail, operands)
                elif kind is ELEMENT:
                    numbers[node] = operands[0][detail]
                elif operands:
                    numbers[node] = self.step(kind, operands, detail, 0.0)
            state = [state[TRIP] + 1, *[numbers[node] for node in loop.nexts[1:]]]
        return state
