"""`ac.compile`: one call from Python, with a NumPy array in and new arrays out.

The peers get their quickest route: CasADi has its buffers bound beforehand, and JAX has its input
on the device and its loops rewritten as `lax` primitives or array expressions.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import autograd_core as ac
from benchmarks import formulas
from benchmarks.formulas import ORBIT, POINT
from benchmarks.harness import OURS, Case, Reading, Side, Sides, fresh, timed

BUFFER, MAP, JIT, SCAN, VMAP = "CasADi buffer", "CasADi map", "JAX jit", "JAX scan", "JAX vmap"
SHORTER = "ours at 100,000 ops"
OPS_PER_STEP, TANGLED_OPS = 15, 20_000


def small_program() -> Sides:
    """The cost of a call."""
    program = ac.compile(partial(formulas.program, ops=ac), POINT)
    yield Side(OURS, partial(program.value_and_grad, POINT))
    import jax

    from benchmarks.peers import with_casadi, with_jax

    yield with_jax.call(JIT, jax.value_and_grad(partial(formulas.program, ops=jax.numpy)), POINT)
    function = with_casadi.value_and_grad(
        partial(formulas.program, ops=with_casadi.OPS), len(POINT)
    )
    yield with_casadi.buffered(BUFFER, function, POINT)
    yield with_casadi.ordinary(function, POINT)


def orbit(steps: int) -> Sides:
    """A long chain of dependent arithmetic."""
    f = partial(formulas.predator_prey, steps=steps)
    yield Side(OURS, partial(ac.compile(f, ORBIT).value_and_grad, ORBIT))
    import jax

    from benchmarks.peers import with_casadi, with_jax

    function = with_casadi.shared(with_casadi.value_and_grad(f, len(ORBIT)))
    yield with_casadi.buffered(BUFFER, function, ORBIT)
    yield with_casadi.buffered("CasADi jit", with_casadi.jitted(function), ORBIT)
    for unroll in (1, 4):
        scan = partial(with_jax.predator_prey, steps=steps, unroll=unroll)
        yield with_jax.call(SCAN, jax.value_and_grad(scan), ORBIT)


def orbits(scale: int = 1) -> Sides:
    """The same over many rows. The scale multiplies them."""
    f = partial(formulas.predator_prey, steps=100)
    rows = ORBIT * np.random.default_rng(0).uniform(0.8, 1.2, (1024 * scale, len(ORBIT)))
    yield Side(OURS, partial(ac.compile(f, ORBIT).value_and_grad, rows), len(rows))
    import jax

    from benchmarks.peers import with_casadi, with_jax

    function = with_casadi.shared(with_casadi.value_and_grad(f, len(ORBIT)))
    yield with_casadi.buffered(MAP, with_casadi.mapped(function, len(rows)), rows, len(rows))
    for unroll in (1, 4):
        scan = partial(with_jax.predator_prey, steps=100, unroll=unroll)
        yield with_jax.call(VMAP, jax.vmap(jax.value_and_grad(scan)), rows, len(rows))


def first_gradient(name: str, steps: int) -> Reading:
    """From just after the imports to the first gradient, since we compile on first use."""
    return _first_gradient(name, partial(formulas.predator_prey, steps=steps))


def _first_gradient(name: str, f: Any) -> Reading:
    if name == OURS:
        return timed(lambda: ac.compile(f, ORBIT).value_and_grad(ORBIT))
    from benchmarks.peers import with_casadi

    return timed(lambda: with_casadi.as_arrays(with_casadi.value_and_grad(f, len(ORBIT))(ORBIT)))


def compiling() -> Sides:
    """Every turn is a new process."""
    for name in (OURS, "CasADi"):
        yield Side(name, partial(fresh, first_gradient, name, 2000))


def linearity() -> Sides:
    """The cost per op at two sizes. The programs differ, so no answers are compared."""
    for name, ops in ((OURS, 1_000_000), (SHORTER, 100_000)):
        run = partial(fresh, first_gradient, OURS, ops // OPS_PER_STEP)
        yield Side(name, run, ops, lambda _: ())


def tangled(name: str) -> Any:
    """Random code, for one of the two engines."""
    steps = formulas.random_steps(ORBIT.tolist(), TANGLED_OPS)
    if name == OURS:
        return partial(formulas.tangle, steps=steps, ops=ac)
    from benchmarks.peers import with_casadi

    return partial(formulas.tangle, steps=steps, ops=with_casadi.OPS)


def first_tangled_gradient(name: str) -> Reading:
    """As `first_gradient`, for code that no loop can capture."""
    return _first_gradient(name, tangled(name))


def compiling_a_tangle() -> Sides:
    """Every turn is a new process."""
    for name in (OURS, "CasADi"):
        yield Side(name, partial(fresh, first_tangled_gradient, name), TANGLED_OPS)


def calling_a_tangle() -> Sides:
    """The calls that follow the first, well before they have repaid machine code of its own."""
    yield Side(OURS, partial(ac.compile(tangled(OURS), ORBIT).value_and_grad, ORBIT))
    from benchmarks.peers import with_casadi

    function = with_casadi.value_and_grad(tangled(BUFFER), len(ORBIT))
    yield with_casadi.buffered(BUFFER, function, ORBIT)


def likelihood(scale: int = 1) -> Sides:
    """A sum over data, with `exp` and `log` in each term. The scale multiplies the points."""
    points = np.random.default_rng(0).normal(np.resize([-1.0, 2.0], 1000 * scale))
    x = np.array([0.2, -0.8, 0.1, 1.7, -0.2])

    def f(x: Any, ops: Any) -> Any:
        return sum(formulas.surprise(x, point, ops) for point in points.tolist())

    yield Side(OURS, partial(ac.compile(partial(f, ops=ac), x).value_and_grad, x))
    import jax

    from benchmarks.peers import with_casadi, with_jax

    function = with_casadi.value_and_grad(partial(f, ops=with_casadi.OPS), len(x))
    yield with_casadi.buffered(BUFFER, with_casadi.shared(function), x)
    gradient = jax.value_and_grad(lambda x: formulas.surprise(x, points, jax.numpy).sum())
    yield with_jax.call(JIT, gradient, x)


def newton(scale: int = 1) -> Sides:
    """Rows that take different branches and numbers of steps. The scale multiplies them."""
    rows = np.random.default_rng(0).uniform([0, 0], [2 * np.pi, 0.9], (10_000 * scale, 2))
    program = ac.compile(partial(formulas.kepler, ops=ac), rows[0])
    yield Side(OURS, partial(program.value_and_grad, rows), len(rows))
    import jax

    from benchmarks.peers import with_jax

    yield with_jax.call(VMAP, jax.vmap(with_jax.kepler), rows, len(rows))


def tall_jacobian(scale: int = 1) -> Sides:
    """The residuals of a curve fit. The scale multiplies them."""
    times, x = np.linspace(0, 10, 1000 * scale), np.array([2.0, 0.3, 1.7, 0.4, 0.1])
    readings = np.random.default_rng(0).normal(size=len(times))

    def f(x: Any, ops: Any) -> Any:
        pairs = zip(times.tolist(), readings.tolist(), strict=True)
        return [formulas.residual(x, time, reading, ops) for time, reading in pairs]

    yield Side(OURS, partial(ac.compile(partial(f, ops=ac), x).jacobian, x))
    import jax

    from benchmarks.peers import with_casadi, with_jax

    yield with_casadi.buffered(
        BUFFER, with_casadi.jacobian(partial(f, ops=with_casadi.OPS), len(x)), x
    )
    yield with_jax.call(
        JIT, jax.jacfwd(lambda x: formulas.residual(x, times, readings, jax.numpy)), x
    )


def curvature(dense: bool, scale: int = 1) -> Sides:
    """Rosenbrock's Hessian is banded; its logarithm's is dense. The scale multiplies entries."""
    x = np.random.default_rng(0).uniform(-1, 1, round(100 * scale**0.5))

    def finish(total: Any, ops: Any) -> Any:
        return ops.log(total) if dense else total

    def f(x: Any, ops: Any) -> Any:
        return finish(sum(formulas.valley(*pair) for pair in pairwise(x)), ops)

    yield Side(OURS, partial(ac.compile(partial(f, ops=ac), x).hessian, x))
    import jax

    from benchmarks.peers import with_casadi, with_jax

    yield with_casadi.buffered(
        BUFFER, with_casadi.hessian(partial(f, ops=with_casadi.OPS), len(x)), x
    )
    second = jax.hessian(lambda x: finish(formulas.valley(x[:-1], x[1:]).sum(), jax.numpy))
    yield with_jax.call(JIT, second, x)


def regression(scale: int = 1) -> Sides:
    """A logistic regression's Hessian. The scale multiplies the samples."""
    draws = np.random.default_rng(0)
    x, features = draws.normal(size=100), draws.normal(size=(1000 * scale, 100)) / 10
    labels = draws.integers(0, 2, len(features)).astype(float)

    def f(x: Any, softplus: Any) -> Any:
        logits = features @ x
        return (softplus(logits) - labels * logits).mean()

    yield Side(OURS, partial(ac.compile(partial(f, softplus=ac.softplus), x).hessian, x))
    import jax

    from benchmarks.peers import with_jax

    yield with_jax.call(JIT, jax.hessian(partial(f, softplus=jax.nn.softplus)), x)


