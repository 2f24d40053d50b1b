"""Neurons, layers and training, on top of `autograd_core`."""

from nn.history import History
from nn.layers import MLP, Layer, Neuron, Sequential
from nn.losses import binary_cross_entropy, cross_entropy, half_sse, hinge, mse
from nn.module import Module

__all__ = [
    "MLP",
    "History",
    "Layer",
    "Module",
    "Neuron",
    "Sequential",
    "binary_cross_entropy",
    "cross_entropy",
    "half_sse",
    "hinge",
    "mse",
]
