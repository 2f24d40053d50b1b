"""A module's two modes, training and evaluation."""

import inspect
import operator
import threading
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from nn.support.code import overrides
from nn.support.parts import Holder, Part, Reach, parts


class _Thread(threading.local):
    evaluating = False


any_custom = False
"""Whether any class so far switches modes in a way of its own. If not, `evaluated` is enough."""

_thread = _Thread()
# Where it met `vars`, the compiler would have to watch every attribute of a model.
_attributes = operator.attrgetter("__dict__")


class Switchable(Holder):
    """The part of `Module` that knows its mode."""

    def __init_subclass__(cls, **options: Any) -> None:
        global any_custom
        super().__init_subclass__(**options)
        if any(
            getattr(cls, x) is not getattr(Switchable, x) for x in ("train", "eval", "training")
        ):
            any_custom = True

    @property
    def training(self) -> Any:
        """Whether the module is in training mode, as it is at first, or in evaluation mode."""
        mode = _attributes(self).get("training", True)
        return False if _thread.evaluating and mode is True else mode

    @training.setter
    def training(self, mode: Any) -> None:
        _attributes(self)["training"] = mode

    def train(self, mode: bool = True) -> Self:
        """Put this module and those in it in training mode or, given False, evaluation mode."""
        if not isinstance(mode, bool):
            raise TypeError(f"train takes True or False, got {mode!r:.60}. To learn, use nn.fit")
        for part in parts(self, closed=lambda thing: _is_custom(thing, "train"), bundled=Holder):
            for module in _modules_at(part) if part.path == part.first else ():
                if module is not self and _is_custom(module, "train"):
                    module.train(mode)
                else:
                    _set(module, mode)
        return self

    def eval(self) -> Self:
        """Put this module and those in it in evaluation mode."""
        switch(self, False)
        return self


def _set(module: Switchable, mode: Any) -> None:
    object.__setattr__(module, "training", mode)  # It may be a frozen dataclass.


def switch(model: Any, mode: bool) -> None:
    """Set the mode of a module, or of those that a function uses."""
    if isinstance(model, Switchable):
        train = model.train if _is_custom(model, "train") else partial(Switchable.train, model)
        train(mode)
        return
    for part in parts(model, Reach.NAMED, closed=lambda thing: isinstance(thing, Switchable)):
        if isinstance(part.thing, Switchable):
            switch(part.thing, mode)


def _is_custom(thing: Any, method: str) -> bool:
    """Whether the method is overridden, and not by another job of that name: train(X, y), say."""
    if not (isinstance(thing, Switchable) and overrides(thing, Switchable, method)):
        return False
    own = getattr(thing, method)
    wanted = ["mode"] if method == "train" else []
    # An annotation may name what only a type checker imports.
    signature = callable(own) and inspect.signature(own, annotation_format=Format.STRING)
    return bool(signature and list(signature.parameters) == wanted)


def _switch_themselves(members: list[Switchable]) -> bool:
    return any_custom and any(
        _is_custom(module, "train")
        or _is_custom(module, "eval")
        or type(module).training is not Switchable.training
        for module in members
    )


def modules(model: Any) -> list[Switchable]:
    """The modules in a module, itself included, or those that a function uses."""
    found = parts(
        model, Reach.HELD if isinstance(model, Switchable) else Reach.NAMED, bundled=Holder
    )
    return [module for part in found for module in _modules_at(part)]


def _modules_at(part: Part) -> list[Switchable]:
    things = part.thing if part.bundle else [part.thing]
    return [thing for thing in things if isinstance(thing, Switchable)]


@contextmanager
def _restoring(members: list[Switchable]) -> Iterator[None]:
    """Leave each module in the mode that it is in now."""
    before = [module.training for module in members]
    try:
        yield
    finally:
        for module, mode in zip(members, before, strict=True):
            if module.training is not mode:
                _set(module, mode)


@contextmanager
def training(model: Any) -> Iterator[None]:
    """Hold a model in training mode."""
    members = modules(model)
    with _restoring(members):
        if _switch_themselves(members) or any(module.training is False for module in members):
            switch(model, True)
        yield


def resume_training(model: Any) -> None:
    """Go back to training mode, if the whole model has been taken out of it."""
    if isinstance(model, Switchable) and model.training is False:
        switch(model, True)


def evaluated(f: Callable[[Any], Any], x: Any) -> Any:
    """`f(x)`, while this thread sees every module in evaluation mode."""
    with _seen_evaluating():
        return f(x)


@contextmanager
def _seen_evaluating() -> Iterator[None]:
    before, _thread.evaluating = _thread.evaluating, True
    try:
        yield
    finally:
        _thread.evaluating = before


def is_evaluating() -> bool:
    """Whether this thread sees every module in evaluation mode."""
    return _thread.evaluating


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Hold a model in evaluation mode.

    As a rule only this thread sees that, so threads can share a model, and no module is visited.
    """
    members = modules(model) if any_custom else []
    if _switch_themselves(members):
        was_training = members[0].training is True
        with _restoring(members):
            try:
                if _is_custom(model, "eval"):
                    model.eval()
                else:
                    switch(model, False)
                yield
            finally:
                switch(model, was_training)
    else:
        with _seen_evaluating():
            yield
