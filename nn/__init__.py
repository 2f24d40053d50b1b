"""Neurons, layers and training, on top of `autograd_core`."""

import importlib
from typing import TYPE_CHECKING

from nn.extras.curvature import Conditioning, conditioning
from nn.extras.laws import delta, hebb, hopfield, kohonen, winners
from nn.history import History
from nn.layers import MLP, Dropout, Layer, Neuron, Sequential
from nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    half_sse,
    hinge,
    mse,
)
from nn.module import Module
from nn.optimizers import SGD, Adam, AdamW, Optimizer, RMSprop
from nn.pictures.plots import plot_decision_boundary
from nn.schedules import CosineDecay, StepDecay, Warmup
from nn.sharing import Conv2d, Embedding, MaxPool2d, Recurrent
from nn.training import fit

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "Conditioning",
    "Conv2d",
    "CosineDecay",
    "Dropout",
    "Embedding",
    "History",
    "Layer",
    "MaxPool2d",
    "Module",
    "Neuron",
    "Optimizer",
    "RMSprop",
    "Recurrent",
    "Sequential",
    "StepDecay",
    "Warmup",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conditioning",
    "cross_entropy",
    "delta",
    "draw",
    "fit",
    "half_sse",
    "hebb",
    "hinge",
    "hopfield",
    "kohonen",
    "load",
    "mse",
    "plot_decision_boundary",
    "save",
    "winners",
]

# These load on first use, as they bring scikit-learn, the pictures and safetensors.
if TYPE_CHECKING:
    from nn import estimators as estimators
    from nn.pictures.diagram import draw
    from nn.storage.files import load, save
else:
    _HOMES = {"draw": "pictures.diagram", "load": "storage.files", "save": "storage.files"}

    def __getattr__(name: str) -> object:
        if name == "estimators":
            return importlib.import_module("nn.estimators")
        if name not in _HOMES:
            raise AttributeError(f"module 'nn' has no attribute {name!r}")
        home = importlib.import_module(f"nn.{_HOMES[name]}")
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
