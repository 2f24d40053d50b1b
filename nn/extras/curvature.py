"""How well conditioned a loss is: the eigenvalues of its Hessian in the weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.module import Module
from nn.support import columns
from nn.support.data import Array
from nn.support.samples import Samples

MAX_WEIGHTS = 4000
"""The Hessian takes the square of this in memory, and its eigenvalues the cube in time."""

FLAT = 1e-13
"""An eigenvalue this small beside the largest may be rounding error, and counts as 0."""

_MEANINGS = {
    "positive definite": "the loss is a bowl here, and the steps that descent needs grow with "
    "that number",
    "singular": "some direction leaves the loss flat, as redundant inputs or weights do",
    "indefinite": "the loss curves down in some direction, so this is not a minimum, and the "
    "number compares only the sizes of the curvatures",
}


@dataclass(frozen=True, repr=False, eq=False)
class Conditioning:
    """The Hessian of a mean loss, in the order of `parameters()`, and its rising eigenvalues."""

    hessian: Array
    eigenvalues: Array

    @property
    def condition_number(self) -> float:
        """The largest eigenvalue over the smallest, by size. Infinite if one is 0."""
        return self.effective_condition_number if self._curved.all() else math.inf

    @property
    def effective_condition_number(self) -> float:
        """The same ratio without the flat directions, along which descent has nowhere to go."""
        sizes = np.abs(self.eigenvalues[self._curved])
        return float(sizes.max() / sizes.min()) if sizes.size else math.inf

    @property
    def kind(self) -> str:
        """One of "positive definite", "singular" and "indefinite" (some eigenvalue is negative)."""
        if (self.eigenvalues[self._curved] < 0).any():
            return "indefinite"
        return "positive definite" if self._curved.all() else "singular"

    @property
    def _curved(self) -> Any:
        sizes = np.abs(self.eigenvalues)
        return sizes > FLAT * sizes.max()

    def __repr__(self) -> str:
        low, high = self.eigenvalues[[0, -1]]
        return (
            f"Condition number {self.condition_number:.4g} (eigenvalues {low:.4g} to {high:.4g}). "
            f"The Hessian is {self.kind}: {_MEANINGS[self.kind]}."
        )


def conditioning(model: Module, X: Any, y: Any, *, loss: Callable[[Any, Any], Any]) -> Conditioning:
    """The curvature of the mean `loss` over the rows, at the model's present weights."""
    weights = model.parameters()
    if not 0 < len(weights) <= MAX_WEIGHTS:
        raise ValueError(f"conditioning takes 1 to {MAX_WEIGHTS} weights, got {len(weights)}")
    data = Samples(X, y, columns.known_to(model))
    row_loss = data.loss_of_row(model, loss).f
    direction = [Value(0.0) for _ in weights]

    def slope(row: Any) -> Value:
        return ac.dot(ac.gradients(row_loss(row), weights), direction)

    # The gradient of the slope along one weight is that weight's row of the Hessian.
    program = ac.compile(slope, data.rows[0], strict=False)
    touched = [*weights, *program.captured]
    grads = ac.get_grad(touched)
    hessian: Any = np.eye(len(weights))
    try:
        for row in hessian:
            ac.set_data(direction, row)
            ac.set_grad(weights, 0.0)
            program.backward(data.rows)
            row[:] = ac.get_grad(weights)
    finally:
        ac.set_grad(touched, grads)
    if not np.isfinite(hessian).all():
        raise FloatingPointError("the loss has no finite Hessian at these weights")
    hessian = (hessian + hessian.T) / 2
    return Conditioning(hessian, np.linalg.eigvalsh(hessian))
