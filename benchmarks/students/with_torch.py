"""PyTorch's side, with its fused layers and fused Adam.

In the epochs that are compared it is handed our noise, ready made. After them it draws its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import autograd_core as ac
from benchmarks.networks import CHECKED_EPOCHS, RATE, Array
from benchmarks.students.lessons import Lesson
from benchmarks.students.plain import DROPPED, HEAD, LATENT, MEMORY


def _mlp(x: Any, w: Any) -> Any:
    return torch.addmm(w[3], torch.addmm(w[1], x, w[0]).relu_(), w[2])


def letters(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    hidden = torch.addmm(w[2], functional.embedding(X, w[0]).flatten(1), w[1]).tanh_()
    return functional.cross_entropy(torch.addmm(w[4], hidden, w[3]), y)


def dropout(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    h = torch.addmm(w[1], X, w[0]).relu_()
    h = functional.dropout(h, DROPPED) if noise is None else h * (noise >= DROPPED) / (1 - DROPPED)
    return functional.cross_entropy(torch.addmm(w[3], h, w[2]), y)


def autoencoder(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    mean, log_var = _mlp(X, w[:4]).split(LATENT, 1)
    if noise is None:
        normal = torch.randn_like(mean)
    else:
        normal = (-2 * (1 - noise[:, ::2]).log()).sqrt() * (2 * np.pi * noise[:, 1::2]).cos()
    made = _mlp(torch.addcmul(mean, (log_var / 2).exp(), normal), w[4:])
    divergence = (mean**2 + log_var.exp() - log_var - 1).sum() / 2
    return (functional.mse_loss(made, X, reduction="sum") + divergence) / len(X)


def lstm(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    zeros = X.new_zeros(1, len(X), MEMORY)
    cell = [w[0][:4].T, w[0][4:].T, w[1], torch.zeros_like(w[1])]
    states = torch.lstm(X, (zeros, zeros), cell, True, 1, 0.0, True, False, True)[0]
    last = states[torch.arange(len(X)), lengths - 1]
    return functional.cross_entropy(torch.addmm(w[3], last, w[2]), y)


def pooled(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    maps = functional.conv2d(X[:, None], w[0].T.reshape(8, 1, 3, 3), w[1])
    largest = functional.max_pool2d(maps, 2).relu().flatten(1)
    return functional.cross_entropy(torch.addmm(w[3], largest, w[2]), y)


def gpt(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    def norm(x: Any) -> Any:
        return functional.rms_norm(x, x.shape[1:], eps=1e-5)

    h = functional.embedding(X[0, :-1], w[0]) + w[1]
    q, k, v = (norm(h) @ w[2]).view(1, len(h), 3, -1, HEAD).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    h = torch.addmm(h, mixed.transpose(1, 2).reshape(h.shape), w[3])
    h = torch.addmm(h, (norm(h) @ w[4]).relu_(), w[5])
    return functional.cross_entropy(h @ w[6], X[0, 1:])


def trainer(lesson: Lesson, start: int) -> Callable[[int], Array]:
    """A function that trains for some epochs, and returns their losses."""
    data, loss_of = list(map(torch.tensor, lesson.arrays())), globals()[lesson.name]
    shape = CHECKED_EPOCHS * lesson.batches, lesson.batch_size, lesson.draws
    ac.random.set_state(start)
    ours = torch.tensor(
        [ac.random.uniform().data for _ in range(np.prod(shape))], dtype=torch.float64
    )

    def train(epochs: int) -> Array:
        weights = [
            torch.tensor(np.ascontiguousarray(w), requires_grad=True) for w in lesson.weights
        ]
        optimizer, losses = torch.optim.Adam(weights, RATE, fused=True), []
        noises = iter(ours.view(shape))
        for rows in torch.from_numpy(lesson.orders(epochs)).flatten(0, 1):
            loss = loss_of(weights, *[x.index_select(0, rows) for x in data], next(noises, None))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return np.asarray(np.reshape(losses, (epochs, -1)).mean(axis=1))

    return train
