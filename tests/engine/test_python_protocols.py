"""`Value` among the rest of Python: conversions, NumPy, pandas, help, types and imports."""

import ast
import graphlib
import inspect
import math
import pydoc
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose

import autograd_core as ac
from autograd_core import Value

pytestmark = pytest.mark.filterwarnings("error")
TWOS = [2, 2.0, np.float64(2), np.float32(2), np.int64(2), np.uint8(2), np.array(2.0), Fraction(2)]


@pytest.mark.parametrize("convert", [float, math.exp, math.isnan, lambda x: x * math.exp(x)])
def test_a_value_does_not_turn_into_a_float(convert):
    with pytest.raises(TypeError, match=r"x\.exp\(\).*x\.data"):
        convert(Value(1.0))


@pytest.mark.parametrize("thing", ["3", None, 1j, [1, 2], np.ones(1), Value(1.0)], ids=repr)
def test_only_real_numbers_go_in(thing):
    v = Value(1.0)
    for attempt in Value, lambda x: setattr(v, "data", x), lambda x: setattr(v, "grad", x):
        with pytest.raises(TypeError, match=f"got {type(thing).__name__}"):
            attempt(thing)
    assert (v.data, v.grad) == (1, 0)


def test_labels_are_text():
    v = Value(1, label=np.str_("w"))
    assert (type(v.label), v.label, (v + 1).label) == (str, "w", "")
    with pytest.raises(TypeError, match="label must be a str, got int"):
        Value(1, 2)
    with pytest.raises(TypeError, match="label must be a str, got int"):
        v.label = 2


def test_a_misspelt_attribute_is_an_error():
    with pytest.raises(AttributeError):
        Value(1.0).gard = 0


@pytest.mark.parametrize("other", ["a", None, [1, 2], (1,), 1j], ids=repr)
def test_operators_refuse_what_is_no_number(other):
    v = Value(2.0)
    for attempt in "v * other", "other * v", "v + other", "other / v", "v ** other", "v < other":
        with pytest.raises(TypeError):
            eval(attempt, {"v": v, "other": other})
    assert (v == other) is False


@pytest.mark.parametrize("two", TWOS, ids=repr)
def test_any_real_number_works_on_either_side(two):
    def f(v):
        return [two + v, v - two, two - v, two * v, v / two, two / v, v**two, two**v, two < v]

    assert ac.get_data(f(Value(4.0))).tolist() == [6, 2, -2, 8, 2, 0.5, 16, 16, 1]
    assert_allclose(ac.jacobian(f)(4), [1, 1, -1, 2, 0.5, -0.125, 8, 16 * math.log(2), 0])
    assert {type(x) for y in f(Value(4.0)) for x in y.operands} == {Value, float}
    assert type(Value(two).data) is float


def test_text_forms():
    v = Value(1 / 3, "w")
    assert (f"{v:.3f}", f"{v}") == ("0.333", repr(v))
    assert repr(Value(2, "w")) == "Value(data=2.0, grad=0.0, label='w')"


def test_hashing_is_by_identity():
    a, b = Value(1.0), Value(1.0)
    assert a == b
    assert len({a, b, a, 1.0}) == 3


def test_whole_values_index_and_any_value_sorts():
    assert "abc"[Value(1.0)] == "b"
    assert int(Value(-2.0).floor()) == -2
    with pytest.raises(TypeError, match="would drop its gradient"):
        np.array([0, 0])[0] = Value(2.0)
    with pytest.raises(TypeError, match=r"ac\.array"):
        np.array([990, 10])[0] -= Value(2.7)
    with pytest.raises(TypeError, match="would drop its gradient"):
        np.zeros_like([1, 2])[0] = Value(3.0) * 2
    assert (int((Value(3.0) * 2).floor()), int(Value(3.0) > 2), "abc"[Value(1) + 1]) == (6, 1, "c")
    with pytest.raises(TypeError, match="whole number"):
        "abc"[Value(0.5)]
    assert ac.grad(lambda x: sorted(x)[1] + 2 * max(x))([3, 1, 2]).tolist() == [2, 0, 1]


