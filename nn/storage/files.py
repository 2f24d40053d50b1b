"""`save` and `load`. A file holds numbers and JSON only, so loading it runs none of its code."""

import json
import os
import warnings
from contextlib import ExitStack
from typing import Any

import numpy as np

import autograd_core as ac
from nn.module import Module
from nn.optimizers import Optimizer
from nn.storage import container, resuming
from nn.storage.behaviour import behaviours, require_same
from nn.storage.container import FilePath
from nn.storage.tensors import Arrays, Contents, compare
from nn.support import columns
from nn.support.parts import Reach, weights_of


def save(
    model: Module, path: FilePath, *, optimizer: Optimizer | None = None, dtype: Any = np.float64
) -> None:
    """Write the model's `state_dict` and, if given, its optimiser's state. It is all or nothing.

    `dtype` is that of the weights: float64, or float32 for half the size.
    """
    contents = _contents(model)
    tensors = contents.read()
    if np.dtype(dtype) not in (np.float64, np.float32):
        raise ValueError(f"dtype must be float64 or float32, got {dtype!r:.60}")
    with np.errstate(over="raise", under="ignore"):
        tensors |= {name: tensors[name].astype(dtype, copy=False) for name in contents.tensors}
    facts = {
        "modules": _settings(contents),
        "ties": contents.ties(),
        "functions": behaviours(contents.objects),
        "arrays": sorted(contents.arrays),
        "numbers": contents.numbers(),
        "columns": dict(columns.known_to(model)),
    }
    metadata = {key: json.dumps(fact, sort_keys=True) for key, fact in facts.items()}
    if optimizer is not None:
        tensors |= resuming.tensors_of(optimizer, contents)
        metadata["optimizer"] = resuming.metadata_of(optimizer)
    container.write(path, tensors, metadata)


def load(model: Module, path: FilePath, *, optimizer: Optimizer | None = None) -> None:
    """Read what `save` wrote, or PyTorch's safetensors, into a model of the same architecture.

    If anything does not match, the error names it and nothing is changed.
    """
    if not isinstance(model, Module):
        raise TypeError(f"the first argument must be an nn.Module, got {model!r:.60}")
    try:
        tensors, metadata = container.read(path)
        contents = _contents(model, flat=metadata is not None and metadata["version"] == "1")
        resumed, noise = {}, None
        if metadata is not None:
            compare(json.loads(metadata["modules"]), _settings(contents))
        if optimizer is not None:
            resumed = resuming.resumed(optimizer, contents, tensors, metadata or {})
            noise = resuming.noise_state(metadata or {})
        stored = {name: x for name, x in tensors.items() if not name.startswith(resuming.PREFIX)}
        if metadata is None:
            contents.adopt(stored)
        elif metadata["version"] == "1":
            _load_version_1(model, contents, stored)
        else:
            _load_version_2(model, contents, stored, metadata)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = error if type(error) is ValueError else f"its metadata is damaged ({error!r})"
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from None
    for name, setting in resumed.items():
        setattr(optimizer, name, setting)
    if noise is not None:
        ac.random.set_state(noise)


def _load_version_1(model: Module, contents: Contents, stored: Arrays) -> None:
    contents.check(stored, "the file")
    if left := len(weights_of(model, Reach.HELD)) - len(weights_of(model, Reach.ATTRIBUTES)):
        message = f"a file of version 1 lacks the {left} weight(s) held in closures and the like"
        warnings.warn(f"{message}, so those stay as they are", stacklevel=3)
    contents.write(stored)


def _load_version_2(
    model: Module, contents: Contents, stored: Arrays, metadata: dict[str, str]
) -> None:
    changes = contents.fillings(
        stored, json.loads(metadata["arrays"]), json.loads(metadata["numbers"])
    )
    contents.check(stored, "the file")
    compare(json.loads(metadata["ties"]), contents.ties())
    functions, names = json.loads(metadata["functions"]), json.loads(metadata["columns"])
    with ExitStack() as undo:
        contents.write(stored, changes, undo if functions else None)
        if functions:  # Only now, as they may read the weights.
            require_same(functions, behaviours(contents.objects))
        undo.pop_all()
    columns.remember(model, names)


def _contents(model: Module, flat: bool = False) -> Contents:
    contents = Contents(model, flat)
    if not (contents.tensors or contents.arrays):
        raise ValueError(f"{model!r:.60} has no weights")
    return contents


def _settings(contents: Contents) -> dict[str, str]:
    """The settings of the model's modules, by path."""
    found = {path: _text(x) for path, x in contents.objects.items() if isinstance(x, Module)}
    for path, alike in contents.bundles.items():
        found |= dict.fromkeys([f"{path}.{i}" for i in range(len(alike))], _text(alike[0]))
    return {path: text for path, text in found.items() if text}


def _text(module: Module) -> str:
    return ", ".join(f"{key}={choice!r}" for key, choice in module.settings().items())
