"""Neurons, layers and training, on top of `autograd_core`."""

from nn.diagram import draw
from nn.history import History
from nn.layers import MLP, Layer, Neuron, Sequential
from nn.losses import binary_cross_entropy, cross_entropy, half_sse, hinge, mse
from nn.module import Module
from nn.plots import plot_decision_boundary

__all__ = [
    "MLP",
    "History",
    "Layer",
    "Module",
    "Neuron",
    "Sequential",
    "binary_cross_entropy",
    "cross_entropy",
    "draw",
    "half_sse",
    "hinge",
    "mse",
    "plot_decision_boundary",
]
