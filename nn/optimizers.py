"""Optimisers, with PyTorch's argument names, defaults and arithmetic.

Each is one scalar `rule`. The compiler makes native code of it, for `step()` and for `fit`.
"""

import array
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.schedules import Schedule
from nn.shuffling import Shuffler
from nn.support import checks
from nn.support.data import Array
from nn.support.memo import Remembering, recall

Parameters = Iterable[Value] | Iterable[Mapping[str, Any]]
Scalars = tuple[Any, ...]
Weights = tuple[Value, ...]


class Optimizer(Remembering):
    """The base of the optimisers: the weights, the rate, and `slots` numbers of state per weight.

    `params` lists the weights, or groups of them: dicts with "params" and, optionally, an "lr" or
    "weight_decay" of their own. Setting `.lr` later scales every group's rate in proportion.
    `schedule(steps made so far)` multiplies the rate. `max_norm` clips the gradient's norm.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float,
        weight_decay: float = 0.0,
        *,
        slots: int = 0,
        maximize: bool = False,
        schedule: Schedule | None = None,
        max_norm: float | None = None,
    ) -> None:
        if schedule is not None and not callable(schedule):
            raise TypeError(f"schedule must be a function of the step count, got {schedule!r:.60}")
        if max_norm == 0:
            raise ValueError("max_norm must be above 0. For no clipping, leave it out")
        self.lr = checks.amount("lr", lr)
        self.weight_decay = checks.amount("weight_decay", weight_decay)
        self.maximize = bool(maximize)
        self.max_norm = None if max_norm is None else checks.amount("max_norm", max_norm)
        self.schedule = schedule
        self.params, self.settings = _grouped(params, self.lr, self.weight_decay)
        ac.pack(self.params)
        self.state: Array = np.zeros((slots, len(self.params)))
        self.steps = 0
        self.shuffler = Shuffler()  # Kept here so that a second or resumed `fit` carries on.

    def rule(
        self, weight: Any, grad: Any, state: Scalars, settings: Scalars, rate: Any, step: Any
    ) -> tuple[Any, Scalars]:
        """One weight's new value and state, in the form that `ac.update` and `ac.Descent` take."""
        if self.maximize:
            grad = -grad
        if settings or self.weight_decay:
            share, decay = settings or (None, self.weight_decay)
            rate = rate if share is None else rate * share
            weight, grad = self.decayed(weight, grad, decay, rate)
        return self.move(weight, grad, state, rate, step)

    def decayed(self, weight: Any, grad: Any, decay: Any, rate: Any) -> tuple[Any, Any]:
        """The weight and its gradient after weight decay."""
        return weight, grad + decay * weight

    def move(
        self, weight: Any, grad: Any, state: Scalars, rate: Any, step: Any
    ) -> tuple[Any, Scalars]:
        """The update proper, which a subclass writes with operators and ops. `step` is from 1."""
        raise NotImplementedError(f"{type(self).__name__} needs a method move")

    def rates(self, count: int) -> float | Array:
        """The learning rates of the next `count` steps: one number if they are all the same."""
        lr = checks.amount("lr", self.lr)
        if self.schedule is None:
            return lr
        if count == 1:
            (factor,) = array.array("d", [self.schedule(self.steps)])
            return lr * checks.amount(f"schedule({self.steps})", factor)
        factors = array.array("d")
        try:
            try:
                factors.extend(map(self.schedule, range(self.steps, self.steps + count)))
            finally:  # A bad factor comes before whatever a later step raised.
                found = np.array(factors)
                for i in np.flatnonzero(~(np.isfinite(found) & (found >= 0)))[:1]:
                    del factors[i:]
                    checks.amount(f"schedule({self.steps + i})", float(found[i]))
        except Exception as error:
            vars(error)["rates_before"] = lr * np.array(factors)  # `fit` still makes those steps.
            raise
        return np.asarray(lr * found)

    def step(self) -> None:
        """Move each weight once, by its `.grad`."""
        rates = self.rates(1)
        recall(self, "step", None, _updater)(
            self.params,
            self.state,
            rate=rates if isinstance(rates, float) else rates.item(),
            step=self.steps + 1,
            settings=self.settings,
            max_norm=self.max_norm,
        )
        self.steps += 1

    def zero_grad(self) -> None:
        """Set the gradient of each weight to 0."""
        recall(self, "step", None, _updater).zero_grad(self.params)

    def options(self) -> dict[str, Any]:
        """The hyperparameters that are plain numbers."""
        plain = (numbers.Real, tuple, type(None))
        found = {name: x for name, x in vars(self).items() if isinstance(x, plain)}
        return {name: x for name, x in found.items() if name not in _NOT_OPTIONS}

    def __repr__(self) -> str:
        shown = "".join(f", {name}={x!r}" for name, x in self.options().items() if x)
        return f"{type(self).__name__}({len(self.params)} weights{shown})"


_NOT_OPTIONS = ("params", "steps", "settings", "schedule")


def _updater(optimizer: Callable[[], Optimizer]) -> ac.Updater:
    return ac.Updater(lambda *scalars: optimizer().rule(*scalars))


