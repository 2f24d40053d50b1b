"""Tell the user's own functions apart. A file holds no code, so it holds what they compute."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

import autograd_core as ac
from nn.functions import STOCK
from nn.layers import Layer, Neuron, Sequential
from nn.module import Module
from nn.support import modes
from nn.support.code import used_names
from nn.support.data import flat
from nn.support.parts import attributes, parts

PROBES = [-130.0, -7.3, -2.1, -1.2, -0.6, 0.2, -0.05, 0.01, 0.9, 2.7, 11.0, 140.0]

Behaviour = dict[str, Any]


def behaviours(objects: dict[str, Any]) -> dict[str, Behaviour]:
    """By path, what each function that these modules call is named, and what it computes."""
    functions = {
        f"{path}.{key}".lstrip("."): f
        for path, module in objects.items()
        for key, f in _called(module).items()
    }
    distinct = {id(f): f for f in functions.values()}
    found = {key: _behaviour(f) for key, f in distinct.items()}
    return {path: found[id(f)] for path, f in functions.items()}


def require_same(stored: dict[str, Behaviour], ours: dict[str, Behaviour]) -> None:
    """Refuse a function that computes something else or, if that is unknown, has another name."""
    for path in sorted(stored.keys() & ours.keys()):
        there, here = stored[path], ours[path]
        if there["results"] and here["results"]:
            a, b = np.array(there["results"]), np.array(here["results"])
            same = a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
        else:
            same = there["name"] == here["name"]
        if not same:
            raise ValueError(
                f"for {path} the file has a function, {there['name']}, that computes something "
                f"else than the model's, {here['name']}"
            )


def _called(module: Any) -> dict[str, Any]:
    """The functions that a module holds and calls, unless its settings name them."""
    found = {}
    if isinstance(module, (Neuron, Layer)):
        for key in "activation", "summation", "competition":
            if (f := getattr(module, key, None)) is not None and id(f) not in STOCK:
                found[key] = f
    elif isinstance(module, Sequential):
        found = {f"layers.{i}": f for i, f in enumerate(module.layers)}
    elif isinstance(module, Module):
        names = used_names(type(module))
        found = {key: f for key, f in attributes(module).items() if key in names and callable(f)}
    # A module with weights is told by those.
    return {k: f for k, f in found.items() if not (isinstance(f, Module) and _has_weights(f))}


def _has_weights(module: Module) -> bool:
    return any(part.weights for part in parts(module))


def _behaviour(f: Callable[..., Any]) -> Behaviour:
    def of_numbers(xs: Any) -> list[Any]:
        return [y for x in xs for y in flat(ac.capturing(f)(x))]

    def of_lists(xs: Any) -> list[Any]:
        lists = [list(xs[start : start + 4]) for start in range(0, len(xs), 4)]
        return [y for some in lists for y in flat(ac.capturing(f)(some))]

    results: list[float] = []
    state = ac.random.get_state()
    if isinstance(f, (FunctionType, MethodType, partial, ac.Op)):
        for trial in of_numbers, of_lists:
            with suppress(Exception), modes.evaluating(f), np.errstate(all="ignore"):
                ac.compile(trial, PROBES)  # Refuses one that keeps state, or draws elsewhere.
                outputs = trial([ac.Value(x) for x in PROBES])
                results += [y.data if isinstance(y, ac.Value) else y for y in outputs]
    if ac.random.get_state() != state:  # One that draws is told by its name.
        ac.random.set_state(state)
        results = []
    return {"name": getattr(f, "__name__", type(f).__name__), "results": results}