wide = partial(Case, scales=True)

CASES = [
    Case("C1", "gradient of a 30-op program, one call", small_program, {JIT: 5, BUFFER: 1 / 1.5}),
    Case("C2a", "gradient of 100 Euler steps", partial(orbit, 100), {BUFFER: 2}),
    Case("C2b", "gradient of 2,000 Euler steps", partial(orbit, 2000), {BUFFER: 2, SCAN: 1}),
    wide("C3", "gradient of 100 Euler steps, per row of 1,024", orbits, {VMAP: 2, MAP: 2}),
    Case("C4a", "record, compile and call 2,000 Euler steps", compiling, {"CasADi": 1 / 3}),
    # Linear is taken to mean that an op costs at most half as much again at ten times the size.
    Case(
        "C4b",
        "record, compile and call a million ops, per op",
        linearity,
        {SHORTER: 1 / 1.5},
        once=True,
    ),
    Case("C4c", "record, compile and call random code, per op", compiling_a_tangle, {"CasADi": 1}),
    Case("C4d", "gradient of 20,000 random ops, a later call", calling_a_tangle, {BUFFER: 1}),
    wide("C5", "gradient of a mixture likelihood, 1,000 points", likelihood),
    wide("C6", "gradient of a Newton iteration, per row of 10,000", newton),
    wide("C7", "Jacobian of 1,000 residuals in 5 variables", tall_jacobian),
    wide("C8a", "banded Hessian in 100 variables", partial(curvature, False)),
    wide("C8b", "dense Hessian in 100 variables", partial(curvature, True), {JIT: 2}),
    wide("C8c", "Hessian of a regression, 1,000 by 100", regression, {JIT: 1}),
]
