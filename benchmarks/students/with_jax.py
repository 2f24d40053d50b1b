"""JAX's side: whole epochs in one jitted `lax.scan`.

Its noise is our own hash, so that the answers can be compared. It is cheaper than JAX's default.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import autograd_core as ac
from benchmarks.networks import RATE, Array
from benchmarks.peers import with_jax as configured  # noqa: F401 (it sets XLA's options)
from benchmarks.students.lessons import Lesson
from benchmarks.students.plain import DROPPED, HEAD, LATENT, MEMORY


def _log_loss(z: Any, y: Any) -> Any:
    return -(jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1])).sum() / len(z)


def letters(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    return _log_loss(jnp.tanh(w[0][X].reshape(len(X), -1) @ w[1] + w[2]) @ w[3] + w[4], y)


def dropout(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    hidden = jnp.where(noise < DROPPED, 0, jax.nn.relu(X @ w[0] + w[1]) / (1 - DROPPED))
    return _log_loss(hidden @ w[2] + w[3], y)


def autoencoder(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    code = jax.nn.relu(X @ w[0] + w[1]) @ w[2] + w[3]
    mean, log_var = code[:, :LATENT], code[:, LATENT:]
    normal = jnp.sqrt(-2 * jnp.log(1 - noise[:, ::2])) * jnp.cos(2 * np.pi * noise[:, 1::2])
    made = jax.nn.relu((mean + jnp.exp(log_var / 2) * normal) @ w[4] + w[5]) @ w[6] + w[7]
    divergence = (mean**2 + jnp.exp(log_var) - log_var - 1).sum() / 2
    return (((made - X) ** 2).sum() + divergence) / len(X)


def lstm(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    def step(state: Any, given: Any) -> tuple[Any, None]:
        (h, c), (drive, real) = state, given
        i, f, g, o = jnp.split(drive + h @ w[0][4:], 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jnp.where(real[:, None], jax.nn.sigmoid(o) * jnp.tanh(c), h), c), None

    zeros = jnp.zeros((len(X), MEMORY))
    steps = X.swapaxes(0, 1) @ w[0][:4] + w[1], jnp.arange(X.shape[1])[:, None] < lengths
    return _log_loss(lax.scan(step, (zeros, zeros), steps)[0][0] @ w[2] + w[3], y)


def pooled(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    patches = jnp.stack([X[:, i : i + 6, j : j + 6] for i, j in np.ndindex(3, 3)], -1)
    maps = jax.nn.relu(patches @ w[0] + w[1]).reshape(-1, 3, 2, 3, 2, 8).max(axis=(2, 4))
    return _log_loss(maps.transpose(0, 3, 1, 2).reshape(len(X), -1) @ w[2] + w[3], y)


def gpt(w: Any, X: Any, lengths: Any, y: Any, noise: Any) -> Any:
    def norm(x: Any) -> Any:
        return x * lax.rsqrt((x * x).mean(axis=1, keepdims=True) + 1e-5)

    h = w[0][X[0, :-1]] + w[1]
    q, k, v = (norm(h) @ w[2]).reshape(len(h), 3, -1, HEAD).transpose(1, 2, 0, 3)
    scores = jnp.where(np.tri(len(h), dtype=bool), q @ k.mT / HEAD**0.5, -np.inf)
    h += (jax.nn.softmax(scores) @ v).swapaxes(0, 1).reshape(h.shape) @ w[3]
    h += jax.nn.relu(norm(h) @ w[4]) @ w[5]
    return _log_loss(h @ w[6], X[0, 1:])


def _uniform(positions: Any) -> Any:
    bits = lax.bitcast_convert_type(positions, jnp.uint64)
    for factor, shift in ac.random.ROUNDS:
        bits *= np.uint64(factor)
        bits ^= bits >> shift
    return (bits >> 12) / 2**52


def scan(lesson: Lesson, start: int, unroll: int = 1) -> Callable[[int], Array]:
    """A function that trains with Adam for some epochs, and returns their losses."""
    loss_and_grads = jax.value_and_grad(globals()[lesson.name])
    places = np.arange(lesson.batch_size * lesson.draws).reshape(lesson.batch_size, -1)

    @partial(jax.jit, donate_argnums=0)
    def train(state: Any, data: Any, orders: Any) -> Any:
        def step(state: Any, rows: Any) -> tuple[Any, Any]:
            count, weights, means, squares = state
            batch = (x.at[rows].get(mode="promise_in_bounds") for x in data)
            noise = _uniform(start + count * places.size + places)
            loss, grads = loss_and_grads(weights, *batch, noise)
            means = [0.9 * m + (1 - 0.9) * g for m, g in zip(means, grads, strict=True)]
            squares = [0.999 * s + (1 - 0.999) * g * g for s, g in zip(squares, grads, strict=True)]
            rate, scale = RATE / (1 - 0.9 ** (count + 1)), lax.rsqrt(1 - 0.999 ** (count + 1))
            moves = zip(weights, means, squares, strict=True)
            weights = [w - rate * m / (jnp.sqrt(s) * scale + 1e-8) for w, m, s in moves]
            return (count + 1, weights, means, squares), loss

        def epoch(state: Any, batches: Any) -> tuple[Any, Any]:
            state, losses = lax.scan(step, state, batches, unroll=unroll)
            return state, losses.mean()

        return lax.scan(epoch, state, orders)

    data, zeros = jax.device_put(lesson.arrays()), list(map(np.zeros_like, lesson.weights))

    def run(epochs: int) -> Array:
        state = jax.device_put((np.zeros(()), lesson.weights, zeros, zeros), may_alias=False)
        return np.asarray(train(state, data, lesson.orders(epochs))[1])

    return run
