"""Write scalars, see every gradient, train at native speed.

The engine is four files, to be read in this order: ops.py, value.py, backward.py and tape.py.
"""

import importlib
from typing import TYPE_CHECKING

from autograd_core import files, ops, special
from autograd_core import random as random  # Not in __all__, where it would hide Python's own.
from autograd_core.arrays import linalg
from autograd_core.arrays.bulk import (
    are_distinct_leaves,
    get_data,
    get_grad,
    identical,
    leaves,
    pack,
    set_data,
    set_grad,
)
from autograd_core.arrays.protocols import Array
from autograd_core.arrays.routines import array
from autograd_core.functions import argmax, dot, logsumexp, mean, softmax, sum, take
from autograd_core.modes import Scope, no_grad, scope, scoped
from autograd_core.op import Op
from autograd_core.ops import *  # noqa: F403
from autograd_core.special import *  # noqa: F403
from autograd_core.support import install as _install
from autograd_core.tape import Tape
from autograd_core.value import COMPILED, Datum, Value

__version__ = "0.2.0"

__all__ = ["COMPILED", "Datum", "Op", "Scope", "Tape", "Value", "no_grad", "scope", "scoped"]
__all__ += ["argmax", "dot", "logsumexp", "mean", "softmax", "sum", "take"]
__all__ += ["Array", "array", "get_data", "get_grad", "linalg", "set_data", "set_grad"]
__all__ += ["are_distinct_leaves", "identical", "leaves", "pack"]
__all__ += ["grad", "gradients", "hessian", "hvp", "jacobian", "jvp", "value_and_grad"]
__all__ += ["detect_anomaly", "gradcheck", "primitive", "root"]
__all__ += ["DivergenceError", "EagerWarning", "Program", "ReplayError", "capturing", "compile"]
__all__ += ["Descent", "Padding", "Ragged", "Reusable", "Updater", "update"]
__all__ += ["batch_gradient", "cluster_gradient", "get_threads", "set_threads"]
__all__ += ["Explanation", "Picture", "check_grads", "draw", "explain", "files", "pictures"]
__all__ += ops.__all__
__all__ += special.__all__

if not COMPILED:
    _install.warn_if_the_build_failed()

# The rest would take longer to import than NumPy does, so each name loads on first use.
if TYPE_CHECKING:
    from autograd_core import pictures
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
    from autograd_core.compiler.capture.record import capturing
    from autograd_core.compiler.capture.symbolic.ragged import Ragged
    from autograd_core.compiler.errors import DivergenceError, EagerWarning, ReplayError
    from autograd_core.compiler.program import Program, compile
    from autograd_core.compiler.runtime.cluster import batch_gradient, cluster_gradient
    from autograd_core.compiler.runtime.padding import Padding
    from autograd_core.compiler.runtime.reuse import Reusable
    from autograd_core.compiler.threads import get_threads, set_threads
    from autograd_core.compiler.training.descent import Descent
    from autograd_core.compiler.training.update import update
    from autograd_core.compiler.training.updater import Updater
    from autograd_core.pictures import Explanation, Picture, check_grads, draw, explain
else:
    _NAMES = {
        "calculus.anomaly": "detect_anomaly",
        "calculus.gradcheck": "gradcheck",
        "calculus.primitive": "primitive",
        "calculus.roots": "root",
        "calculus.transforms": "grad gradients hessian hvp jacobian jvp value_and_grad",
        "compiler.capture.record": "capturing",
        "compiler.capture.symbolic.ragged": "Ragged",
        "compiler.errors": "DivergenceError EagerWarning ReplayError",
        "compiler.program": "Program compile",
        "compiler.runtime.cluster": "batch_gradient cluster_gradient",
        "compiler.runtime.padding": "Padding",
        "compiler.runtime.reuse": "Reusable",
        "compiler.threads": "get_threads set_threads",
        "compiler.training.descent": "Descent",
        "compiler.training.update": "update",
        "compiler.training.updater": "Updater",
        "pictures": "Explanation Picture check_grads draw explain",
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

    def __getattr__(name: str) -> object:
        if name == "pictures":
            return importlib.import_module(".pictures", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = importlib.import_module(f".{_HOMES[name]}", __name__)
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
