"""Neurons, layers and training, on top of `autograd_core`."""