class SGD(Optimizer):
    """Gradient descent, optionally with momentum. `options` are those of `Optimizer`."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        self.momentum = checks.amount("momentum", momentum)
        self.dampening = checks.amount("dampening", dampening)
        self.nesterov = bool(nesterov)
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a momentum above 0, and no dampening")
        super().__init__(params, lr, weight_decay, slots=1 if momentum else 0, **options)

    def move(
        self, weight: Any, grad: Any, state: Scalars, rate: Any, step: Any
    ) -> tuple[Any, Scalars]:
        if not self.momentum:
            return weight - rate * grad, state
        # The first step is not dampened.
        push = grad * ac.where(step == 1, 1.0, 1 - self.dampening) if self.dampening else grad
        velocity = self.momentum * state[0] + push
        direction = grad + self.momentum * velocity if self.nesterov else velocity
        return weight - rate * direction, (velocity,)


class Adam(Optimizer):
    """Adam: the running mean of the gradient, over its running root mean square."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        if np.shape(betas) != (2,):
            raise ValueError(f"betas must be a pair of numbers, got {betas!r:.60}")
        self.betas = tuple(checks.amount("each of betas", beta, below=1) for beta in betas)
        self.eps = checks.amount("eps", eps)
        self.amsgrad = bool(amsgrad)
        super().__init__(params, lr, weight_decay, slots=2 + self.amsgrad, **options)

    def move(
        self, weight: Any, grad: Any, state: Scalars, rate: Any, step: Any
    ) -> tuple[Any, Scalars]:
        beta1, beta2 = self.betas
        mean = beta1 * state[0] + (1 - beta1) * grad
        square = beta2 * state[1] + (1 - beta2) * grad * grad
        state = (mean, square, ac.maximum(state[2], square)) if self.amsgrad else (mean, square)
        # Both averages start from 0. The corrections are the same for every weight, so they are
        # kept apart for the compiler to compute once a step.
        mean_correction = 1 / (1 - beta1**step)
        root_correction = 1 / ac.sqrt(1 - beta2**step)
        root = ac.sqrt(state[-1]) * root_correction + self.eps
        return weight - rate * mean_correction * mean / root, state


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, not by way of the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, **options)

    def decayed(self, weight: Any, grad: Any, decay: Any, rate: Any) -> tuple[Any, Any]:
        return weight * (1 - rate * decay), grad


class RMSprop(Optimizer):
    """The gradient over its running root mean square or, if `centered`, its running deviation."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        **options: Any,
    ) -> None:
        self.alpha = checks.amount("alpha", alpha, below=1)
        self.eps = checks.amount("eps", eps)
        self.momentum = checks.amount("momentum", momentum)
        self.centered = bool(centered)
        slots = 1 + self.centered + bool(momentum)
        super().__init__(params, lr, weight_decay, slots=slots, **options)

    def move(
        self, weight: Any, grad: Any, state: Scalars, rate: Any, step: Any
    ) -> tuple[Any, Scalars]:
        spread = self.alpha * state[0] + (1 - self.alpha) * grad * grad
        kept = [spread]
        if self.centered:
            mean = self.alpha * state[1] + (1 - self.alpha) * grad
            spread = spread - mean * mean
            kept.append(mean)
        direction = grad / (ac.sqrt(spread) + self.eps)
        if self.momentum:
            direction = self.momentum * state[-1] + direction
            kept.append(direction)
        return weight - rate * direction, tuple(kept)


def _grouped(params: Any, lr: float, weight_decay: float) -> tuple[Weights, Array | None]:
    """All the weights and, if there are groups, each one's share of `lr` and its decay."""
    if not isinstance(params, Iterable) or isinstance(params, Mapping):
        raise TypeError(f"params must be a list, such as model.parameters(); got {params!r:.60}")
    params = tuple(params)
    if not (params and isinstance(params[0], Mapping)):
        return tuple(_leaves(params)), None
    weights: list[Value] = []
    columns, sizes = [], []
    for group in params:
        if not (isinstance(group, Mapping) and {"params"} <= group.keys() <= _GROUP_KEYS):
            raise ValueError(
                'each group is a dict with "params" and, optionally, "lr" and "weight_decay"; '
                f"got {list(group) if isinstance(group, Mapping) else group!r:.80}"
            )
        rate = checks.amount("a group's lr", group.get("lr", lr))
        if rate and not lr:
            raise ValueError("a group's lr is kept as a multiple of lr, so lr must be above 0")
        decay = checks.amount("a group's weight_decay", group.get("weight_decay", weight_decay))
        members = _leaves(group["params"])
        weights += members
        columns.append((rate / lr if lr else 1.0, decay))
        sizes.append(len(members))
    if not ac.are_distinct_leaves(weights):
        raise ValueError("some weights are in more than one group")
    return tuple(weights), np.repeat(np.transpose(columns), sizes, axis=1)


_GROUP_KEYS = {"params", "lr", "weight_decay"}


def _leaves(params: Any) -> Sequence[Value]:
    weights = [params] if isinstance(params, Value) else params
    weights = weights if type(weights) in (list, tuple) else list(weights)  # A copy visits each.
    if not weights:
        raise ValueError("the optimiser got no weights")
    if ac.are_distinct_leaves(weights):
        return weights
    for weight in weights:
        if not isinstance(weight, Value):
            raise TypeError(f"an optimiser's weights must be Values, got {weight!r:.60}")
        if weight.op:
            raise ValueError(
                f"only a leaf can be a weight, but one is the result of {weight.op!r}. "
                "Do the arithmetic first: Value(0.1 * x), not 0.1 * Value(x)"
            )
    return ac.leaves(weights)
