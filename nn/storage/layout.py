"""Arrange a model's weights as PyTorch does: a matrix and a bias vector for each layer."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.functions import linear
from nn.layers import Layer, Neuron, Sequential
from nn.sharing import Conv2d, Embedding, MaxPool2d
from nn.support.data import Array
from nn.support.parts import Part, Reach, parts

_EACH = "*"  # In a path: all the neurons of a bundle.


class Tensor(NamedTuple):
    """Lists of weights, equally long, which fill an array of this shape.

    They stay apart because joining them would visit every `Value`.
    """

    rows: list[list[Value]]
    shape: tuple[int, ...]

    def is_filled(self) -> bool:
        """Whether the rows are equally long, and fill the shape. A bundle's may not."""
        lengths = set(map(len, self.rows))
        return len(lengths) == 1 and lengths.pop() * len(self.rows) == math.prod(self.shape)

    def read(self) -> Array:
        """The weights' numbers, in shape."""
        if len(self.rows) == 1:
            return ac.get_data(self.rows[0]).reshape(self.shape)
        array = np.empty((len(self.rows), len(self.rows[0])))
        for numbers, row in zip(array, self.rows, strict=True):
            numbers[:] = ac.get_data(row)
        return array.reshape(self.shape)

    def write(self, array: Array) -> None:
        """Set the weights' numbers."""
        for row, numbers in zip(self.rows, array.reshape(len(self.rows), -1), strict=True):
            ac.set_data(row, numbers)


