"""Checks on arguments, with errors that name the argument."""

import math
import numbers
from typing import Any


def count(name: str, number: Any, least: int = 1) -> int:
    """A whole number of at least `least`."""
    if isinstance(number, bool) or not isinstance(number, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, got {number!r:.60}")
    if int(number) < least:
        raise ValueError(f"{name} must be at least {least}, got {number}")
    return int(number)


def amount(name: str, number: Any, below: float = math.inf) -> float:
    """A real number from 0 up to, but not including, `below`."""
    if type(number) is float and 0 <= number < below:  # Each step of an optimiser comes here.
        return number
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a number, got {number!r:.60}")
    if not 0 <= float(number) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be at least 0 and {limit}, got {number}")
    return float(number)
