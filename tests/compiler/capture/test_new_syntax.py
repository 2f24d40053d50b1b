"""What recent Pythons have added is captured too. What 3.14 cannot parse is in strings."""

import runpy
import sys
from typing import TYPE_CHECKING

import numpy as np
import pytest
from agreement import agrees, captured, fates

import autograd_core as ac
import nn

if TYPE_CHECKING:
    from decimal import Decimal

ROWS = np.array([[0.3, 0.5], [-0.2, -0.7]])
from_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="it is new in Python 3.15")


@pytest.fixture
def defined(tmp_path, monkeypatch):
    """The function `f` of some source, beside a module `shelf` that has not been imported."""
    (tmp_path / "shelf.py").write_text("DATA = list(range(40))\n")
    monkeypatch.syspath_prepend(tmp_path)

    def run(text):
        (tmp_path / "program.py").write_text(text)
        return runpy.run_path(tmp_path / "program.py")["f"]

    yield run
    sys.modules.pop("shelf", None)


@from_3_15
def test_a_lazy_import_is_set_off_by_the_code_that_is_reached(defined):
    f = defined("lazy import shelf\nf = lambda x: sum(x[0] * d for d in shelf.DATA)")
    assert fates(ac.compile(f, ROWS[0])) == ["a loop"]
    captured(f, ROWS)


@from_3_15
def test_a_side_that_is_not_taken_imports_nothing(defined):
    f = defined("lazy from shelf import DATA\nf = lambda x: x[0] if x[1] > 0 else x[1] * DATA[3]")
    program = ac.compile(f, ROWS[0])
    assert "shelf" not in sys.modules
    assert program(ROWS[1]) == -0.7 * 3


@from_3_15
@pytest.mark.parametrize(
    "body",
    [
        "sum([*(x[0] * d, x[1] if x[0] > d else d) for d in range(40)])",
        "FIXED['a'] * x[0] if x[1] > 0 else x[1]",
    ],
)
def test_unpacking_in_a_comprehension_and_a_frozendict(body, defined):
    captured(defined(f"FIXED = frozendict(a=2.0)\nf = lambda x: {body}"), ROWS)


def test_type_parameters_and_a_strict_map():
    def f(x):
        def ramp[T](a: T, slope: float = 2.0) -> T:
            return a * slope if a > 0 else a

        return ramp(x[0], slope=3.0) + sum(map(ramp, x, [1.0, 2.0], strict=True))

    captured(f, ROWS)
    with pytest.raises(ValueError, match="shorter"):
        agrees(lambda x: sum(map(max, x, [1.0], strict=True)), ROWS)


def test_annotations_that_only_a_type_checker_can_resolve():
    def square(x: Decimal) -> Decimal:
        return x * x

    class Model(nn.Module):
        def train(self, mode: Decimal = True):
            return super().train(mode)

    assert ac.grad(ac.primitive("square", square, lambda x, y: 2 * x))(3.0) == 6
    assert not Model().eval().training
