"""`Contents`: all of a model that is saved, with its weights in PyTorch's layout."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.layers import Neuron
from nn.module import Module
from nn.storage import state
from nn.storage.layout import Layout, Tensor, joined, ranked, survey
from nn.support.code import names_read, overrides
from nn.support.data import Array
from nn.support.parts import Part, Reach, attributes, has_attributes

Arrays = dict[str, Any]
Change = tuple[Any, Any, Any]  # An owner, its key or attribute, and what is to be there.


class Contents:
    """A model's weights, arrays and plain numbers, by name, as they are now.

    With `flat`, it has what version 1 of the files had: one tensor for each list of weights.
    """

    def __init__(self, model: Module, flat: bool = False) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"the first argument must be an nn.Module, got {model!r:.60}")
        self._survey(model, flat, bundled=not flat)
        # A bundle takes for granted that its weights are distinct and make a matrix.
        if self.bundles and not (
            self._distinct and all(map(Tensor.is_filled, self.tensors.values()))
        ):
            self._survey(model, flat, bundled=False)
        if overrides(model, Module, "parameters"):
            self.positions(model.parameters(), "parameters() returns")

    def _survey(self, model: Module, flat: bool, bundled: bool) -> None:
        found, self.tensors = survey(model, flat, bundled)
        held = [part for part in found if part.reach < Reach.NAMED]
        self.objects = {
            p.path: p.thing for p in held if p.first == p.path and has_attributes(p.thing)
        }
        """The modules and the user's other objects, by path, but for those in `bundles`."""
        self.bundles: dict[str, list[Module]] = {p.path: p.thing for p in held if p.bundle}
        """Lists of neurons that differ only in their weights."""
        self._things = [part.thing for part in found]
        self._owners = self.objects | {p.path: p.thing for p in held if type(p.thing) is dict}
        self._owners |= {
            f"{path}.{i}": x for path, alike in self.bundles.items() for i, x in enumerate(alike)
        }
        self.arrays: dict[str, Part] = {}
        if not flat:
            self._layout = Layout(found, self.tensors)
            self.tensors = self._layout.tensors
            self.arrays = self._layout.renamed((p.path, p) for p in held if is_numeric(p.thing))
        rows = [row for tensor in self.tensors.values() for row in tensor.rows]
        self._distinct = ac.are_distinct_leaves(*rows)

    # What a file says of the model.

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor and array."""
        arrays = {name: part.thing.shape for name, part in self.arrays.items()}
        return {name: tensor.shape for name, tensor in self.tensors.items()} | arrays

    def read(self) -> Arrays:
        """A copy of each tensor and array."""
        weights = {name: x.read() for name, x in self.tensors.items()}
        return weights | {name: np.array(p.thing, order="C") for name, p in self.arrays.items()}

    def numbers(self) -> dict[str, Any]:
        """The numbers and results that the user's `forward` can read."""
        names = names_read(self._things)
        return {
            joined(path, key): entry
            for path, owner in self._owners.items()
            if type(owner) is not Neuron
            for key, item in (owner if isinstance(owner, dict) else attributes(owner)).items()
            if key in names and (entry := state.encoded(item))
        }

    def _everything(self) -> list[Value]:
        """The weights, tensor by tensor in order of name: the order of attributes can change."""
        return list(
            chain(*(row for name in sorted(self.tensors) for row in self.tensors[name].rows))
        )

    def positions(self, weights: Sequence[Value], holder: str) -> Any:
        """Where each weight comes in the model. A tied weight has the last of its places."""
        everything = self._everything()
        places = dict(zip(map(id, everything), range(len(everything)), strict=True))
        try:
            return np.fromiter(map(places.__getitem__, map(id, weights)), np.int64, len(weights))
        except KeyError:
            raise ValueError(f"{holder} weights that are not in the model's attributes") from None

    def ties(self) -> dict[str, str]:
        """Describe the weights of each tensor that come again later."""
        if self._distinct:
            return {}
        everything = self._everything()
        names = sorted(self.tensors)
        ends = np.cumsum([math.prod(self.tensors[name].shape) for name in names])
        places = self.positions(everything, "")
        ties = {}
        for name, leaps in zip(
            names, np.split(places - np.arange(len(places)), ends), strict=False
        ):
            if tied := np.count_nonzero(leaps):
                ties[name] = (
                    f"{tied} tied (pattern {zlib.crc32(leaps.astype('<i8').tobytes()):08x})"
                )
        return ties

    # Taking numbers in.

    def adopt(self, given: Mapping[str, Any]) -> None:
        """Take the numbers from any mapping of arrays, whatever gaps its numbering has."""
        if not isinstance(given, Mapping):
            raise TypeError(f"expected a dict of arrays, such as a state_dict; got {given!r:.60}")
        arrays = {str(name): _as_array(name, x) for name, x in given.items()}
        if arrays.keys() != self.shapes().keys():
            ours = dict(zip(ranked(self.shapes()), self.shapes(), strict=True))
            if ours.keys() == set(ranks := ranked(arrays)):
                arrays = {ours[rank]: x for rank, x in zip(ranks, arrays.values(), strict=True)}
        self.check(arrays, "the state")
        if self.ties():
            everything = self._everything()
            numbers = np.concatenate([arrays[name].ravel() for name in sorted(self.tensors)])
            if not np.array_equal(numbers, numbers[self.positions(everything, "")], equal_nan=True):
                raise ValueError("the state has different numbers for weights that the model ties")
        self.write(arrays)

    def check(self, arrays: Arrays, source: str) -> None:
        """Refuse arrays that `write` could not take."""
        shapes = {name: x.shape for name, x in arrays.items()}
        compare(_described(shapes), _described(self.shapes()), source)
        for name in self.tensors:
            if arrays[name].dtype.kind not in "biuf":
                raise ValueError(f"for {name} {source} has {arrays[name].dtype}, not real numbers")
        for name, part in self._changed(arrays):
            if not (has_attributes(part.owner) or isinstance(part.owner, (list, dict))):
                raise ValueError(
                    f"for {name} {source} has other numbers, and the model keeps that array where "
                    "it cannot be replaced. Keep it in an attribute"
                )

    def fillings(self, arrays: Arrays, plain: list[str], numbers: dict[str, Any]) -> list[Change]:
        """Find places for a file's `numbers`, and for arrays that the model has yet to make.

        `plain` names the arrays that are not weights. Afterwards `arrays` is fit for `check`.
        """
        changes = []
        if unknown := [name for name in plain if name not in self.arrays]:
            owners = {self._layout.name(path): thing for path, thing in self._owners.items()}
            for name in unknown:
                parent, _, key = name.rpartition(".")
                if parent in owners and state.is_replaceable(state.get(owners[parent], key)):
                    changes.append((owners[parent], key, arrays.pop(name)))
        shapes = self.shapes()
        for path, entry in numbers.items():
            parent, _, key = path.rpartition(".")
            if (name := self._layout.name(path)) in shapes and entry["results"]:
                # A running mean, say, which starts as a leaf or as floats and becomes results.
                shape = entry["form"] if isinstance(entry["form"], list) else -1
                arrays.setdefault(name, np.reshape(entry["numbers"], shape))
            elif parent in self._owners:
                held = state.get(self._owners[parent], key)
                if state.is_replaceable(held) and state.encoded(held) != entry:
                    changes.append((self._owners[parent], key, state.decoded(entry)))
        return changes

    def write(
        self, arrays: Arrays, changes: Iterable[Change] = (), undo: ExitStack | None = None
    ) -> None:
        """Set the weights, and replace the arrays: others may be using the present ones."""
        for name, tensor in self.tensors.items():
            if undo is not None:
                undo.callback(tensor.write, tensor.read())
            tensor.write(arrays[name])
        new = [(p.owner, p.key, np.array(arrays[name])) for name, p in self._changed(arrays)]
        for owner, key, item in chain(new, changes):
            if undo is not None:
                undo.callback(state.put, owner, key, state.get(owner, key))
            state.put(owner, key, item)

    def _changed(self, arrays: Arrays) -> list[tuple[str, Part]]:
        pairs = self.arrays.items()
        return [(n, p) for n, p in pairs if not np.array_equal(p.thing, arrays[n], equal_nan=True)]


