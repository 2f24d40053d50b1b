"""Tell of a C build that failed, which pip does not."""

import os
import warnings

_NOTE = os.path.join(os.path.dirname(__file__), "failed_build.txt")  # setup.py leaves it.


def warn_if_the_build_failed() -> None:
    """Warn if installing fell back to plain Python. A pure wheel or a checkout says nothing."""
    if os.path.exists(_NOTE):
        warnings.warn(
            "autograd-core could not be compiled when it was installed, so eager mode is about ten "
            "times slower. Install a C compiler, and then reinstall with --no-cache-dir. "
            f"{_NOTE} gives the cause; delete it to silence this warning",
            RuntimeWarning,
            stacklevel=3,
        )
