"""`Module`: a function of one sample that owns its weights."""

import dataclasses
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from autograd_core import Value
from nn.support.data import Array, eagerly, flat, shaped, table

EAGER_ROWS = 100
"""Up to this many rows, running a model is quicker than recording it."""


class _Calls(threading.local):
    inside = False  # Whether this thread is within a model's forward pass.


_calls = _Calls()


class Module:
    """The base of all models. Keep the weights in attributes, and write `forward` for one sample.

    In pictures a call is one box, titled `name`. Without a name, the outermost call is titled
    "sample", and the others by their class.
    """

    name = ""

    def forward(self, x: Any) -> Any:
        """The output for one sample: a `Value`, or a sequence of them."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x)")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inside = _calls.inside
        try:
            _calls.inside = True
            with ac.scope(self.name or (type(self).__name__ if inside else "sample")):
                return self.forward(*args, **kwargs)
        finally:
            _calls.inside = inside

    def parameters(self) -> list[Value]:
        """The leaf `Value`s in this module's attributes, containers and submodules, each once."""
        found: list[Value] = []
        for _, part in parts(self):
            if not isinstance(part, Module):
                found += part if isinstance(part, list) else [part]
        return ac.leaves(found)

    def named_parameters(self) -> list[tuple[str, Value]]:
        """The same, each with the path that leads to it, such as "layers.0.neurons.2.w.1"."""
        names: dict[Value, str] = {}
        for path, part in parts(self):
            if isinstance(part, Value):
                names.setdefault(part, path)
            elif isinstance(part, list):
                for i, weight in enumerate(part):
                    names.setdefault(weight, f"{path}.{i}")
        return [(name, weight) for weight, name in names.items()]

    def zero_grad(self) -> None:
        """Set the gradient of every parameter to 0."""
        ac.set_grad(self.parameters(), 0.0)

    def settings(self) -> dict[str, Any]:
        """The choices that shape this module's output, weights aside. `load` compares them."""
        return {}

    def predict(self, X: Any) -> Array:
        """The output for each row of `X`: shape (rows, outputs), or (rows,) for a bare `Value`."""
        inputs = table(X, "X")
        rows, x_shape = inputs.reshape(len(inputs), -1), inputs.shape[1:]
        y_shape: list[int] = []

        def outputs(row: NDArray[Any]) -> list[Any]:
            result = np.asarray(self(shaped(row, x_shape)), object)
            y_shape[:] = result.shape
            return flat(result)

        if len(rows) > EAGER_ROWS:
            results = ac.compile(outputs, rows[0], strict=False, cache=True)(rows)
        else:
            results = eagerly(outputs, rows)
        return np.reshape(results, (len(rows), *y_shape))


Part = Module | Value | list[Value]


def parts(root: Module) -> Iterator[tuple[str, Part]]:
    """Each module, lone weight and list of weights under `root`, depth first, with its path.

    Lists come whole, so that a million weights do not take a million steps of Python.
    """
    seen: dict[int, object] = {}  # Holding each thing keeps its id from being reused.
    stack: list[tuple[str, Any]] = [("", root)]
    while stack:
        path, thing = stack.pop()
        if isinstance(thing, Value):
            if not thing.op:
                yield path, thing
        elif id(thing) not in seen:
            seen[id(thing)] = thing
            if type(thing) is list and 0 < len(thing) == len(ac.leaves(thing)):
                yield path, thing
                continue
            if isinstance(thing, Module):
                yield path, thing
            prefix, contents = path and path + ".", _contents(thing, path)
            stack += [(f"{prefix}{k}", x) for k, x in contents if type(x) not in _ATOMS][::-1]


# What holds no weights, and is too common to look into. `ac.sum` may be a compiled function.
_ATOMS = frozenset([bool, int, float, str, type(None), FunctionType, type(ac.sum), ac.Op])


def _contents(thing: Any, path: str) -> Any:
    """The keys and items of a container; nothing for anything else."""
    if isinstance(thing, (Module, SimpleNamespace)):
        state: Any = object.__getstate__(thing) or {}  # With slots, a pair of dicts.
        return (state if isinstance(state, dict) else state[1] | (state[0] or {})).items()
    if isinstance(thing, (list, tuple, deque)):
        return enumerate(thing)
    if isinstance(thing, Mapping):
        return thing.items()
    if isinstance(thing, np.ndarray) and thing.dtype == object:
        return enumerate(np.atleast_1d(thing).tolist())
    if dataclasses.is_dataclass(type(thing)):
        return [(field.name, getattr(thing, field.name)) for field in dataclasses.fields(thing)]
    if isinstance(thing, (set, frozenset)) and any(isinstance(x, (Value, Module)) for x in thing):
        raise TypeError(f"{path} is a set, which gives its weights no fixed order. Use a list")
    return ()
