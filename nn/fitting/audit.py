"""Make sure that the weights that a model uses are the ones that train, and can be saved."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import autograd_core as ac
from autograd_core import Value
from nn.module import Module
from nn.optimizers import Optimizer
from nn.support.code import overrides
from nn.support.memo import recall
from nn.support.parts import Reach, parts, weights_of

_NEW_OPTIMIZER = "make a new optimiser too"


class Auditor:
    """Refuses a set-up that would leave weights behind: now, and whenever the set-up changes."""

    def __init__(self, model: Any, loss: Any, optimizer: Optimizer) -> None:
        self._model, self._loss, self._optimizer = model, loss, optimizer
        self._passed: list[Sequence[Value]] = recall(model, "audit", None, lambda _: [[], []])

    def check(self, captured: list[Value], began: int | None = None) -> None:
        """`captured` lists the `Value`s that the loss of a row depends on.

        Weights that the model has made since the serial `began` are refused too.
        """
        involved: list[Sequence[Value]] = [captured, tuple(self._optimizer.params)]
        if not all(map(ac.identical, involved, self._passed, strict=False)):
            leaves = ac.leaves(captured)
            _audit(self._model, self._loss, self._optimizer, leaves)
            if began is not None:
                _require_older(self._model, leaves, began)
            self._passed[:] = involved


def _require_older(model: Any, leaves: list[Value], serial: int) -> None:
    """Refuse weights that the model made while it was recorded, which no optimiser can hold."""
    made = _ids(x for x in leaves if x.serial > serial and not isinstance(x, ac.Datum))
    if made and (made := made & _ids(weights_of(model, Reach.NAMED))):
        raise ValueError(
            f"the model made {len(made)} weight(s) when it was first called, which the "
            "optimiser lacks. Call the model once before making the optimiser"
        )


def _audit(model: Any, loss: Any, optimizer: Optimizer, leaves: list[Value]) -> None:
    found = list(parts(model, Reach.NAMED, bundled=Module))
    own = [x for part in found if part.reach < Reach.NAMED for x in part.lists()]
    if isinstance(model, Module) and overrides(model, Module, "parameters"):
        own.append(model.parameters())
    if leaves and _include([optimizer.params], leaves) and _include(own, leaves):
        return
    used, trained, held = _ids(leaves), _ids(optimizer.params), _ids(*own)
    if used.isdisjoint(trained):
        raise ValueError(
            "the optimiser holds none of the weights that this model uses. If the model "
            f"was made again, as by running a notebook cell twice, {_NEW_OPTIMIZER}"
        )
    used -= _ids(x for x in leaves if isinstance(x, ac.Datum))
    named = _ids(*(part.weights for part in found if part.reach == Reach.NAMED))
    of_loss = _ids(weights_of(loss, Reach.NAMED)) - held - named
    gone, untrained = trained - used - held - named - of_loss, used - trained - of_loss
    if gone and untrained:
        raise ValueError(
            f"the optimiser holds {len(gone)} weight(s) that are not in the model, and lacks "
            f"{len(untrained)} that are. If a layer was replaced, {_NEW_OPTIMIZER}"
        )
    strays = used - held - of_loss - (named & trained)
    if strays and isinstance(model, Module):
        stray = next(x for x in leaves if id(x) in strays)
        names = (f"`{p.key}`" for p in found if id(stray) in _ids(p.weights))
        raise ValueError(
            f"the model uses {next(names, stray)}, which it does not hold, so that parameters() "
            "leaves it out. Keep it in an attribute of the model or, if it is no weight, make it "
            "a plain number or an ac.Datum"
        )


def _include(lists: Sequence[Sequence[Value]], leaves: list[Value]) -> bool:
    """Whether all the leaves are in the lists. Sets are far slower to tell."""
    members = ac.leaves(chain(*lists))
    return ac.identical(members, leaves) or len(ac.leaves(members + leaves)) == len(members)


def _ids(*groups: Iterable[Value]) -> set[int]:
    return set(map(id, chain(*groups)))
