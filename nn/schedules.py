"""Learning-rate schedules: functions from the number of steps made to a factor on the rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from nn.support import checks

Schedule = Callable[[int], float]


@dataclass(frozen=True)
class StepDecay:
    """Multiply the rate by `factor` after `every` so many steps. With 1, the decay is smooth."""

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        checks.count("every", self.every)
        checks.amount("factor", self.factor)

    def __call__(self, step: int) -> float:
        return self.factor ** (step // self.every)


@dataclass(frozen=True)
class CosineDecay:
    """Fall along half a cosine from 1 to `final` in `steps` steps, and stay there."""

    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        checks.count("steps", self.steps)
        checks.amount("final", self.final)

    def __call__(self, step: int) -> float:
        wave = math.cos(math.pi * min(step / self.steps, 1.0))
        return self.final + (1 - self.final) * (1 + wave) / 2


@dataclass(frozen=True)
class Warmup:
    """Rise in a line to 1 over `steps` steps, and `then` follow another schedule from its start."""

    steps: int
    then: Schedule | None = None

    def __post_init__(self) -> None:
        checks.count("steps", self.steps)

    def __call__(self, step: int) -> float:
        if step < self.steps:
            return (step + 1) / self.steps
        return 1.0 if self.then is None else self.then(step - self.steps)