def snapshot(model: Module) -> Callable[[], None]:
    """A function that puts back all that a file would hold now, unless the shapes have changed."""
    then = Contents(model)
    arrays, plain, numbers = then.read(), list(then.arrays), then.numbers()

    def restore() -> None:
        now = Contents(model)
        changes = now.fillings(arrays, plain, numbers)
        if {name: x.shape for name, x in arrays.items()} == now.shapes():
            now.write(arrays, changes)

    return restore


def compare(stored: Mapping[str, Any], ours: Mapping[str, Any], source: str = "the file") -> None:
    """Raise an error that names the first difference."""
    if stored != ours:
        for name in {**ours, **stored}:
            there, here = stored.get(name, "nothing"), ours.get(name, "nothing")
            if there != here:
                raise ValueError(f"for {name or 'the model'} {source} has {there}, not {here}")


def _as_array(name: str, x: Any) -> Array:
    if hasattr(x, "detach") and hasattr(x, "cpu"):  # PyTorch's, which NumPy may not take as it is.
        x = x.detach().cpu()
        x = x.double() if x.is_floating_point() else x
    array = np.asarray(x)
    if not is_numeric(array):
        raise TypeError(f"{name} must be an array of real numbers, got {x!r:.60}")
    return array


def is_numeric(thing: Any) -> bool:
    """Whether the thing is an array of real numbers."""
    return isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf"


def _described(shapes: dict[str, tuple[int, ...]]) -> dict[str, str]:
    return {name: f"shape {shape}" for name, shape in shapes.items()}
