"""`Call`: a function in Python that fills whole arrays of a row, and its derivatives.

A function that is written in `linear` and in others made by `with_tangent` also runs on `Dual`s. So
forward mode passes through every call, those of a backward pass included.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

Function = Callable[..., Any]


class Buffer(NamedTuple):
    """An array of the row, seen as a matrix."""

    name: Hashable
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def beside(self, *suffix: Hashable) -> Buffer:
        """The array that has its deltas or its tangents."""
        return Buffer((self.name, *suffix), self.shape)


class Routine(NamedTuple):
    """A function of matrices. `backward(delta, result, *operands)` gives the operands' deltas."""

    forward: Function
    backward: Function

    def __call__(self, *operands: Any) -> list[Any]:
        return [self.forward(*operands)]

    def on_each(self, count: int) -> Routine:
        """The same for stacks of so many matrices, whose rows follow each other."""
        if count == 1:
            return self
        return Routine(_OnEach(self.forward, count), _OnEach(self.backward, count))


class Call(NamedTuple):
    """`function` takes the `reads`, and gives what replaces the `writes` or `adds` to them."""

    function: Any
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    adds: bool = False

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.reads + self.writes

    def run(self, arrays: Sequence[Any]) -> None:
        """Do it, given the numbers of each buffer. If it fails, its results are NaN."""
        matrices = [x.reshape(b.shape) for x, b in zip(arrays, self.buffers, strict=True)]
        reads, writes = matrices[: len(self.reads)], matrices[len(self.reads) :]
        results = [math.nan] * len(writes)
        with np.errstate(all="ignore"):
            with suppress(Exception):
                results = self.function(*reads)
            for target, result in zip(writes, results, strict=True):
                np.add(target, result, out=target) if self.adds else np.copyto(target, result)

    def run_in_lane(self, width: int, lane: float, *owners: bytearray) -> float:
        """The same for native code, whose arrays have `width` rows side by side."""
        pairs = zip(owners, self.buffers, strict=True)
        self.run([np.frombuffer(x, count=b.size * width)[int(lane) :: width] for x, b in pairs])
        return 0.0

    def backward(self, *suffix: Hashable) -> Call:
        """The call that moves the deltas of a routine's result to its operands."""
        deltas = [buffer.beside(*suffix) for buffer in self.writes + self.reads]
        reads = deltas[0], *self.writes, *self.reads
        return Call(_Backward(self.function.backward), reads, tuple(deltas), adds=True)

    def along(self, *suffix: Hashable) -> Call:
        """The call that does to the tangents what this one is about to do to the numbers."""
        reads, writes = (tuple(b.beside(*suffix) for b in x) for x in (self.reads, self.writes))
        return Call(_Pushed(self.function, len(reads)), self.reads + reads, writes, self.adds)


@dataclass(frozen=True)
class _OnEach:
    function: Function
    matrices: int

    def __call__(self, *stacks: Any) -> Any:
        parts = [linear(lambda x: x.reshape(self.matrices, -1, x.shape[1]), x) for x in stacks]
        each = [[linear(itemgetter(i), x) for x in parts] for i in range(self.matrices)]
        return _joined([self.function(*operands) for operands in each])


def _joined(results: Sequence[Any]) -> Any:
    """Matrices one below the other, also within lists or `Dual`s of them."""
    if isinstance(results[0], np.ndarray):
        return np.concatenate(results)
    parts = list(map(_joined, zip(*results, strict=True)))
    return Dual(*parts) if type(results[0]) is Dual else parts


class _Backward(NamedTuple):
    rule: Function

    def __call__(self, delta: Any, *others: Any) -> list[Any]:
        # The result's own deltas go back to 0, for the trip before this one.
        return [linear(np.negative, delta), *self.rule(delta, *others)]


class _Pushed(NamedTuple):
    function: Function
    operands: int

    def __call__(self, *matrices: Any) -> list[Any]:
        duals = map(Dual, matrices[: self.operands], matrices[self.operands :], strict=True)
        return [result.tangent for result in self.function(*duals)]


class Dual(NamedTuple):
    """A matrix and its tangent."""

    value: Any
    tangent: Any


def linear(f: Function, x: Any) -> Any:
    """A linear function of a matrix or a `Dual`."""
    return Dual(f(x.value), f(x.tangent)) if type(x) is Dual else f(x)


def with_tangent(rule: Function) -> Callable[[Function], Function]:
    """Let a function of matrices take `Dual`s. `rule(result, *duals)` gives its tangent."""

    def decorate(f: Function) -> Function:
        @wraps(f)
        def either(*operands: Any) -> Any:
            if type(operands[0]) is not Dual:
                return f(*operands)
            result = f(*[x.value for x in operands])
            return Dual(result, rule(result, *operands))

        return either

    return decorate
