"""Pickle and deep-copy graphs of any depth, though `pickle` and `copy` recurse.

A node's reduction starts with a list of its ancestors, oldest first. By the time each of those is
reached, its operands are in the pickler's memo, so nothing recurses more than a level, and values
that are pickled together still share their nodes.
"""

import copyreg
import sys
import threading
import weakref
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from autograd_core import modes

if TYPE_CHECKING:
    from autograd_core.op import Op
    from autograd_core.value import Value

_local = threading.local()


class _Progress:
    """Which nodes one pickler has seen, by serial. Only that pickler's memo keeps this alive."""

    def __init__(self) -> None:
        self.listed: set[int] = set()
        self.awaited: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def reduce(node: Value, base: type) -> tuple[Any, ...]:
    """The reduction of a node, as `pickle` and `copy.deepcopy` want it."""
    if type(node) is base and node.rule is None and node.scope is None:  # A model has millions.
        return restore_leaf, (base, node.data, node.grad, node.label)
    return restore, (_prelude(node), *_fields(node)), _extras(node, base)


def shallow_copy(node: Value, base: type) -> Value:
    """A new node with the same operands."""
    twin = restore(None, *_fields(node))
    for attributes in _extras(node, base) or ():
        for name, attribute in (attributes or {}).items():
            object.__setattr__(twin, name, attribute)
    return twin


def restore(
    prelude: object,
    kind: type[Value],
    data: float,
    grad: float,
    label: str,
    op: Op | None,
    scope: modes.Scope | None,
    was_outdated: bool,
    operands: tuple[Any, ...],
    slopes: tuple[float | None, ...],
) -> Value:
    """Rebuild a node. Saved pickles fix this name and these parameters."""
    with modes.switched(grad=True, detector=None) if modes.OPEN else nullcontext():
        node = kind._rebuilt(op, data, operands, slopes, was_outdated)
    node.grad, node.label, node._rule, node._scope = grad, label, op, scope
    return node


def restore_leaf(kind: type[Value], data: float, grad: float, label: str) -> Value:
    """`restore` for a plain leaf. Saved pickles fix this one too."""
    node = kind(data, label)
    node.grad, node._scope = grad, None
    return node


def reduce_own_op(op: Op) -> str | tuple[Any, ...]:
    """The reduction of a user's op: its name if its module has it by that name, else its rules."""
    if getattr(sys.modules.get(op.__module__), op.name, None) is op:
        return str(op.name)
    parameters = " ".join(op.parameters)
    rebuild = partial(type(op), cuts=op.cut_rules, parameters=parameters, module=op.__module__)
    return rebuild, (op.name, op.__doc__, op.value, *op.partials)


def _fields(node: Value) -> tuple[Any, ...]:
    record = node.data, node.grad, node.label, node.rule, node.scope, node._outdated()
    return type(node), *record, node.operands, node.slopes


def _prelude(node: Value) -> object:
    """What must be pickled ahead of `node`."""
    progress = _local.progress() if hasattr(_local, "progress") else None
    if progress is not None and node.serial in progress.awaited:
        progress.awaited.remove(node.serial)
        return None
    if not node.operands:
        return None
    if progress is None or node.serial in progress.listed:  # One pickler never asks twice.
        progress = _Progress()
        _local.progress = weakref.ref(progress)
    # Unlike `ancestors`, this walk skips what is listed, or a list of n nodes would take n² steps.
    progress.listed.add(node.serial)
    found = [node]
    for consumer in found:
        for operand in consumer.operands:
            if type(operand) is not float and operand.serial not in progress.listed:
                progress.listed.add(operand.serial)
                progress.awaited.add(operand.serial)
                found.append(operand)
    return progress, sorted(found[1:], key=lambda ancestor: ancestor.serial)


def _extras(node: Value, base: type) -> tuple[dict[str, Any] | None, dict[str, Any]] | None:
    """The attributes that a subclass of `base` added, in the form that `pickle` restores."""
    if type(node) is base:
        return None
    slot_names = copyreg._slotnames  # type: ignore[attr-defined]
    added = set(slot_names(type(node))) - set(getattr(base, "__slots__", ()))
    slots = {name: getattr(node, name) for name in sorted(added) if hasattr(node, name)}
    return getattr(node, "__dict__", None), slots
