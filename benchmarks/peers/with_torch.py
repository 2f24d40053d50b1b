"""PyTorch's side, in float64."""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.networks import RATE, Array, Job, Network


def value_and_grad(f: Callable[..., Any], x: list[float]) -> tuple[float, list[float]]:
    """Differentiate a function of scalar tensors."""
    inputs = [torch.tensor(xi, dtype=torch.float64, requires_grad=True) for xi in x]
    y = f(inputs)
    return y.item(), [slope.item() for slope in torch.autograd.grad(y, inputs)]


def trainer(job: Job, network: Network, X: Array, y: Array) -> Callable[[int], Array]:
    """A function that trains a dense ReLU classifier with fused Adam, and returns its losses."""
    inputs, labels = torch.tensor(X), torch.tensor(y)

    def train(epochs: int) -> Array:
        layers = [[torch.tensor(x, requires_grad=True) for x in pair] for pair in network.weights]
        optimizer = torch.optim.Adam([x for pair in layers for x in pair], RATE, fused=True)
        losses = []
        for rows in torch.from_numpy(job.orders(epochs)).flatten(0, 1):
            z = inputs.index_select(0, rows)
            for depth, (matrix, bias) in enumerate(layers):
                z = torch.addmm(bias, z.relu_() if depth else z, matrix)
            loss = torch.nn.functional.cross_entropy(z, labels.index_select(0, rows))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.item())
        return job.epoch_means(losses)

    return train
