"""Losses for one sample, `loss(output, target)`.

While a loss is recorded its target is a `Value`, so each `if` on one below becomes a guard, and
compiled code checks every row.
"""

from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.support.data import flat


def mse(output: Any, target: Any) -> Value:
    """The squared error, averaged over the outputs."""
    return _mean([(y - t) ** 2 for y, t in _pairs(output, target)])


def half_sse(output: Any, target: Any) -> Value:
    """Half the squared error, summed over the outputs. Its slope in an output is the error."""
    squares: list[Value] = [(y - t) ** 2 for y, t in _pairs(output, target)]
    return 0.5 * (squares[0] if len(squares) == 1 else ac.sum(squares))


def hinge(output: Any, target: Any) -> Value:
    """max(0, 1 - target * output) for targets of -1 and 1, averaged over the outputs."""
    pairs = _pairs(output, target)
    for _, t in pairs:
        if not ((t == 1) | (t == -1)):
            raise ValueError(f"hinge needs targets of -1 or 1, got {t:g}. For 0 and 1 use 2*y - 1")
    return _mean([ac.relu(1 - t * y) for y, t in pairs])


def binary_cross_entropy(output: Any, target: Any) -> Value:
    """The log loss of logits against targets from 0 to 1, averaged over the outputs.

    An output that comes straight from a sigmoid is taken as the probability that it is.
    """
    return _mean([_log_loss(z, t) for z, t in _pairs(output, target)])


def _log_loss(z: Any, t: Any) -> Any:
    if not ((t >= 0) & (t <= 1)):
        raise ValueError(f"binary_cross_entropy needs targets from 0 to 1, got {t:g}")
    if _op(z) == "sigmoid":
        if not z.operands:  # Under no_grad the logit is gone.
            hit, miss = t * ac.log(z), (1 - t) * ac.log1p(-z)
            return -ac.where(t == 0, 0.0, hit) - ac.where(t == 1, 0.0, miss)
        (z,) = z.operands
    # softplus(z) - t*z, mirrored where t is near 1, as the difference would cancel there.
    mirrored = t > 0.5
    z, t = ac.where(mirrored, -z, z), ac.where(mirrored, 1 - t, t)
    return ac.softplus(z) - t * z


def cross_entropy(output: Any, target: Any) -> Value:
    """-log(softmax(output)[target]), from logits and a class index (or a one-hot row).

    Outputs that come straight from a softmax are taken as the probabilities that they are.
    """
    logits: list[Value] = flat(output)
    if len(logits) < 2:
        raise ValueError(
            f"cross_entropy needs one output per class, got {len(logits)}. "
            "For a single logit use binary_cross_entropy"
        )
    if logits is not output and len(_axes(output)) > 1:
        raise ValueError(f"cross_entropy takes the logits of one sample, got shape {_axes(output)}")
    label = _class_index(flat(target), len(logits))
    if _is_softmax(logits):
        if not logits[0].operands:  # Under no_grad the logits are gone.
            return -ac.log(ac.take(logits, label))
        logits = [p.operands[0] if p.op == "softmax" else p.operands[0].operands[0] for p in logits]
    # Measured from the right class's logit, which becomes a constant 0, a tiny loss survives.
    if isinstance(label, Value):
        right = ac.take(logits, label)
        return ac.logsumexp([ac.where(label == i, 0.0, z - right) for i, z in enumerate(logits)])
    right = logits[int(label)]
    gaps: list[Value | float] = [0.0 if label == i else z - right for i, z in enumerate(logits)]
    return ac.logsumexp(gaps)


def _class_index(target: list[Any], classes: int) -> Any:
    if len(target) == classes:
        index = ac.argmax(target)
        if ac.sum([t != (index == i) for i, t in enumerate(target)]) != 0:
            raise ValueError(
                "cross_entropy needs a class index or a one-hot row, got "
                f"[{', '.join(f'{t:g}' for t in target)}]"
            )
        return index
    if len(target) != 1:
        raise ValueError(f"the model has {classes} outputs, but the target has {len(target)}")
    (index,) = target
    if not ((index >= 0) & (index < classes) & (ac.floor(index) == index)):
        raise ValueError(
            f"the label {index:g} is not a class index: the model has {classes} outputs, "
            f"so labels are whole numbers from 0 to {classes - 1}"
        )
    return index


def _is_softmax(outputs: list[Any]) -> bool:
    """Whether the outputs are those of `ac.softmax`, or of exp(z) / total written by hand."""
    if all(_op(y) == "softmax" for y in outputs):
        return True
    return all(
        _op(y) == "/"
        and y.operands
        and _op(y.operands[0]) == "exp"
        and y.operands[0].operands
        and _op(y.operands[1]) in ("+", "sum")
        and y.operands[1] is outputs[0].operands[1]
        for y in outputs
    )


def _op(x: Any) -> str:
    return x.op if isinstance(x, Value) else ""


def _pairs(output: Any, target: Any) -> list[tuple[Any, Any]]:
    outputs, targets = flat(output), flat(target)
    if len(outputs) != len(targets):
        raise ValueError(
            f"the model has {len(outputs)} output(s), but the target has {len(targets)}. "
            "This loss needs a target for each output; cross_entropy takes a class index"
        )
    if len(outputs) > 1 and outputs is not output:
        shape, wanted = _axes(output), _axes(target)
        if shape != wanted and min(len(shape), len(wanted)) > 1:
            raise ValueError(f"the output has shape {shape}, but the target has {wanted}")
    return list(zip(outputs, targets, strict=True))


def _axes(x: Any) -> tuple[int, ...]:
    return tuple(size for size in np.shape(x) if size != 1)


def _mean(terms: list[Value]) -> Value:
    return terms[0] if len(terms) == 1 else ac.mean(terms)
