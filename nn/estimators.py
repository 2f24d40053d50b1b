"""scikit-learn estimators that train with `nn.fit`. Importing this module needs scikit-learn."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import autograd_core as ac
from nn.layers import MLP
from nn.losses import binary_cross_entropy_with_logits, cross_entropy, half_sse
from nn.optimizers import SGD, Adam, Optimizer
from nn.support import checks
from nn.support.data import Array, require_in_step
from nn.training import fit

_ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid"}  # scikit-learn's names, and ours.


class _MLP(BaseEstimator):  # type: ignore[misc]
    """What the classifier and the regressor share."""

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def coefs_(self) -> list[Array]:
        """A copy of each layer's weights, shaped (inputs, neurons)."""
        layers = self.model_.layers
        return [np.transpose([ac.get_data(n.w) for n in layer.neurons]) for layer in layers]

    @property
    def intercepts_(self) -> list[Array]:
        """A copy of each layer's biases."""
        return [ac.get_data([n.b for n in layer.neurons]) for layer in self.model_.layers]

    @property
    def n_layers_(self) -> int:
        """The number of layers, counting the inputs as one."""
        return len(self.model_.layers) + 1

    @property
    def out_activation_(self) -> str:
        """The function that turns the outputs of `model_` into predictions."""
        check_is_fitted(self)
        if not is_classifier(self):
            return "identity"
        return "logistic" if self.n_outputs_ == 1 else "softmax"

    @property
    def best_loss_(self) -> float | None:
        """The lowest point of `loss_curve_`, or None with early stopping."""
        lowest = min(self.loss_curve_)
        return None if self.early_stopping else lowest

    @property
    def best_validation_score_(self) -> float | None:
        """The highest of `validation_scores_`, or None without early stopping."""
        return max(self.validation_scores_) if self.validation_scores_ else None

    @property
    def _warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _train(self, X: Array, y: NDArray[Any], n_outputs: int, loss: Any) -> Self:
        seed = int(check_random_state(self.random_state).randint(2**31))
        model = self.model_ if self._warm else self._new_model(X.shape[1], n_outputs, seed)
        earlier = dict(vars(self)) if self._warm else {}
        validation = None
        if self.early_stopping:
            X, X_held, y, y_held = train_test_split(
                X,
                y,
                test_size=self.validation_fraction,
                random_state=seed,
                stratify=y if is_classifier(self) else None,
            )
            validation = (X_held, y_held)
        size = 200 if self.batch_size == "auto" else checks.count("batch_size", self.batch_size)
        # As in scikit-learn, training stops after more than n_iter_no_change stale epochs.
        stale = self.n_iter_no_change
        history = fit(
            model,
            X,
            y,
            loss=loss,
            optimizer=self._new_optimizer(model, min(size, len(X))),
            epochs=checks.count("max_iter", self.max_iter),
            batch_size=size,
            shuffle=self.shuffle,
            seed=seed + len(earlier.get("loss_curve_", [])),
            progress=bool(self.verbose),
            validation=validation,
            patience=None if stale == math.inf else checks.count("n_iter_no_change", stale) + 1,
            min_delta=checks.amount("tol", self.tol),
            metrics={"score": self._score} if self.early_stopping else None,
        )
        self.loss_curve_: list[float] = earlier.get("loss_curve_", []) + history.loss
        scores = [*(earlier.get("validation_scores_") or []), *history.metrics.get("val_score", [])]
        self.validation_scores_: list[float] | None = scores if self.early_stopping else None
        self.model_: MLP = model
        self.n_iter_ = len(history.loss)
        self.t_: int = earlier.get("t_", 0) + self.n_iter_ * len(X)
        self.n_outputs_, self.loss_ = n_outputs, history.loss[-1]
        if history.stopped == "epochs":
            message = f"the loss had not settled after max_iter={self.max_iter} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _new_model(self, n_in: int, n_outputs: int, seed: int) -> MLP:
        hidden = self.hidden_layer_sizes
        hidden = hidden if np.iterable(hidden) else [hidden]
        sizes = [checks.count("each of hidden_layer_sizes", size) for size in hidden]
        activation = _ACTIVATIONS.get(self.activation, self.activation)
        return MLP(n_in, [*sizes, n_outputs], activation, seed=seed)

    def _new_optimizer(self, model: MLP, batch_size: int) -> Optimizer:
        neurons = [neuron for layer in model.layers for neuron in layer.neurons]
        # scikit-learn divides its penalty by the batch size, and spares the biases.
        decay = checks.amount("alpha", self.alpha) / batch_size
        groups: list[dict[str, Any]] = [
            {"params": [w for neuron in neurons for w in neuron.w], "weight_decay": decay},
            {"params": [neuron.b for neuron in neurons]},
        ]
        lr = checks.amount("learning_rate_init", self.learning_rate_init)
        if self.solver == "adam":
            return Adam(groups, lr, (self.beta_1, self.beta_2), self.epsilon)
        if self.solver == "sgd":
            return SGD(
                groups, lr, self.momentum, nesterov=bool(self.nesterovs_momentum and self.momentum)
            )
        raise ValueError(f'solver must be "adam" or "sgd", got {self.solver!r}')

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(self.model_.predict(validate_data(self, X, reset=False)))


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A multi-layer perceptron with scikit-learn's arguments. `model_` is the trained `nn.MLP`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Train on inputs `X` and labels `y` of any type."""
        require_in_step(X, y)
        X, y = validate_data(self, X, y, reset=not self._warm)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("a classifier needs at least two classes, but y has only one class")
        if self._warm and not np.array_equal(classes, self.classes_):
            raise ValueError(f"warm_start needs the classes {self.classes_}, got {classes}")
        if len(classes) == 2:
            self._train(X, labels, 1, binary_cross_entropy_with_logits)
        else:
            self._train(X, labels, len(classes), cross_entropy)
        self.classes_: NDArray[Any] = classes
        return self

    @staticmethod
    def _score(logits: Array, labels: Array) -> Any:
        return np.mean((logits > 0 if logits.ndim == 1 else logits.argmax(axis=1)) == labels)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, shaped (rows, classes)."""
        logits = self._outputs(X)
        if logits.ndim == 1:
            logits = np.column_stack([np.zeros_like(logits), logits])
        return np.asarray(log_softmax(logits, axis=1))

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, shaped (rows, classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest label for each row."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class MLPRegressor(MultiOutputMixin, RegressorMixin, _MLP):  # type: ignore[misc]
    """A multi-layer perceptron with scikit-learn's arguments. `model_` is the trained `nn.MLP`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Train on inputs `X` and one target per row, or several."""
        require_in_step(X, y)
        X, y = validate_data(self, X, y, reset=not self._warm, multi_output=True, y_numeric=True)
        return self._train(X, y, 1 if y.ndim == 1 else y.shape[1], half_sse)

    @staticmethod
    def _score(outputs: Array, y: Array) -> Any:
        return r2_score(y, outputs)

    def predict(self, X: Any) -> Array:
        """The outputs, shaped (rows,) for one target and otherwise (rows, targets)."""
        return self._outputs(X)
