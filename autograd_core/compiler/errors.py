"""What the compiler raises and warns of."""

import warnings

from autograd_core.blame import user_line


class ReplayError(RuntimeError):
    """A function does something that a recording could not repeat faithfully."""


class DivergenceError(FloatingPointError):
    """Descent reached an infinite or NaN loss or weight."""


class EagerWarning(RuntimeWarning):
    """Work that was meant for native code is running eagerly: rightly, but slowly."""


def warn_eager(message: str) -> None:
    """Warn from the user's own line, however deep in the library the cause was found."""
    line = user_line()
    warnings.warn_explicit(message, EagerWarning, line.file, line.number)


def warn_slow(message: str) -> None:
    """Say that something will take long, but only once however often a recording is made again."""
    warnings.warn(message, RuntimeWarning, stacklevel=1)
