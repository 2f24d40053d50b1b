"""`Module`: a function of one sample that owns its weights."""

import threading
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.support import columns, modes
from nn.support.code import overrides
from nn.support.data import Array
from nn.support.parts import each_once, holds, parts
from nn.support.replaying import predict


class _Calls(threading.local):
    inside = False  # Whether this thread is within a model's forward pass.


_calls = _Calls()


class Module(modes.Switchable):
    """The base of all models. Keep the weights in attributes, and write `forward` for one sample.

    In pictures a call is one box, titled `name`. Without a name, the outermost call is titled
    "sample", and the others by their class.
    """

    name = ""
    _columns: columns.Names = MappingProxyType(
        {}
    )  # The names in the DataFrames that it was fitted on.

    def forward(self, x: Any) -> Any:
        """The output for one sample: a `Value`, or a sequence of them."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x)")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._columns and args:
            args = columns.sample_by_name(args[0], self._columns), *args[1:]
        inside = _calls.inside
        try:
            _calls.inside = True
            with ac.scope(self.name or (type(self).__name__ if inside else "sample")):
                return ac.capturing(self.forward)(*args, **kwargs)
        finally:
            _calls.inside = inside

    def parameters(self) -> list[Value]:
        """The leaf `Value`s that this module holds, however deep, each once."""
        return each_once(_lists_of_weights(self))

    def named_parameters(self) -> list[tuple[str, Value]]:
        """The same, each with the path that leads to it, such as "layers.0.neurons.2.w.1"."""
        named: dict[int, tuple[str, Value]] = {}
        for part in parts(self):
            for index, weight in zip(np.ndindex(part.shape), part.weights, strict=False):
                named.setdefault(weight.serial, (".".join([part.path, *map(str, index)]), weight))
        return list(named.values())

    def zero_grad(self) -> None:
        """Set the gradient of every parameter to 0."""
        own = overrides(self, Module, "parameters")
        for weights in [self.parameters()] if own else _lists_of_weights(self):
            ac.set_grad(weights, 0.0)

    def settings(self) -> dict[str, Any]:
        """The choices that shape this module's output, weights aside. `load` compares them."""
        return {}

    def predict(self, X: Any) -> Any:
        """The output for each row of `X`: shape (rows, outputs), or (rows,) for a bare `Value`.

        Outputs that differ in length, as the rows may, come as a list of arrays.
        """
        return predict(self, X, self._columns)

    def state_dict(self) -> dict[str, Array]:
        """A copy of the weights and arrays, named and shaped as in PyTorch."""
        from nn.storage.tensors import Contents  # It knows the layers, which build on this class.

        return Contents(self).read()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the numbers from a `state_dict`, ours or PyTorch's. A mismatch changes nothing."""
        from nn.storage.tensors import Contents

        Contents(self).adopt(state)


def _lists_of_weights(model: Module) -> Iterator[list[Value]]:
    def lists_its_own(thing: Any) -> bool:
        own = isinstance(thing, Module) and overrides(thing, Module, "parameters")
        return own and not holds(thing, model)

    for part in parts(model, closed=lists_its_own, bundled=Module):
        if lists_its_own(part.thing):
            yield ac.leaves(part.thing.parameters())
        else:
            yield from part.lists()


def inner(module: Module) -> Any:
    """What a layer calls to run a module inside a scope that the layer has opened for it."""
    return ac.capturing(module.forward if type(module).__call__ is Module.__call__ else module)
