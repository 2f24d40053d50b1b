"""Enzyme, through its JAX package's Clang. It takes C++, so the plain programs are translated."""

import ast
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from enzyme_ad.jax import cpp_call

from benchmarks.peers.with_jax import ready
from benchmarks.programs import plain
from benchmarks.programs.problems import Problem, Way, on_threads

CHUNK = 500  # Points of the decay in one call, so that its tape stays in the cache.

# Each row of x, or of the data, is differentiated alone. With one row of x, the gradients add up.
ENTRY = """
extern int enzyme_dup, enzyme_const, enzyme_width;
void __enzyme_autodiff(void*, ...);
void __enzyme_fwddiff(void*, ...);
static void one(double* __restrict__ y, const double* __restrict__ x{parameters}) {{ *y = {call}; }}
template <class Y, class G, class X, class... D>
void f(Y& ys, G& gs, const X& xs, const D&... all) {{
  const double* data[] = {{(const double*)&all..., nullptr}};
  __builtin_memset(&ys, 0, sizeof(Y));
  __builtin_memset(&gs, 0, sizeof(G));
  for (long row = 0; row < {rows}; row++) {{
    const double* x = (const double*)&xs + row * {stride};
    double *g = (double*)&gs + row * {stride}, y, seed = {weight};
    double units[{size}][{size}] = {{}}, dy[{size}];
    for (int i = 0; i < {size}; i++) units[i][i] = {weight};
    {differentiate}
    ((double*)&ys)[{stride} ? row : 0] += {weight} * y;
  }}
}}
"""
REVERSE = "__enzyme_autodiff((void*)one, enzyme_dup, &y, &seed, enzyme_dup, x, g{data});"
FORWARD = """__enzyme_fwddiff((void*)one, enzyme_width, {size}, enzyme_dup, &y, {dys},
                     enzyme_dup, x, {units}{data});
    for (int i = 0; i < {size}; i++) g[i] += dy[i];"""

FUNCTIONS = {"abs": "fabs", "min": "fmin", "max": "fmax"}
OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.USub: "-"}
OPERATORS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">"}


def ways(problem: Problem) -> Iterator[Way]:
    """Reverse mode, and forward mode in all the inputs at once."""
    for template in (REVERSE, FORWARD):
        make = partial(_way, template)
        yield on_threads(make, problem) if problem.rows or problem.mean else make(problem)


def _way(template: str, problem: Problem) -> Way:
    f = plain.payoff if problem.f is plain.option else problem.f
    given = dict(zip(list(inspect.signature(f).parameters)[1:], problem.data, strict=True))
    arrays = {name: array for name, array in given.items() if isinstance(array, np.ndarray)}
    lengths = {name: CHUNK if f is plain.decay else a.shape[-1] for name, a in arrays.items()}
    rows = max([len(np.atleast_2d(problem.x)), *[a.size // lengths[n] for n, a in arrays.items()]])
    size = problem.x.shape[-1]
    differentiate = template.format(
        size=size,
        dys=", ".join(f"&dy[{i}]" for i in range(size)),
        units=", ".join(f"units[{i}]" for i in range(size)),
        data="".join(
            f", enzyme_const, data[{i}] + row * {n}" for i, n in enumerate(lengths.values())
        ),
    )
    arguments = ["x", *[name if name in arrays else str(given[name]) for name in given]]
    source = _function(plain.acceleration, {}) + _function(f, {"x": size} | lengths)
    source += ENTRY.format(
        parameters="".join(f", const double* __restrict__ {name}" for name in arrays),
        call=f"{f.__name__}({', '.join(arguments)})",
        rows=rows,
        size=size,
        stride=size * problem.rows,
        weight=1 / rows if problem.mean else 1.0,
        differentiate=differentiate,
    )
    shapes = [jax.core.ShapedArray(s, np.float64) for s in (problem.x.shape[:-1], problem.x.shape)]
    jitted = jax.jit(lambda *inputs: tuple(cpp_call(*inputs, out_shapes=shapes, source=source)))
    data = jax.device_put(list(arrays.values()))
    return lambda x: ready(jitted, jax.device_put(x), *data)


def _function(f: Callable[..., Any], lengths: dict[str, int]) -> str:
    """`f` in C++. The parameters named in `lengths` are arrays, and all else is a double."""

    def expression(node: Any) -> str:
        match node:
            case ast.Constant(number):
                return repr(float(number))
            case ast.Name(name):
                return repr(float(getattr(plain, name))) if name.isupper() else name
            case ast.UnaryOp(op, a):
                return f"({OPERATORS[type(op)]}{expression(a)})"
            case ast.BinOp(a, ast.Pow(), b):
                return f"__builtin_pow({expression(a)}, {expression(b)})"
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return f"({expression(a)} {OPERATORS[type(op)]} {expression(b)})"
            case ast.Call(ast.Name("len"), [ast.Name(name)]):
                return str(lengths[name])
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments):
                name = name if hasattr(plain, name) else f"__builtin_{FUNCTIONS.get(name, name)}"
                return f"{name}({', '.join(map(expression, arguments))})"
        raise SyntaxError(f"cannot translate {ast.unparse(node)}")

    def assign(target: Any, values: list[str]) -> str:
        names = [name.id for name in getattr(target, "elts", [target])]
        saved = "".join(f"double new_{n} = {v}; " for n, v in zip(names, values, strict=True))
        return "{" + saved + "".join(f"{name} = new_{name}; " for name in names) + "}"

    def statement(node: Any) -> str:
        match node:
            case ast.Expr(ast.Constant()):
                return ""
            case ast.Assign([target], ast.Name(name)) if name in lengths:
                return assign(target, [f"{name}[{i}]" for i in range(lengths[name])])
            case ast.Assign([target], value):
                return assign(target, list(map(expression, getattr(value, "elts", [value]))))
            case ast.AugAssign(ast.Name(name), op, value):
                return f"{name} {OPERATORS[type(op)]}= {expression(value)};"
            case ast.Return(value):
                return f"return {expression(value)};"
            case ast.If(test, body, otherwise):
                return f"if {expression(test)} {block(body)} else {block(otherwise)}"
            case ast.While(test, body):
                return f"while {expression(test)} {block(body)}"
            case ast.For(_, ast.Call(ast.Name("range"), [stop]), body):
                return f"for (long i = 0; i < (long){expression(stop)}; i++) {block(body)}"
            case ast.For(target, over, body):
                names = [name.id for name in getattr(over, "args", [over])]
                load = assign(target, [f"{name}[i]" for name in names])
                return f"for (long i = 0; i < {lengths[names[0]]}; i++) {{{load} {block(body)}}}"
        raise SyntaxError(f"cannot translate {ast.unparse(node)}")

    def block(body: list[Any]) -> str:
        return "{\n" + "\n".join(map(statement, body)) + "\n}"

    tree: Any = ast.parse(inspect.getsource(f)).body[0]
    count, names = f.__code__.co_argcount, f.__code__.co_varnames
    parameters = [f"{'const double*' if n in lengths else 'double'} {n}" for n in names[:count]]
    variables = "".join(f"double {name}; " for name in names[count:])
    return (
        f"static double {f.__name__}({', '.join(parameters)}) {{{variables}{block(tree.body)}}}\n"
    )
