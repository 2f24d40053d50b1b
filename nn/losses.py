"""Losses for one sample, `loss(output, target)`.

While a loss is recorded its target is a `Value`, so each `if` on one below becomes a guard, and
compiled code checks every row.
"""

import math
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.functions import smallest
from nn.support.data import flat

LOWEST_LOG = -100.0
"""As in PyTorch, so that a probability that has rounded to 0 or 1 gives a finite loss."""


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
    """The log loss of probabilities against targets from 0 to 1, averaged over the outputs."""
    return _mean([_probability_loss(p, _share(t)) for p, t in _pairs(output, target)])


def binary_cross_entropy_with_logits(output: Any, target: Any) -> Value:
    """`binary_cross_entropy` of the outputs' sigmoids."""
    return _mean([_logit_loss(z, _share(t)) for z, t in _pairs(output, target)])


def _share(t: Any) -> Any:
    if not ((t >= 0) & (t <= 1)):
        raise ValueError(f"a binary cross-entropy needs targets from 0 to 1, got {t:g}")
    return t


def _probability_loss(p: Any, t: Any) -> Any:
    if _op(p) == "sigmoid" and p.operands:  # The logit has the digits that a tail rounds away.
        return _logit_loss(p.operands[0], t)
    if (p < 0) | (p > 1):
        raise ValueError(
            f"binary_cross_entropy needs probabilities from 0 to 1, got {p:g}. "
            "For logits use binary_cross_entropy_with_logits"
        )
    logs = [ac.log(p), ac.log1p(-p)]
    if _op(p) != "sigmoid":
        logs = [ac.maximum(log, LOWEST_LOG) for log in logs]
    return -_expected(logs, [t, 1 - t])


def _logit_loss(z: Any, t: Any) -> Any:
    # softplus(z) - t*z, mirrored where t is near 1, as the difference would cancel there.
    mirrored = t > 0.5
    z, t = ac.where(mirrored, -z, z), ac.where(mirrored, 1 - t, t)
    return ac.softplus(z) - t * z


def cross_entropy(output: Any, target: Any) -> Value:
    """-log(softmax(output)[target]), from logits and a class index or a row of probabilities.

    There is never a second softmax: outputs that come straight from one are taken as the
    probabilities that they are, and other outputs that look like probabilities are refused.
    """
    logits: list[Value] = flat(output)
    if len(logits) < 2:
        raise ValueError(
            f"cross_entropy needs one output per class, got {len(logits)}. "
            "For a single logit use binary_cross_entropy_with_logits"
        )
    if logits is not output and len(_axes(output)) > 1:
        raise ValueError(f"cross_entropy takes the logits of one sample, got shape {_axes(output)}")
    label, shares = _classes(flat(target), len(logits))
    if not _is_softmax(logits):
        _refuse_probabilities(logits)
    elif logits[0].operands:
        logits = [p.operands[0] if p.op == "softmax" else p.operands[0].operands[0] for p in logits]
    elif shares:  # Under no_grad the logits are gone.
        return -_expected([ac.log(p) for p in logits], shares)
    else:
        return -ac.log(ac.take(logits, label))
    gaps = _gaps(logits, label)
    total: Value = ac.logsumexp(gaps)
    return ac.sum(shares) * total - _expected(gaps, shares) if shares else total


def _gaps(logits: list[Value], label: Any) -> list[Any]:
    """The logits less the right class's, which becomes a constant 0, so a tiny loss survives."""
    if isinstance(label, Value):
        right = ac.take(logits, label)
        return [ac.where(label == i, 0.0, z - right) for i, z in enumerate(logits)]
    return [0.0 if label == i else z - logits[int(label)] for i, z in enumerate(logits)]


def _expected(logs: list[Any], shares: list[Any]) -> Value:
    """The sum of each logarithm times its share, where 0 times -inf is 0."""
    pairs = zip(logs, shares, strict=True)
    kept = [ac.where((t == 0) & (log == -math.inf), 0.0, log) for log, t in pairs]
    total: Value = ac.dot(kept, shares)
    return total


def _classes(target: list[Any], classes: int) -> tuple[Any, list[Any]]:
    """The likeliest class and, if the target is a row, each class's probability."""
    if len(target) == classes:
        # The tolerance admits rows that were normalised in float32.
        if not ((smallest(target) >= 0) & (abs(ac.sum(target) - 1) <= 1e-5)):
            raise ValueError(
                "cross_entropy needs a class index or a row of probabilities that sum to 1, got "
                f"[{', '.join(f'{t:g}' for t in target)}]"
            )
        return ac.argmax(target), target
    if len(target) != 1:
        raise ValueError(f"the model has {classes} outputs, but the target has {len(target)}")
    (index,) = target
    if not ((index >= 0) & (index < classes) & (ac.floor(index) == index)):
        raise ValueError(
            f"the label {index:g} is not a class index: the model has {classes} outputs, "
            f"so labels are whole numbers from 0 to {classes - 1}"
        )
    return index, []


def _refuse_probabilities(outputs: list[Value]) -> None:
    if abs(ac.sum(outputs) - 1) <= 1e-12 and smallest(outputs) > 0:
        raise ValueError(
            "cross_entropy takes logits, but these outputs are positive and sum to 1, as "
            "probabilities do. Pass their logarithms"
        )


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
