"""Say what to write instead, when code of SciPy's that needs floats has failed on `Value`s."""

__lazy_modules__ = ["traceback"]  # A third of what our import would add to NumPy's.

import sys
from collections.abc import Callable
from itertools import islice
from traceback import walk_stack, walk_tb
from typing import Any

import numpy as np

from autograd_core.value import Value

_WAYS_ROUND = {
    "optimize": "ac.root solves an equation, with its gradient, and a minimum is a root of ac.grad",
    "integrate": "Write the steps as a loop, or integrate on a grid with np.trapezoid",
    "interpolate": "np.interp and np.polyval take Values",
    "linalg": "np.linalg's solve, cholesky, inv, det and slogdet take Values",
    "special": "ac.logsumexp, np.logaddexp.reduce, ac.softmax and ac.polygamma take Values",
    "stats": "Write the distribution's formula, with scipy.special's gammaln, betaln or log_ndtr",
}


def call_explaining(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. SciPy's own errors about `Value`s are obscure, and are replaced."""
    try:
        return f(*args, **kwargs)
    except Exception as error:
        for frame, _ in walk_tb(error.__traceback__):
            package, _, module = str(frame.f_globals.get("__name__")).partition(".")
            if package == "scipy":
                part = module.partition(".")[0]
                if part in _WAYS_ROUND and _is_about_values(error):
                    raise _refusal(frame.f_code.co_name, part) from error
                break
            if package == "pandas" and "Could not convert Value" in str(error):
                raise TypeError(
                    "pandas cannot reduce this Series of Values. Reduce ac.array(series)"
                ) from error
        raise


def refuse_bracketing_solver() -> None:
    """Raise if one of SciPy's solvers in C is asking whether a `Value` is NaN.

    Its next step is to ask for the float. It would overlook that error, and end in a SystemError.
    """
    for frame, _ in islice(walk_stack(sys._getframe()), 7):
        solver = frame.f_code.co_name in ("bisect", "brenth", "brentq", "ridder")
        if solver and str(frame.f_globals.get("__name__")).startswith("scipy.optimize"):
            raise _refusal(frame.f_code.co_name, "optimize")


def _refusal(name: str, part: str) -> TypeError:
    return TypeError(
        f"{name}, of scipy.{part}, needs floats, and cannot take Values. {_WAYS_ROUND[part]}"
    )


def _is_about_values(error: BaseException) -> bool:
    """Whether SciPy had `Value`s in hand, or came to grief on the ones that a function gave it."""
    if "not a proper array of floats" in str(error) or "Value" in str(error.__cause__ or error):
        return True
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    own = str(frames[-1].f_globals.get("__name__")).startswith(("scipy", "numpy"))
    inside = [frame for frame in frames if str(frame.f_globals.get("__name__")).startswith("scipy")]
    return own and any(_holds_values(x) for frame in inside for x in frame.f_locals.values())


def _holds_values(x: Any) -> bool:
    items = x.flat if isinstance(x, np.ndarray) and x.dtype == object else [x]
    return any(isinstance(item, Value) for item in items)
