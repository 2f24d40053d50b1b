"""Our side: scalar code by someone who has not read the manual."""

from typing import Any

import numpy as np

import autograd_core as ac
import nn

LETTERS, DROPPED, LATENT, MEMORY, WIDTH, HEAD, CONTEXT = 27, 0.2, 8, 16, 16, 4, 8


def matrix(rows: int, columns: int, seed: int) -> list[list[ac.Value]]:
    numbers = np.random.default_rng(seed).normal(0, 0.08, (rows, columns))
    return [[ac.Value(x) for x in row] for row in numbers]


class Letters(nn.Module):
    """The next letter from the last three, each looked up in a table."""

    def __init__(self, letters: int = LETTERS) -> None:
        self.table = matrix(letters, 10, seed=0)
        self.hidden = nn.Layer(30, 64, "tanh", seed=1)
        self.head = nn.Layer(64, LETTERS, "linear", seed=2)

    def forward(self, x: Any) -> Any:
        return self.head(self.hidden([number for i in x for number in self.table[i]]))


def dropping() -> nn.Module:
    """A 64-32-10 network with dropout."""
    layers = nn.Layer(64, 32, seed=0), nn.Layer(32, 10, "linear", seed=1)
    return nn.Sequential(layers[0], nn.Dropout(DROPPED), layers[1])


class Autoencoder(nn.Module):
    """A variational one. It returns its own loss."""

    def __init__(self) -> None:
        self.encoder = nn.MLP(64, [32, 2 * LATENT], seed=0)
        self.decoder = nn.MLP(LATENT, [32, 64], seed=1)

    def forward(self, x: Any) -> Any:
        code = self.encoder(x)
        pairs = list(zip(code[:LATENT], code[LATENT:], strict=True))
        z = [mean + (log_var / 2).exp() * ac.random.normal() for mean, log_var in pairs]
        error = sum((y - xi) ** 2 for y, xi in zip(self.decoder(z), x, strict=True))
        return error + sum(mean**2 + log_var.exp() - log_var - 1 for mean, log_var in pairs) / 2


class LSTM(nn.Module):
    """Classifies a sequence by its last state."""

    def __init__(self) -> None:
        kinds = "sigmoid", "sigmoid", "tanh", "sigmoid"
        self.gates = [nn.Layer(4 + MEMORY, MEMORY, kind, seed=i) for i, kind in enumerate(kinds)]
        self.head = nn.Layer(MEMORY, 4, "linear", seed=4)

    def forward(self, x: Any) -> Any:
        h: list[Any] = [0.0] * MEMORY
        c: list[Any] = [0.0] * MEMORY
        for step in x:
            i, f, g, o = [gate([*step, *h]) for gate in self.gates]
            c = [f[k] * c[k] + i[k] * g[k] for k in range(MEMORY)]
            h = [o[k] * c[k].tanh() for k in range(MEMORY)]
        return self.head(h)


class Pooled(nn.Module):
    """Eight 3x3 filters over an 8x8 image, and the largest of each 2x2 patch."""

    def __init__(self) -> None:
        self.convolution = nn.Conv2d(1, 8, 3, seed=0)
        self.head = nn.Layer(72, 10, "linear", seed=1)

    def forward(self, x: Any) -> Any:
        return self.head(self.convolution(x).reshape(8, 3, 2, 3, 2).max(axis=(2, 4)))


def linear(x: Any, w: Any) -> Any:
    return [sum(wi * xi for wi, xi in zip(row, x, strict=True)) for row in w]


def softmax(z: Any) -> Any:
    largest = max(v.data for v in z)
    powers = [(v - largest).exp() for v in z]
    total = sum(powers)
    return [power / total for power in powers]


def rms_norm(x: Any) -> Any:
    scale = (sum(xi * xi for xi in x) / len(x) + 1e-5) ** -0.5
    return [xi * scale for xi in x]


class GPT(nn.Module):
    """One block of four heads, in 4,064 weights. It returns its loss on a document."""

    def __init__(self) -> None:
        self.letters, self.places = matrix(LETTERS, WIDTH, 0), matrix(CONTEXT, WIDTH, 1)
        self.query, self.key, self.value, self.mix = (matrix(WIDTH, WIDTH, i) for i in range(2, 6))
        self.up, self.down = matrix(4 * WIDTH, WIDTH, 6), matrix(WIDTH, 4 * WIDTH, 7)
        self.logits = matrix(LETTERS, WIDTH, 8)

    def forward(self, x: Any) -> Any:
        keys, values, losses = [], [], []
        for place in range(len(x) - 1):
            token, target = x[place], x[place + 1]
            h = [a + b for a, b in zip(self.letters[token], self.places[place], strict=True)]
            normal = rms_norm(h)
            query = linear(normal, self.query)
            keys.append(linear(normal, self.key))
            values.append(linear(normal, self.value))
            mixed = []
            for start in range(0, WIDTH, HEAD):
                head = range(start, start + HEAD)
                shares = softmax([sum(query[j] * k[j] for j in head) / HEAD**0.5 for k in keys])
                mixed += [sum(s * v[j] for s, v in zip(shares, values, strict=True)) for j in head]
            h = [a + b for a, b in zip(h, linear(mixed, self.mix), strict=True)]
            hidden = [v.relu() for v in linear(rms_norm(h), self.up)]
            h = [a + b for a, b in zip(h, linear(hidden, self.down), strict=True)]
            probs = softmax(linear(h, self.logits))
            losses.append(-probs[target].log())
        return sum(losses) / len(losses)
