"""Capture NumPy's whole-array expressions as loops, with no `Value` for each element.

    wholes -> axes -> fields

An expression that mixes `Value`s with a long array of numbers gives a `Lazy` array, which only
knows how to compute any one element. A reduction then runs that formula in a loop. Any other use
gives the laziness up, and the function is recorded again with real arrays.
"""
