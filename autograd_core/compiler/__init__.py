"""From a Python function over scalars to native code.

    capture -> passes -> llvm -> runtime, and training on top

Each stage reads a `Graph`, and has a folder. `Program` and `Descent` drive them.
"""

from autograd_core.compiler.capture.record import capturing
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.errors import DivergenceError, EagerWarning, ReplayError
from autograd_core.compiler.program import Program, compile
from autograd_core.compiler.runtime.cluster import batch_gradient, cluster_gradient
from autograd_core.compiler.runtime.padding import Padding
from autograd_core.compiler.threads import get_threads, set_threads
from autograd_core.compiler.training.descent import Descent
from autograd_core.compiler.training.update import update

__all__ = [
    "Descent",
    "DivergenceError",
    "EagerWarning",
    "Padding",
    "Program",
    "Ragged",
    "ReplayError",
    "batch_gradient",
    "capturing",
    "cluster_gradient",
    "compile",
    "get_threads",
    "set_threads",
    "update",
]
