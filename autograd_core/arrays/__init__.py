"""Many values at once: the array class, NumPy's functions on it, and bulk access to the numbers.

`protocols` has the classes and two tables, which `ufuncs`, `routines`, `order` and `linalg` fill.
"""
