"""The two loops that make `fit`'s steps: the native one, and one for an overridden `step()`."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from nn.optimizers import Optimizer
from nn.shuffling import orders
from nn.support.code import overrides, used_names
from nn.support.data import Array


class Loop:
    """Runs epochs. An error in the first undoes it, and a later one keeps the last good step."""

    def __init__(
        self, loss: ac.Reusable, rows: Array, optimizer: Optimizer, batch_size: int
    ) -> None:
        self.loss, self.rows, self.optimizer, self.batch_size = loss, rows, optimizer, batch_size
        self.losses: list[float] = []
        """The mean loss of each finished epoch."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def run(self, epochs: int, rng: np.random.Generator | None) -> list[float]:
        """Run some epochs, and return their losses."""
        done, size = len(self.losses), len(self.rows)
        position: Any = None if rng is None else rng.bit_generator.state
        try:
            self._run(orders(rng, epochs, size))
        except BaseException:
            if rng is not None:  # Give back the orders of the epochs that did not finish.
                rng.bit_generator.state = position
                orders(rng, len(self.losses) - done, size)
            raise
        return self.losses[done:]

    def _run(self, table: NDArray[np.int64]) -> None:
        raise NotImplementedError

    def compiled(self) -> Any:
        """What runs the loss. It has the attributes `native` and `captured`."""
        raise NotImplementedError

    def sync(self) -> None:
        """Bring the model and the optimiser up to date."""

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Show the last step's gradient in `.grad`, and afterwards take in whatever has changed."""
        yield


def loop_for(loss: ac.Reusable, rows: Array, optimizer: Optimizer, batch_size: int) -> Loop:
    """The quickest loop that bypasses nothing of the optimiser's."""
    own = any(overrides(optimizer, Optimizer, method) for method in ("step", "zero_grad"))
    # The native loop keeps these two to itself while it runs.
    peeks = {"steps", "state"} & used_names(type(optimizer), ("rule", "decayed", "move"))
    return (StepByStep if own or peeks else Native)(loss, rows, optimizer, batch_size)


class Native(Loop):
    """Whole epochs in native code, with the optimiser's `rule` compiled in."""

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._start()
        return self

    def __exit__(self, *error: Any) -> None:
        if self.losses and error[0] is not None:
            self.sync()  # A descent goes back as far as this.
        self._exits.__exit__(*error)
        self.optimizer.steps = self._descent.steps

    def _start(self) -> None:
        optimizer = self.optimizer
        descent = ac.Descent(
            self.loss,
            self.rows,
            optimizer.params,
            optimizer.rule,
            optimizer.state,
            batch_size=self.batch_size,
            steps=optimizer.steps,
            settings=optimizer.settings,
            max_norm=optimizer.max_norm,
        )
        self._descent = self._exits.enter_context(descent)
        self._weights = tuple(optimizer.params)

    def _run(self, table: NDArray[np.int64]) -> None:
        descent, done = self._descent, len(self._descent.losses)
        try:
            try:
                rates = self.optimizer.rates(
                    len(table) * math.ceil(table.shape[1] / self.batch_size)
                )
            except Exception as error:
                if len(good := getattr(error, "rates_before", ())):
                    descent.run(table, good, steps=len(good))
                raise
            descent.run(table, rates)
        finally:
            self.losses += descent.losses[done:]
            self.optimizer.steps = descent.steps

    def compiled(self) -> Any:
        return self._descent

    def sync(self) -> None:
        self._descent.sync()

    @contextmanager
    def paused(self) -> Iterator[None]:
        weights, before = self._weights, self._set_up()
        grads = ac.get_grad(weights)
        ac.set_grad(weights, self._descent.gradient)
        try:
            yield
        finally:
            ac.set_grad(weights, grads)
            self._descent.reload()
            if not (ac.identical(self.optimizer.params, weights) and self._set_up() == before):
                self._exits.close()
                self._start()

    def _set_up(self) -> Any:
        """What a descent takes from the optimiser once and for all, besides the weights."""
        optimizer = self.optimizer
        return optimizer.steps, optimizer.max_norm, id(optimizer.state), id(optimizer.settings)


class StepByStep(Loop):
    """The loop that one would write by hand. Only the gradient comes from native code."""

    def __enter__(self) -> Self:
        self._program = ac.compile(self.loss.f, self.rows[0], strict=False, cache=True)
        self._undo_all = self._checkpoint()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        failed = isinstance(error, Exception) and not isinstance(error, ac.DivergenceError)
        if failed and not self.losses:
            self._undo_all()

    def _run(self, table: NDArray[np.int64]) -> None:
        for order in table:
            batches = np.split(order, range(self.batch_size, len(order), self.batch_size))
            self.losses.append(
                sum(self._step(batch) * len(batch) for batch in batches) / len(order)
            )

    def _step(self, batch: NDArray[np.int64]) -> float:
        undo = self._checkpoint()
        try:
            self.optimizer.zero_grad()
            loss = self._program.backward(self.rows[batch])
            self.optimizer.step()
            if not (math.isfinite(loss) and np.isfinite(ac.get_data(self.optimizer.params)).all()):
                raise ac.DivergenceError(
                    f"training diverged in epoch {len(self.losses) + 1}. The last finite weights "
                    "were kept. Lower the learning rate, or clip the gradient"
                )
        except BaseException as error:
            error.add_note(f"in the batch of rows {np.array2string(batch, threshold=12)}")
            undo()
            raise
        return loss

    def _checkpoint(self) -> Callable[[], None]:
        optimizer = self.optimizer
        weights, state, steps = tuple(optimizer.params), optimizer.state.copy(), optimizer.steps
        data = ac.get_data(weights)

        def undo() -> None:
            ac.set_data(weights, data)
            optimizer.state[:], optimizer.steps = state, steps

        return undo

    def compiled(self) -> Any:
        return self._program