class Layout:
    """The `tensors` that a model's parts make, by name."""

    def __init__(self, found: list[Part], runs: dict[str, Tensor]) -> None:
        self.tensors, self._names = runs, {"": ""}
        self._join(found)
        self._repeat([part for part in found if not part.reach and part.first != part.path])
        self.tensors = self.renamed(self.tensors.items())

    def _join(self, found: list[Part]) -> None:
        """Make one tensor of each matrix, and note the names that PyTorch would give."""
        for part in found:
            path, thing, prefix = part.path, part.thing, part.path and part.path + "."
            if part.first != path or part.weights:
                continue
            if isinstance(thing, Sequential):
                for i, place in enumerate(_places(thing.layers)):
                    self._names[f"{prefix}layers.{i}"] = joined(self.name(path), str(place))
            elif isinstance(thing, Conv2d):
                self._names[f"{prefix}filters"] = self.name(path)
            elif isinstance(thing, Layer):
                count, stem = len(thing.neurons), f"{prefix}neurons."
                places = [_EACH] if f"{stem}{_EACH}.w" in self.tensors else range(count)
                self._join_neurons(prefix, [f"{stem}{i}." for i in places], count, part.owner)
            elif isinstance(thing, Neuron):
                self._join_neurons(prefix, [prefix], 1, None)
            elif isinstance(thing, np.ndarray) and thing.dtype == object and thing.ndim > 1:
                rows = [prefix + ".".join(map(str, i)) for i in np.ndindex(thing.shape[:-1])]
                if self._alike(rows, thing.shape[-1:]):
                    self.tensors[path] = self._merged(rows, thing.shape)
            elif isinstance(thing, np.ndarray) and thing.dtype == object:
                items = [f"{prefix}{i}" for i in range(thing.size)]
                if self._alike(items, (1,)):
                    self.tensors[path] = self._merged(items, thing.shape)

    def _join_neurons(self, prefix: str, rows: list[str], count: int, owner: Any) -> None:
        w, b = [row + "w" for row in rows], [row + "b" for row in rows]
        first = self.tensors.get(w[0]) if rows else None
        free = self.tensors.keys().isdisjoint([prefix + "weight", prefix + "bias"])
        if first and free and self._alike(w, first.shape) and self._alike(b, (1,)):
            shape = first.shape
            if isinstance(owner, Conv2d) and prefix.endswith("filters."):
                shape = owner.in_channels, owner.kernel_size, owner.kernel_size
            self.tensors[prefix + "weight"] = self._merged(w, (count, *shape))
            self.tensors[prefix + "bias"] = self._merged(b, (count,))

    def _alike(self, paths: list[str], shape: tuple[int, ...]) -> bool:
        return bool(paths) and all(
            p in self.tensors and self.tensors[p].shape == shape for p in paths
        )

    def _merged(self, paths: list[str], shape: tuple[int, ...]) -> Tensor:
        runs = [self.tensors.pop(path) for path in paths]
        rows = [row for run in runs for row in run.rows]
        rows = rows if max(map(len, rows)) > 1 else [[weight for (weight,) in rows]]
        return Tensor(rows, shape)

    def _repeat(self, repeats: list[Part]) -> None:
        """List what the model holds twice under both of its names, as PyTorch does."""
        for part in repeats:
            if part.first and not part.path.startswith(part.first + "."):  # Or it would never end.
                source, target = self.name(part.first), self.name(part.path)
                for path, tensor in list(self.tensors.items()):
                    if f"{path}.".startswith(part.first + "."):
                        twin = part.path + path.removeprefix(part.first)
                        self._names[twin] = target + self.name(path).removeprefix(source)
                        self.tensors[twin] = tensor

    def name(self, path: str) -> str:
        """What the thing at this path is called."""
        if path in self._names:
            return self._names[path]
        parent, _, last = path.rpartition(".")
        return joined(self.name(parent), last)

    def renamed(self, items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """The items by name, given them by path."""
        return _unique((self.name(path), item) for path, item in items)


def survey(model: Any, flat: bool, bundled: bool) -> tuple[list[Part], dict[str, Tensor]]:
    """The model's parts, and each of its lists and arrays of weights by path.

    A list beyond the attributes counts only if it has a new weight: a helper may list old ones.
    With `flat` only the attributes count, and each row of an array is a list. If `bundled`, a
    layer's alike neurons are taken together.
    """
    found: list[Part] = []
    runs: list[tuple[str, Tensor]] = []
    known: set[int] = set()
    for part in (
        parts(model, Reach.ATTRIBUTES, whole=(list,))
        if flat
        else parts(model, Reach.NAMED, bundled=Layer if bundled else ())
    ):
        found.append(part)
        for key, column in part.bundle.columns.items() if part.bundle else ():
            rows, size = (column, len(column[0])) if type(column[0]) is list else ([column], 1)
            runs.append((f"{part.path}.{_EACH}.{key}", Tensor(rows, (size,))))
        if not (weights := part.weights):
            continue
        if part.reach:
            known = known or {id(x) for _, run in runs for row in run.rows for x in row}
            if known.issuperset(map(id, weights)):
                continue
            known.update(map(id, weights))
        runs.append((part.path, Tensor([weights], part.shape or (1,))))
    return found, _unique(runs)


def _unique(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    result = {}
    for name, item in items:
        if name in result:
            raise ValueError(f"two of the model's weights have the same path, {name}")
        result[name] = item
    return result


def _places(layers: list[Any]) -> list[int]:
    """Each layer's index in PyTorch's `Sequential`, where activations and `Flatten` count too."""
    places, place, before = [], 0, None
    for layer in layers:
        dense = isinstance(layer, (Layer, Neuron))
        place += dense and isinstance(before, (Conv2d, MaxPool2d, Embedding))
        places.append(place)
        unit = layer.filters if isinstance(layer, Conv2d) else layer
        if isinstance(unit, Layer):
            place += unit.competition is not None
            unit = unit.neurons[0]
        place += 1 + (isinstance(unit, Neuron) and unit.activation is not linear)
        before = layer
    return places


def ranked(names: Iterable[str]) -> list[tuple[Any, ...]]:
    """The names with each number replaced by its rank among its siblings: 0, 3, 6 as 0, 1, 2."""
    paths = [[int(x) if re.fullmatch("[0-9]+", x) else x for x in n.split(".")] for n in names]
    siblings: dict[tuple[Any, ...], set[int]] = {}
    for path in paths:
        for i, step in enumerate(path):
            if isinstance(step, int):
                siblings.setdefault(tuple(path[:i]), set()).add(step)
    ranks = {
        (*up, x): rank for up, steps in siblings.items() for rank, x in enumerate(sorted(steps))
    }
    return [tuple(ranks.get(tuple(p[: i + 1]), step) for i, step in enumerate(p)) for p in paths]


def joined(path: str, last: str) -> str:
    """A path with one more step."""
    return f"{path}.{last}" if path else last
