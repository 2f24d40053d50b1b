"""The built-in functions that run through a sequence, as the loops and choices that they are."""

import operator
from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import Any

import numpy as np

from autograd_core import functions
from autograd_core.compiler.capture.python.indexing import is_unknown
from autograd_core.compiler.capture.python.iteration import Items, Iteration, Stream
from autograd_core.compiler.capture.python.natives import SCALARS
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.heap import UNBOUND, held
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.merging import settled
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Grid

Operate = Callable[..., Any]


class Folds:
    """`table` has a function of `(site, source, ...)` for each function that is captured so."""

    def __init__(self, iteration: Iteration, operate: Operate, call: Any) -> None:
        self.each, self.control, self.heap = iteration.each, iteration.control, iteration.heap
        self.recorder, self.natives = iteration.recorder, iteration.natives
        self._operate, self._call = operate, call
        self.table: dict[Any, Callable[..., Any]] = {
            list: iteration.collect,
            tuple: lambda site, source: self.natives.pure(tuple, [iteration.collect(site, source)]),
            sum: partial(self._sum, sum),
            functions.sum: lambda site, source: self._sum(functions.sum, site, source),
            functions.mean: partial(self._mean, functions.mean),
            np.sum: lambda site, source: self._sum(np.sum, site, source),
            np.mean: partial(self._mean, np.mean),
            max: partial(self._extreme, operator.gt),
            min: partial(self._extreme, operator.lt),
            any: partial(self._find, True),
            all: partial(self._find, False),
        }

    def takes(self, f: Any, arguments: int, keywords: Collection[str | None]) -> bool:
        """Whether this is a fold, called in a way that is captured."""
        if f is sum:
            return (arguments, *keywords) in ((1,), (2,), (1, "start"))
        allowed = {"key"} if f is max or f is min else set()
        return arguments == 1 and allowed.issuperset(keywords) and any(f is x for x in self.table)

    def needs(self, f: Any, source: Any, keywords: Collection[str]) -> bool:
        """Whether a fold has to go item by item, and cannot be left to the function itself."""
        if type(source) in (Items, Stream) or run_in(source) is not None:
            return True
        if type(source) is Ragged:
            return f in (list, sum) or numbers.is_scalar(source.padded[0])
        if type(source) is Grid:
            return not source.layout.row
        if f in (max, min, any, all):
            sequence = isinstance(source, (list, tuple, np.ndarray))
            return "key" in keywords or (sequence and any(map(is_unknown, source)))
        listed = type(source) in (list, tuple)
        return f is sum and listed and not SCALARS.issuperset(map(type, source))

    def _terms(self, site: Hashable, source: Any) -> tuple[list[Any], Any, Any]:
        """The items that come one by one; then the sum and the count of those from regions."""
        heap, depth, plain = self.heap, len(self.recorder.regions), []
        total, count = heap.cell(0), heap.cell(0)

        def add(item: Any) -> None:
            if len(self.recorder.regions) == depth:
                plain.append(item)
            elif not numbers.is_scalar(item):
                self.recorder.leave_region("it adds up things that are not numbers")
            else:
                heap.set(total, total.cell_contents + item)
                heap.set(count, count.cell_contents + 1)

        self.each(site, source, add, heap.cell(True))
        return plain, total.cell_contents, count.cell_contents

    def _sum(self, native: Any, site: Hashable, source: Any, start: Any = 0) -> Any:
        plain, total, count = self._terms(site, source)
        if native is sum and not all(map(numbers.is_scalar, [start, *plain])):
            for item in plain:
                start = self._operate(operator.add, start, item)
        else:
            start = self.natives.pure(native, [plain, start] if native is sum else [plain])
        return (
            start if type(count) is int and not count else self._operate(operator.add, start, total)
        )

    def _mean(self, native: Any, site: Hashable, source: Any) -> Any:
        plain, total, count = self._terms(site, source)
        if type(count) is int and not count:
            return self.natives.pure(native, [plain])
        zero = np.float64(0) if native is np.mean else 0.0
        self.recorder.require(numbers.truth(count + len(plain) > 0), frozenset())
        return sum(plain, zero + total) / (count + len(plain))

    def _extreme(self, beats: Any, site: Hashable, source: Any, key: Any = None) -> Any:
        heap, choose = self.heap, partial(self.control.choose, site)
        found, best, score = heap.cell(False), heap.cell(), heap.cell()

        def consider(item: Any) -> None:
            own = item if key is None else self._call(key, [item], {}, site)

            def take() -> None:
                heap.set(found, True)
                heap.set(best, item)
                if key is not None:
                    heap.set(score, own)

            def compare() -> None:
                rival = settled(held(best if key is None else score))
                wins = self._operate(beats, own, rival)
                if key is None and numbers.is_scalar(own) and numbers.is_scalar(rival):
                    heap.set(best, self.control.pick(site, wins, own, rival))
                else:
                    choose(wins, take, lambda: None)

            choose(found.cell_contents, compare, take)

        self.each(site, source, consider, heap.cell(True))
        if held(best) is UNBOUND:
            raise ValueError("the sequence is empty")
        return settled(held(best))

    def _find(self, sought: bool, site: Hashable, source: Any) -> Any:
        heap = self.heap
        going, answer = heap.cell(True), heap.cell(not sought)

        def stop() -> None:
            heap.set(answer, sought)
            heap.set(going, False)

        sides = (stop, lambda: None) if sought else (lambda: None, stop)
        self.each(site, source, lambda item: self.control.choose(site, item, *sides), going)
        return answer.cell_contents
