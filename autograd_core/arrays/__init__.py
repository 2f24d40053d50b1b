"""Many values at once: NumPy's protocols, and bulk access to `.data` and `.grad`."""
