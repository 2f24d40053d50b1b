"""Write scalars, see every gradient, train at native speed.

The engine is four files, to be read in this order: ops.py, value.py, backward.py and tape.py.
"""

from autograd_core import calculus, compiler, files, ops, pictures, special
from autograd_core import random as random  # Not in __all__, where it would hide Python's own.
from autograd_core.arrays import linalg
from autograd_core.arrays.bulk import get_data, get_grad, leaves, set_data, set_grad
from autograd_core.arrays.protocols import Array
from autograd_core.arrays.routines import array
from autograd_core.calculus import *  # noqa: F403
from autograd_core.compiler import *  # noqa: F403
from autograd_core.functions import argmax, dot, logsumexp, mean, softmax, sum, take
from autograd_core.modes import Scope, no_grad, scope, scoped
from autograd_core.op import Op
from autograd_core.ops import *  # noqa: F403
from autograd_core.pictures import Explanation, Picture, check_grads, draw, explain
from autograd_core.special import *  # noqa: F403
from autograd_core.support import install as _install
from autograd_core.tape import Tape
from autograd_core.value import COMPILED, Datum, Value

__version__ = "0.2.0"

if not COMPILED:
    _install.warn_if_the_build_failed()

__all__ = ["COMPILED", "Datum", "Op", "Scope", "Tape", "Value", "no_grad", "scope", "scoped"]
__all__ += ["argmax", "dot", "logsumexp", "mean", "softmax", "sum", "take"]
__all__ += ["Array", "array", "get_data", "get_grad", "leaves", "linalg", "set_data", "set_grad"]
__all__ += ["Explanation", "Picture", "check_grads", "draw", "explain", "files", "pictures"]
__all__ += ops.__all__
__all__ += special.__all__
__all__ += calculus.__all__
__all__ += compiler.__all__
