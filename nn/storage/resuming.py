"""An optimiser in a file: all that a resumed run needs to equal an unbroken one."""

import json
from typing import Any

import numpy as np

import autograd_core as ac
from nn.optimizers import Optimizer
from nn.shuffling import Shuffler
from nn.storage.tensors import Arrays, Contents, compare, is_numeric
from nn.support import checks

PREFIX = "optimizer/"  # No path of attributes starts so.
_OWN = "own/"


def tensors_of(optimizer: Optimizer, contents: Contents) -> Arrays:
    """Which weights the optimiser holds, and its numbers for each."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an nn.Optimizer, got {optimizer!r:.60}")
    tensors = {
        "weights": contents.positions(optimizer.params, "the optimiser holds"),
        "state": optimizer.state,
        "groups": optimizer.settings,
        **{_OWN + name: x for name, x in _own_arrays(optimizer).items()},
    }
    return {PREFIX + name: np.ascontiguousarray(x) for name, x in tensors.items() if x is not None}


def metadata_of(optimizer: Optimizer) -> str:
    """The rest of it, as JSON."""
    rng = optimizer.shuffler.rng
    facts = {
        **_identity(optimizer),
        "options": optimizer.options(),
        "steps": optimizer.steps,
        "seed": optimizer.shuffler.seed,
        "rng": None if rng is None else rng.bit_generator.state,
    }
    if (noise := ac.random.get_state()) != optimizer.shuffler.quiet_at:
        facts["noise"] = noise
    return json.dumps(facts, default=lambda array: array.tolist(), sort_keys=True)


def resumed(
    optimizer: Optimizer, contents: Contents, tensors: Arrays, metadata: dict[str, str]
) -> dict[str, Any]:
    """The attributes that make `optimizer` the one that was saved."""
    if "optimizer" not in metadata:
        raise ValueError("it was saved without an optimiser")
    saved, identity = json.loads(metadata["optimizer"]), _identity(optimizer)
    compare({key: saved[key] for key in identity}, identity)
    # The rate is part of the run, as a callback may have changed it. The rest must be as given.
    options = json.loads(json.dumps(optimizer.options(), default=float))
    lr = options["lr"] = checks.amount("lr", saved["options"]["lr"])
    compare(saved["options"], options)
    ours = tensors_of(optimizer, contents)
    own = {name: PREFIX + _OWN + name for name in _own_arrays(optimizer)}
    if metadata["version"] == "1":  # It has none of them.
        ours, own = {name: x for name, x in ours.items() if name not in own.values()}, {}
    compare(_forms({n: x for n, x in tensors.items() if n.startswith(PREFIX)}), _forms(ours))
    if not np.array_equal(tensors[PREFIX + "weights"], ours[PREFIX + "weights"]):
        raise ValueError("its optimiser holds other weights than this one, or in another order")
    shuffler = Shuffler()
    if "noise" in saved:
        shuffler.quiet_at = None
    if saved["rng"] is not None:
        kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
        bits = kinds[saved["rng"]["bit_generator"]]()
        bits.state = saved["rng"]
        shuffler.seed, shuffler.rng = saved["seed"], np.random.Generator(bits)
    return {
        "lr": lr,
        "steps": checks.count("steps", saved["steps"], least=0),
        "state": tensors[PREFIX + "state"],
        "settings": tensors.get(PREFIX + "groups"),
        "shuffler": shuffler,
        **{name: tensors[key].reshape(getattr(optimizer, name).shape) for name, key in own.items()},
    }


def noise_state(metadata: dict[str, str]) -> int:
    """Where `ac.random` was when the optimiser was saved. A run with no noise leaves it alone."""
    present = ac.random.get_state()
    saved: int = json.loads(metadata["optimizer"]).get("noise", present)
    ac.random.set_state(saved)  # Only to check it.
    ac.random.set_state(present)
    return saved


def _own_arrays(optimizer: Optimizer) -> Arrays:
    """The arrays in which a subclass keeps state of its own."""
    found = vars(optimizer).items()
    return {name: x for name, x in found if is_numeric(x) and name not in ("state", "settings")}


def _identity(optimizer: Optimizer) -> dict[str, str]:
    """What must be the same in an optimiser that resumes from this one."""
    scheduled = "none" if optimizer.schedule is None else "one"
    return {"the optimiser": type(optimizer).__name__, "the schedule": scheduled}


def _forms(tensors: Arrays) -> dict[str, str]:
    return {name: f"{' x '.join(map(str, x.shape))} {x.dtype}" for name, x in tensors.items()}
