"""Let Python itself work out the items of a comprehension that is only arithmetic on scalars.

Such a one, as in `sum(w * x for w, x in zip(row, xs))`, is where a model spends most of its ops.
There is nothing in it to capture, and walking its tree would take longer than the ops themselves.
"""

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from autograd_core.compiler.capture.python.natives import SCALARS

Comprehension = ast.ListComp | ast.GeneratorExp

_ARITHMETIC = ast.BinOp, ast.operator, ast.Name, ast.Load, ast.Constant


@lru_cache(1024)
def multiplied(node: ast.expr) -> ast.Call | None:
    """The call in `a * b for a, b in call(xs, ys)`, if that is what the node is."""
    if not isinstance(node, Comprehension):
        return None
    match node.elt, node.generators:
        case (
            ast.BinOp(ast.Name(left), ast.Mult(), ast.Name(right)),
            [ast.comprehension(ast.Tuple([ast.Name(a), ast.Name(b)]), ast.Call() as call, [])],
        ) if a != b and {left, right} == {a, b}:
            pair = len(call.args) == 2 and ast.Starred not in map(type, call.args)
            return call if pair and isinstance(call.func, ast.Name) else None
    return None


@lru_cache(1024)
def shortcut(node: Comprehension, file: str) -> Callable[[Any], Any] | None:
    """The function from a tuple of scalars to its result, and from any other item to None."""
    clause, *others = node.generators
    targets = clause.target.elts if isinstance(clause.target, ast.Tuple) else []
    names = [x.id for x in targets if isinstance(x, ast.Name)]
    if others or clause.ifs or not names or len(set(names)) < len(targets):
        return None
    for part in ast.walk(node.elt):
        if not isinstance(part, _ARITHMETIC) or getattr(part, "id", names[0]) not in names:
            return None
        if isinstance(part, ast.Constant) and type(part.value) not in SCALARS:
            return None
    tree: Any = ast.parse(f"lambda {', '.join(names)}: 0", mode="eval")
    tree.body.body = node.elt
    function = eval(compile(tree, file, "eval", dont_inherit=True), {})

    def result(item: Any) -> Any:
        fits = type(item) is tuple and len(item) == len(names)
        return function(*item) if fits and SCALARS.issuperset(map(type, item)) else None

    return result
