"""What `fit` measures after each epoch: the validation loss, and the user's metrics."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import autograd_core as ac
from nn.history import History
from nn.module import Module
from nn.support.code import overrides
from nn.support.data import Array
from nn.support.predicting import evaluator, predictor
from nn.support.samples import Samples
from nn.support.sequences import Rows, are_alike

Metrics = Mapping[str, Callable[[Array, Array], Any]]


def checked_metrics(metrics: Any) -> Metrics:
    """The argument `metrics`, as a dict of functions whose curves have names of their own."""
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError(f"metrics must be a dict of functions f(outputs, y), got {metrics!r:.60}")
    for name in metrics:
        if not isinstance(name, str) or name == "loss" or name.startswith("val_"):
            raise ValueError(
                f'a metric\'s name is a str, neither "loss" nor "val_..."; got {name!r}'
            )
    return dict(metrics)


def validation_samples(validation: Any, training: Samples) -> Samples:
    """The argument `validation`, checked against the training data."""
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError(f"validation must be a pair (X, y), got {validation!r:.60}")
    data = Samples(validation[0], validation[1], training.names, "the validation ")
    for name, got, wanted in (
        ("X", data.inputs, training.inputs),
        ("y", data.targets, training.targets),
    ):
        if not are_alike(got.form, wanted.form):
            raise ValueError(
                f"a row of {name} has shape {wanted.shape[1:]} in training, "
                f"but {got.shape[1:]} in validation"
            )
    return data


class Scorer:
    """Measures a model in evaluation mode: natively, unless training has had to run eagerly."""

    def __init__(
        self,
        model: Any,
        loss: Callable[..., Any],
        data: Samples,
        held_out: Samples | None,
        metrics: Metrics,
        native: bool,
    ) -> None:
        self._metrics = metrics
        self._losses: Callable[[], Array] | None = None
        self._outputs: list[tuple[str, Callable[[], Any], Rows]] = []
        own = isinstance(model, Module) and overrides(model, Module, "predict")
        for prefix, part in ("", data), ("val_", held_out):
            if metrics and part is not None:
                inputs = part.inputs
                outputs = (
                    partial(_own_outputs, model, inputs)
                    if own
                    else predictor(model, inputs, native)
                )
                self._outputs.append((prefix, outputs, part.targets))
        if held_out is not None:
            row_loss = data.loss_of_row(model, loss, "validation")
            self._losses = evaluator(model, row_loss, held_out.rows, native)
            state = ac.random.get_state()
            try:
                self._losses()  # So that a bad label is refused before any weight changes.
            except Exception as error:
                error.add_note("on the validation data")
                raise
            finally:
                ac.random.set_state(state)  # A resumed run would otherwise draw more.

    def __bool__(self) -> bool:
        return self._losses is not None or bool(self._metrics)

    def score(self, history: History) -> None:
        """Add a point to each curve."""
        if self._losses is not None:
            history.val_loss.append(float(np.mean(self._losses())))
        for prefix, predict, targets in self._outputs:
            outputs = predict()
            for name, metric in self._metrics.items():
                result = np.asarray(metric(_copy(outputs), targets.samples()))
                if result.size != 1 or result.dtype.kind not in "biuf":
                    raise TypeError(
                        f"the metric {name!r} must return one number, got {result!r:.60}"
                    )
                history.metrics.setdefault(prefix + name, []).append(float(result.item()))


def _own_outputs(model: Module, inputs: Rows) -> Any:
    return model.predict(inputs.samples())


def _copy(outputs: Any) -> Any:
    uneven = isinstance(outputs, list) and len(set(map(np.shape, outputs))) > 1
    return list(map(np.array, outputs)) if uneven else np.array(outputs)
