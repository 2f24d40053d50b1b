"""Hold a program to eager mode, and see that it was native code that answered."""

from contextlib import contextmanager

import numpy as np

import autograd_core as ac


@contextmanager
def natively():
    """Fail if the block makes a `Value`, as any eager row and any new recording would."""
    before = ac.Value(0).serial
    yield
    assert ac.Value(0).serial == before + 1, "the function ran in Python"


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)


def eagerly(f, rows, *args):
    """The value and the gradient of each row, side by side."""
    with ac.no_grad():  # Otherwise they would be Values, if `f` has weights.
        return np.array([np.append(*ac.value_and_grad(f)(row, *args)) for row in rows])


def captured(f, rows, *args):
    """Compile at the first row. One native path must then give the eager answer for every row."""
    program, want = ac.compile(f, rows[0], *args), eagerly(f, rows, *args)
    with natively():
        assert_close(np.column_stack(program.value_and_grad(rows, *args)), want)
        assert_close([np.append(*program.value_and_grad(row, *args)) for row in rows], want)
    return program


def agrees(f, rows, *args):
    """The same, by whatever route: a program may be slower than that, but never different."""
    program, want = ac.compile(f, rows[0], *args), eagerly(f, rows, *args)
    assert_close([np.append(*program.value_and_grad(row, *args)) for row in rows], want)
    return program


def fates(program):
    """What `print(program)` says of each loop and test."""
    return [line.rpartition("`: ")[2] for line in str(program).splitlines()[1:]]
