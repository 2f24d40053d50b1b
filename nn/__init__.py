"""Neurons, layers and training, on top of `autograd_core`."""

import importlib
from types import ModuleType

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
from nn.pictures.diagram import draw
from nn.pictures.plots import plot_decision_boundary
from nn.schedules import CosineDecay, StepDecay, Warmup
from nn.sharing import Conv2d, Embedding, MaxPool2d, Recurrent
from nn.storage.files import load, save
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


def __getattr__(name: str) -> ModuleType:
    if name == "estimators":  # Only on use, as it loads scikit-learn.
        return importlib.import_module("nn.estimators")
    raise AttributeError(f"module 'nn' has no attribute {name!r}")
