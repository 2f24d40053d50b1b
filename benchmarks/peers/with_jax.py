"""JAX's side: jitted, in float64, with inputs already on the device and each result waited for."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import formulas
from benchmarks.harness import Side
from benchmarks.networks import RATE, Array, Job, Network

# XLA compiles a loop whole only if a trip touches little memory, and otherwise dispatches each op.
# It reads the flag when it first compiles.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
)
jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]

Function = Callable[..., Any]

ACTIVATIONS: dict[str, Function] = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "gelu": partial(jax.nn.gelu, approximate=False),
}


def ready(jitted: Function, *arguments: Any) -> Function:
    """One call on these arguments. All its results are ready together, so it waits for one."""

    def run() -> Any:
        result = jitted(*arguments)
        (result[0] if type(result) is tuple else result).block_until_ready()
        return result

    return run


def call(name: str, f: Function, x: Array, units: int = 1) -> Side:
    """One call of `jit(f)`."""
    return Side(name, ready(jax.jit(f), jnp.asarray(x)), units)


def predator_prey(x: Any, steps: int, unroll: int = 1) -> Any:
    """`formulas.predator_prey`, rewritten by hand as a scan."""
    prey, predators, *rates = x

    def step(state: Any, _: None) -> tuple[Any, None]:
        return formulas.euler_step(state, rates, steps), None

    return lax.scan(step, (prey, predators, 0.0), length=steps, unroll=unroll)[0][2]


def kepler(x: Any) -> tuple[Any, Any]:
    """`formulas.kepler` and its gradient, in forward mode as `while_loop` has no reverse."""

    def solve(x: Any) -> tuple[Any, Any]:
        def improve(state: Any) -> tuple[Any, Any]:
            angle = formulas.newton_step(state[0], state[1], x, jnp)
            return angle, formulas.kepler_miss(angle, x, jnp)

        start = jnp.where(x[0] < np.pi, x[0] + x[1], x[0] - x[1])
        state = start, formulas.kepler_miss(start, x, jnp)
        angle, _ = lax.while_loop(lambda s: abs(s[1]) > formulas.NEWTON_TOLERANCE, improve, state)
        return angle, angle

    gradient, angle = jax.jacfwd(solve, has_aux=True)(x)
    return angle, gradient


def forward(network: Network, weights: Any, X: Any) -> Any:
    """The network's outputs for a batch."""
    forms = {
        "dense": _dense,
        "recurrent": _recurrent,
        "convolution": _convolution,
        "attention": _attention,
    }
    *body, (matrix, bias) = weights
    return forms[network.form](body, X, ACTIVATIONS[network.activation]) @ matrix + bias


def _dense(weights: Any, X: Any, activation: Function) -> Any:
    for matrix, bias in weights:
        X = activation(X @ matrix + bias)
    return X


def _recurrent(weights: Any, X: Any, activation: Function) -> Any:
    ((matrix, bias),), n_in = weights, X.shape[2]

    def step(state: Any, drive: Any) -> tuple[Any, None]:
        return activation(drive + state @ matrix[n_in:]), None

    drives = X.swapaxes(0, 1) @ matrix[:n_in] + bias
    return lax.scan(step, jnp.zeros_like(drives[0]), drives)[0]


def _convolution(weights: Any, X: Any, activation: Function) -> Any:
    rows, columns = X.shape[1] - 2, X.shape[2] - 2
    patches = jnp.stack([X[:, i : i + rows, j : j + columns] for i, j in np.ndindex(3, 3)], -1)
    return _dense(weights, patches, activation).transpose(0, 3, 1, 2).reshape(len(X), -1)


def _attention(weights: Any, X: Any, _: Function) -> Any:
    queries, keys, values = (X @ matrix + bias for matrix, bias in weights)
    shares = jax.nn.softmax(queries @ keys.swapaxes(1, 2) * X.shape[2] ** -0.5)
    return (X + shares @ values).mean(axis=1)


def _loss(name: str, z: Any, y: Any) -> Any:
    """The mean loss of a batch."""
    match name:
        case "cross_entropy":
            return -(jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1])).sum() / len(z)
        case "binary_cross_entropy_with_logits":
            return (jax.nn.softplus(z) - y * z).mean()
        case "mse":
            return ((z - y) ** 2).mean()
        case "half_sse":
            return 0.5 * ((z - y) ** 2).sum() / len(z)
    raise ValueError(f"no loss named {name}")


def _update(job: Job, count: Any, weight: Any, grad: Any, mean: Any, square: Any) -> Sequence[Any]:
    """PyTorch's arithmetic and defaults. XLA drops the state that a rule leaves unused."""
    match job.optimizer:
        case "SGD" if not job.options:
            return weight - RATE * grad, mean, square
        case "SGD":
            momentum = job.options["momentum"]
            mean = momentum * mean + grad
            direction = grad + momentum * mean if job.options.get("nesterov") else mean
            return weight - RATE * direction, mean, square
        case "RMSprop":
            square = 0.99 * square + (1 - 0.99) * grad * grad
            return weight - RATE * grad / (jnp.sqrt(square) + 1e-8), mean, square
        case "Adam" | "AdamW":
            weight = weight * (1 - RATE * 1e-2) if job.optimizer == "AdamW" else weight
            mean, square = 0.9 * mean + (1 - 0.9) * grad, 0.999 * square + (1 - 0.999) * grad * grad
            rate, correction = RATE / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
            return weight - rate * mean / (jnp.sqrt(square) * correction + 1e-8), mean, square
    raise ValueError(f"no optimiser named {job.optimizer}")


def _step(job: Job, network: Network, state: Any, X: Any, y: Any) -> tuple[Any, Any]:
    count, weights, means, squares = state
    loss, grads = jax.value_and_grad(lambda w: _loss(job.loss, forward(network, w, X), y))(weights)
    updates = jax.tree.map(partial(_update, job, count + 1), weights, grads, means, squares)
    return (count + 1, *jax.tree.transpose(jax.tree.structure(weights), None, updates)), loss


def _start(network: Network) -> Any:
    zeros = jax.tree.map(np.zeros_like, network.weights)
    return jax.device_put((np.zeros(()), network.weights, zeros, zeros), may_alias=False)


def scan(job: Job, network: Network, X: Array, y: Array, unroll: int = 1) -> Function:
    """A function that trains for some epochs in one jitted call, and returns their losses."""

    @partial(jax.jit, donate_argnums=0)
    def train(state: Any, X: Any, y: Any, orders: Any) -> Any:
        def step(state: Any, rows: Any) -> tuple[Any, Any]:
            batch = (x.at[rows].get(mode="promise_in_bounds") for x in (X, y))
            return _step(job, network, state, *batch)

        def epoch(state: Any, batches: Any) -> tuple[Any, Any]:
            state, losses = lax.scan(step, state, batches, unroll=unroll)
            return state, losses.mean()

        return lax.scan(epoch, state, orders)

    data = jax.device_put((X, y))
    return lambda epochs: np.asarray(train(_start(network), *data, job.orders(epochs))[1])


def per_step(job: Job, network: Network, X: Array, y: Array) -> Function:
    """The same with one jitted call for each step, from a Python loop."""
    step = jax.jit(partial(_step, job, network), donate_argnums=0)

    def train(epochs: int) -> Array:
        state, losses = _start(network), []
        for rows in job.orders(epochs).reshape(-1, job.batch_size):
            state, loss = step(state, X[rows], y[rows])
            losses.append(loss)
        return job.epoch_means([float(loss) for loss in losses])

    return train