W = np.array([[1.0, 2.0], [3.0, 4.0]])

# fmt: off
NUMPY = [  # A function of the array (3, 4), its value and its gradient.
    (lambda x: np.exp(x[0]), math.exp(3), [math.exp(3), 0]),
    (lambda x: np.log(x).sum(), math.log(12), [1 / 3, 1 / 4]),
    (lambda x: np.tanh(x - 3)[0], 0, [1, 0]),
    (np.linalg.norm, 5, [0.6, 0.8]),
    (np.mean, 3.5, [0.5, 0.5]),
    (np.std, 0.5, [-0.5, 0.5]),
    (np.prod, 12, [4, 3]),
    (lambda x: (W @ x).sum(), 36, [4, 6]),
    (lambda x: x @ x, 25, [6, 8]),
    (lambda x: (W * x[0]).sum(), 30, [10, 0]),
    (lambda x: (x[0] * W).sum(), 30, [10, 0]),
    (lambda x: (x[0] / W[0]).sum(), 4.5, [1.5, 0]),
    (lambda x: (x[0] > W).sum() * x[1], 8, [0, 2]),
    (lambda x: np.square(x[0]) + np.abs(-x[1]), 13, [6, 1]),
    (lambda x: np.maximum(x[0], 3), 3, [0.5, 0]),
    (lambda x: np.arctan2(*x), math.atan2(3, 4), [4 / 25, -3 / 25]),
    (lambda x: ac.maximum(x, 3.5).sum(), 7.5, [0, 1]),
    (lambda x: ac.where([True, False], x, 0).sum(), 3, [1, 0]),
    (lambda x: ac.dot(x, pd.Series([1, 2], index=[1, 0])), 11, [1, 2]),
    (lambda x: ac.dot(list(x), [1, np.float32(2)]), 11, [1, 2]),
    (lambda x: ac.sum(pd.Series([1.0, 2.0]) * x[0]), 9, [3, 0]),
    (lambda x: ac.sum(x[0] * pd.Series([1.0, 2.0])), 9, [3, 0]),
    (lambda x: ac.mean(v * v for v in x), 12.5, [3, 4]),
]
# fmt: on


@pytest.mark.parametrize(("f", "value", "gradient"), NUMPY)
def test_numpy_and_pandas(f, value, gradient):
    assert_allclose(np.hstack(ac.value_and_grad(f)([3, 4])), [value, *gradient], rtol=1e-14)


def test_plain_numbers_give_floats():
    found = [ac.exp(0), ac.sum([]), ac.mean([1, 2]), ac.dot([1], [2]), ac.take([1, 2], 1)]
    found += [ac.logsumexp([0]), *ac.softmax([1, 1]), ac.where(True, 1, 2)]
    assert found == [1, 0, 1.5, 2, 2, 0, 0.5, 0.5, 1]
    assert {type(x) for x in found} == {float}


@pytest.mark.parametrize("form", [list, np.int8, np.float32, pd.Series])
def test_elementwise_functions_map_over_arrays(form):
    found = ac.relu(form([-1, 2]))
    assert (found.tolist(), found.dtype) == ([0, 2], np.float64)


