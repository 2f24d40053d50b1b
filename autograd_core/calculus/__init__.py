"""Derivatives of whole functions, and checks on them, built on the engine."""

from autograd_core.calculus.anomaly import detect_anomaly
from autograd_core.calculus.gradcheck import gradcheck
from autograd_core.calculus.primitive import primitive
from autograd_core.calculus.roots import root
from autograd_core.calculus.transforms import (
    grad,
    gradients,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
)

__all__ = [
    "detect_anomaly",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "primitive",
    "root",
    "value_and_grad",
]
