"""Whose code a module or a thread runs: the user's, or which kind of library's."""

import enum
import functools
import os
import sys
import threading
import traceback
from typing import Any


class Origin(enum.Enum):
    """Whose code something is, which says how far to look into it."""

    USER = enum.auto()  # Also any installed package not listed below. Its variables can change.
    LIBRARY = enum.auto()  # `nn` and Python's own. Read for the attributes that it names.
    SEALED = enum.auto()  # Too large to read, so every attribute of its objects counts.
    INERT = enum.auto()  # Its objects hold nothing that a result could depend on.


_SEALED = {"autograd_core", "numpy", "scipy", "pandas", "sklearn", "torch", "matplotlib", "mpmath"}
_SEALED |= {"sympy", "networkx", "statsmodels", "astropy", "xarray", "casadi"}
_INERT = {"sys", "logging", "warnings", "importlib", "typing", "_abc", "jax", "jaxlib", "numba"}
_INERT |= {"IPython", "ipykernel", "autograd_core.compiler", "pandas.core.indexes"}
_STANDARD = os.path.dirname(os.__file__)


@functools.cache
def origin(module: object) -> Origin:
    """Whose the module of this name is."""
    name = str(module)
    root = name.partition(".")[0]
    if any(name == inert or name.startswith(inert + ".") for inert in _INERT):
        return Origin.INERT
    if root in _SEALED:
        return Origin.SEALED
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    standard = root in sys.stdlib_module_names and (
        file.startswith(_STANDARD) or not file.endswith(".py")
    )
    return Origin.LIBRARY if standard or root == "nn" else Origin.USER


def is_installed(module: dict[str, Any]) -> bool:
    """Whether the module with these variables came with a package."""
    return "-packages" in str(module.get("__file__"))


def is_alone() -> bool:
    """Whether this is the main thread, and the others are libraries' own, as a notebook's are."""
    main = threading.main_thread().ident
    others = [frame for thread, frame in sys._current_frames().items() if thread != main]
    spaces = [frame.f_globals for top in others for frame, _ in traceback.walk_stack(top)]
    return threading.get_ident() == main and not any(
        origin(space.get("__name__")) is Origin.USER and not is_installed(space) for space in spaces
    )