def test_functions_name_what_is_wrong():
    with pytest.raises(ValueError, match="got 2 and 3"):
        ac.dot([Value(1.0), 2.0], [1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="mean needs at least one"):
        ac.mean([])
    with pytest.raises(TypeError, match="found 'a'"):
        ac.sum([Value(1.0), "a"])
    for thing in "a", None, [1j], [None]:
        with pytest.raises(TypeError, match="exp needs real numbers"):
            ac.exp(thing)


def test_bulk_access_takes_any_sequence_and_array():
    values = [Value(i) for i in range(3)]
    ac.set_data(tuple(values), np.arange(6, dtype=">i2")[::-2])
    ac.set_grad(np.array(values), 2)
    assert [(type(v.data), v.data, v.grad) for v in values] == [(float, k, 2) for k in (5, 3, 1)]
    assert (ac.get_data(iter(values)).tolist(), ac.get_grad([]).tolist()) == ([5, 3, 1], [])
    ac.set_data([], [])


def test_leaves_are_told_apart_by_identity_and_kept_in_order():
    a, b = Value(1.0), Value(1.0)
    found = ac.leaves(iter([b, 2.0, a * b, None, a, b, a.detach()]))
    assert list(map(id, found)) == [id(b), id(a)]


def test_a_refused_bulk_write_changes_nothing():
    v = Value(1.0)
    with pytest.raises(TypeError, match="expected Values, got None"):
        ac.set_data([v, None], [5, 6])
    with pytest.raises(ValueError, match=r"1 Values .* \(2,\)"):
        ac.set_data([v], [5, 6])
    with pytest.raises(TypeError, match="real numbers"):
        ac.set_data([v], ["5"])
    with pytest.raises(TypeError, match=r"expected Values, got 2\.0"):
        ac.get_grad([v, 2.0])
    assert v.data == 1


@pytest.mark.parametrize("name", sorted(set(ac.__all__) - {"COMPILED"}))
def test_public_names_have_docstrings(name):
    first_line = inspect.getdoc(getattr(ac, name)).splitlines()[0]
    assert first_line in pydoc.render_doc(getattr(ac, name), renderer=pydoc.plaintext)


@pytest.mark.parametrize(
    ("thing", "parameters"),
    [
        (Value, ["data", "label"]),
        (Value.backward, ["self"]),
        (Value(1.0).exp, []),
        (ac.clip, ["x", "low", "high"]),
        (ac.take, ["values", "index"]),
        (ac.set_data, ["values", "data"]),
        (ac.scope, ["name"]),
        (ac.Tape, ["root"]),
    ],
)
def test_signatures(thing, parameters):
    assert list(inspect.signature(thing).parameters) == parameters


def test_help_on_value_shows_its_members():
    page = pydoc.render_doc(Value, renderer=pydoc.plaintext)
    for text in "backward(self)", "Find the derivative", "The hyperbolic tangent", "sum over all":
        assert text in page


def test_the_engine_has_no_circle_of_imports():
    def imported(node):
        if isinstance(node, ast.ImportFrom):
            yield from [node.module, *[f"{node.module}.{alias.name}" for alias in node.names]]
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            for child in ast.iter_child_nodes(node):
                yield from imported(child)

    root, graph = Path(ac.__file__).parent, {}
    for path in [*root.glob("[a-z]*.py"), *root.glob("support/*.py"), *root.glob("arrays/*.py")]:
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        graph[name] = set(imported(ast.parse(path.read_text(encoding="utf-8"))))
    assert "autograd_core.backward" in graph["autograd_core.value"]
    graphlib.TopologicalSorter(graph).prepare()


TYPED = """
from typing import assert_type
import autograd_core as ac

v = ac.Value(1)
assert_type(v.data, float)
assert_type(v.label, str)
assert_type(2 * v**2 - v / 3, ac.Value)
assert_type(v.tanh(), ac.Value)
assert_type(ac.exp(v), ac.Value)
assert_type(ac.exp(1.0), float)
assert_type(ac.where(v > 0, v, 0), ac.Value)
assert_type(ac.dot([v], [1.0]), ac.Value)
assert_type(ac.sum([1.0]), float)
assert_type(ac.softmax([v]), list[ac.Value])
assert_type(ac.Tape(v)[0], ac.Value)
v + "a"  # type: ignore[operator]
"""


@pytest.mark.once
def test_type_checkers_see_the_types(tmp_path):
    (tmp_path / "user.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_ufuncs_that_have_an_op_by_another_name():
    assert [bool(np.isnan(Value(x))) for x in (1.0, math.nan)] == [False, True]
    assert ac.value_and_grad(lambda x: np.logaddexp(x, 0))(0.0) == (math.log(2), 0.5)
    assert ac.value_and_grad(scipy.special.expit)(0.0) == (0.5, 0.25)
    assert ac.grad(scipy.special.erf)(0.0) == pytest.approx(2 / math.sqrt(math.pi))
