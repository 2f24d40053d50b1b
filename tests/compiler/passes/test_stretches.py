"""A loop that keeps checkpoints ends as the loop itself would."""

import numpy as np
import pytest

import autograd_core as ac


def overwrite(x, data):
    field, c = list(x), x[2]
    for i in range(len(data)):
        field[i % 20] = field[i % 20] * x[0] + data[i]
        if data[i] > 0:
            break
    else:
        c = 0.5
    return c + ac.sum(field)


@pytest.mark.parametrize("stop", [None, 0, 2047, 2048, 4095])
def test_else_runs_only_if_no_stretch_broke(stop):
    x, data = np.linspace(0.1, 0.9, 20), np.full(4096, -0.01)
    if stop is not None:
        data[stop] = 1
    value, gradient = ac.compile(overwrite, x, data).value_and_grad(x, data)
    want = ac.value_and_grad(overwrite)(x, data)
    np.testing.assert_allclose(np.append(value, gradient), np.append(*want), rtol=1e-11)
