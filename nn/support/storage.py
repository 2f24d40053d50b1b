"""Weights on disk, as safetensors: one float64 tensor for each list of weights, named by its path.

The file holds numbers and JSON only, so loading it runs no code.
"""

import json
import os
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import autograd_core as ac
from autograd_core import Value
from nn.module import Module, parts
from nn.optimizers import Optimizer
from nn.shuffling import Shuffler
from nn.support import checks

FORMAT = "autograd-core"
VERSION = "1"
_OPTIMIZER = "optimizer/"  # No path of attributes starts so.

Tensors = dict[str, Any]
FilePath = str | os.PathLike[str]


def save(model: Module, path: FilePath, *, optimizer: Optimizer | None = None) -> None:
    """Write the model's weights and, if given, its optimiser's state. It is all or nothing."""
    runs, modules = _survey(model)
    tensors = {name: ac.get_data(run) for name, run in runs.items()}
    metadata = {"format": FORMAT, "version": VERSION, "modules": json.dumps(modules)}
    if optimizer is not None:
        rng = optimizer.shuffler.rng
        tensors |= _optimizer_tensors(optimizer, runs)
        metadata["optimizer"] = json.dumps(
            {
                **_identity(optimizer),
                "options": optimizer.options(),
                "steps": optimizer.steps,
                "seed": optimizer.shuffler.seed,
                "rng": None if rng is None else rng.bit_generator.state,
            },
            default=lambda array: array.tolist(),
        )
    ac.files.replace(path, safetensors.numpy.save(tensors, metadata))


def load(model: Module, path: FilePath, *, optimizer: Optimizer | None = None) -> None:
    """Read what `save` wrote into a model, and optimiser, of the same architecture.

    If anything does not match, the error names it and nothing is changed.
    """
    runs, modules = _survey(model)
    try:
        tensors, metadata = _read(path)
        stored = {name: x for name, x in tensors.items() if not name.startswith(_OPTIMIZER)}
        _compare(_forms(stored), {name: f"{len(run)} float64" for name, run in runs.items()})
        _compare(json.loads(metadata["modules"]), modules)
        resumed = {} if optimizer is None else _resumed(optimizer, runs, tensors, metadata)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = error if type(error) is ValueError else f"its metadata is damaged ({error!r})"
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from None
    for name, run in runs.items():
        ac.set_data(run, tensors[name])
    for name, setting in resumed.items():
        setattr(optimizer, name, setting)


def _survey(model: Module) -> tuple[dict[str, list[Value]], dict[str, str]]:
    """The model's lists of weights, and the settings of its modules, by path."""
    if not isinstance(model, Module):
        raise TypeError(f"the first argument must be an nn.Module, got {model!r:.60}")
    runs, modules = {}, {}
    for name, part in parts(model):
        if not isinstance(part, Module):
            if name in runs:
                raise ValueError(f"two of the model's weights have the same path, {name}")
            runs[name] = part if isinstance(part, list) else [part]
        elif settings := part.settings():
            modules[name] = ", ".join(f"{key}={choice!r}" for key, choice in settings.items())
    if not runs:
        raise ValueError(f"{model!r:.60} has no weights")
    if type(model).parameters is not Module.parameters:
        _positions(model.parameters(), runs, "parameters() returns")
    return runs, modules


def _positions(weights: list[Value], runs: dict[str, list[Value]], holder: str) -> Any:
    """Where each weight comes in the model, by path: the order of attributes can change."""
    everything = list(chain.from_iterable(runs[name] for name in sorted(runs)))
    positions = dict(zip(everything, range(len(everything)), strict=True))
    try:
        return np.fromiter(map(positions.__getitem__, weights), np.int64, len(weights))
    except KeyError:
        raise ValueError(f"{holder} weights that are not in the model's attributes") from None


def _identity(optimizer: Optimizer) -> dict[str, str]:
    """What must be the same in an optimiser that resumes from this one."""
    scheduled = "none" if optimizer.schedule is None else "one"
    return {"the optimiser": type(optimizer).__name__, "the schedule": scheduled}


def _optimizer_tensors(optimizer: Optimizer, runs: dict[str, list[Value]]) -> Tensors:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an nn.Optimizer, got {optimizer!r:.60}")
    tensors = {
        "weights": _positions(optimizer.params, runs, "the optimiser holds"),
        "state": optimizer.state,
        "groups": optimizer.settings,
    }
    return {
        _OPTIMIZER + name: np.ascontiguousarray(x) for name, x in tensors.items() if x is not None
    }


def _resumed(
    optimizer: Optimizer, runs: dict[str, list[Value]], tensors: Tensors, metadata: dict[str, str]
) -> dict[str, Any]:
    """The attributes that make `optimizer` the one that was saved."""
    if "optimizer" not in metadata:
        raise ValueError("it was saved without an optimiser")
    saved, identity = json.loads(metadata["optimizer"]), _identity(optimizer)
    _compare({key: saved[key] for key in identity}, identity)
    # The rate is part of the run, as a callback may have changed it. The rest must be as given.
    options = json.loads(json.dumps(optimizer.options(), default=float))
    lr = options["lr"] = checks.amount("lr", saved["options"]["lr"])
    _compare(saved["options"], options)
    ours = _optimizer_tensors(optimizer, runs)
    _compare(_forms({n: x for n, x in tensors.items() if n.startswith(_OPTIMIZER)}), _forms(ours))
    if not np.array_equal(tensors[_OPTIMIZER + "weights"], ours[_OPTIMIZER + "weights"]):
        raise ValueError("its optimiser holds other weights than this one, or in another order")
    shuffler = Shuffler()
    if saved["rng"] is not None:
        kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
        bits = kinds[saved["rng"]["bit_generator"]]()
        bits.state = saved["rng"]
        shuffler.seed, shuffler.rng = saved["seed"], np.random.Generator(bits)
    return {
        "lr": lr,
        "steps": checks.count("steps", saved["steps"], least=0),
        "state": tensors[_OPTIMIZER + "state"],
        "settings": tensors.get(_OPTIMIZER + "groups"),
        "shuffler": shuffler,
    }


def _forms(tensors: Tensors) -> dict[str, str]:
    form = cache(lambda shape, dtype: f"{' x '.join(map(str, shape))} {dtype}")  # NumPy is slow.
    return {name: form(x.shape, x.dtype) for name, x in tensors.items()}


def _compare(stored: dict[str, Any], ours: dict[str, Any]) -> None:
    """Raise an error that names the first difference."""
    if stored != ours:
        for name in ours | stored:
            there, here = stored.get(name, "nothing"), ours.get(name, "nothing")
            if there != here:
                raise ValueError(f"for {name or 'the model'} the file has {there}, not {here}")


def _read(path: FilePath) -> tuple[Tensors, dict[str, str]]:
    with open(path, "rb"):  # Python's errors for a missing file or a folder are the clearer.
        pass
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError("it is a safetensors file, but not one that nn.save wrote")
            if metadata.get("version") != VERSION:
                raise ValueError(
                    f"it has format version {metadata.get('version')}, "
                    f"and this release reads version {VERSION}"
                )
            return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is truncated, or not a safetensors file ({error})") from None
