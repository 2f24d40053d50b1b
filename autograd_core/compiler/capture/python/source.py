"""Find the syntax tree of a function, and make real code of parts of it."""

import __future__

import ast
import copy
import linecache
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

_EXITS = (ast.Return, ast.Break, ast.Continue)
_PAUSES, _BLOCKS = (ast.Yield, ast.YieldFrom, ast.Await), (ast.Try, ast.TryStar, ast.Match)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_INTROSPECTION = {"locals", "vars", "globals", "dir", "eval", "exec", "_getframe", "currentframe"}
_FUTURE = __future__.annotations.compiler_flag


def definition_of(code: CodeType, namespace: dict[str, Any]) -> Definition | str:
    """The tree that compiles to this very code or, if there is none, the reason."""
    lines = linecache.getlines(code.co_filename, namespace)
    return _definition(code, "".join(lines)) if lines else "its source is not at hand"


@lru_cache(1024)
def _definition(code: CodeType, text: str) -> Definition | str:
    # A file is compiled whole, and a notebook's cell one statement at a time.
    for whole in True, False:
        tree, codes = _compiled(text, code.co_flags & _FUTURE, whole)
        if code in codes:
            return _node_of(codes[code], tree)
    return "its source has changed since it was imported"


@lru_cache(32)
def _compiled(text: str, flags: int, whole: bool) -> tuple[ast.Module, dict[CodeType, CodeType]]:
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):  # The import has given them already.
            tree = ast.parse(text)
            units = [tree] if whole else [ast.Module([part], []) for part in tree.body]
            found = [compile(unit, "", "exec", flags, dont_inherit=True) for unit in units]
    except SyntaxError, ValueError:
        return ast.Module([], []), {}
    for code in found:
        found += _inner(code)
    return tree, {code: code for code in found}


def _inner(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _node_of(code: CodeType, tree: ast.Module) -> Definition | str:
    found = [
        node
        for node in _around(tree, code.co_firstlineno)
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ]
    if len(found) > 1:  # Lambdas on one line: the innermost whose body holds all the code.
        spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if (a, c) != (b, d)]
        found = [x for x in found if spans and all(_holds(x.body, *span) for span in spans)][-1:]
    return obstacle(found[0]) or found[0] if found else "its source is not at hand"


def _around(tree: ast.Module, line: int) -> list[ast.AST]:
    """`ast.walk`, without the statements that lie wholly before or after a line."""
    found: list[ast.AST] = [tree]
    for node in found:
        found += [
            x
            for x in ast.iter_child_nodes(node)
            if not isinstance(x, ast.stmt) or _first_line(x) <= line <= (x.end_lineno or line)
        ]
    return found


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(x.lineno for x in [node, *getattr(node, "decorator_list", [])])


def _holds(node: Any, start: Any, stop: Any) -> bool:
    known = None not in (*start, *stop)
    first, last = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return not known or (first <= start and stop <= last)


def within(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes under one, but not those of the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from within(child)


@lru_cache(1024)
def obstacle(node: Definition) -> str:
    """What keeps the interpreter out of a function, if anything does."""
    rare = False
    for part in ast.walk(node):
        rare |= isinstance(part, _PAUSES + _BLOCKS)
        name = getattr(part, "id", None) or getattr(part, "attr", "")
        if name in _INTROSPECTION or (name.startswith("__") and not name.endswith("__")):
            return f"it uses `{name}`"
    for part in within(node) if rare else ():
        if isinstance(part, _PAUSES):
            return "it is a generator"
        if isinstance(part, _BLOCKS) and any(isinstance(x, _EXITS) for x in within(part)):
            return "it leaves a `try` or `match` early"
    return ""


@lru_cache(1024)
def targets_of(node: ast.ListComp | ast.GeneratorExp) -> list[str]:
    """A comprehension's own variables."""
    parts = [x for clause in node.generators for x in ast.walk(clause.target)]
    return [x.id for x in parts if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]


def names_in(node: ast.AST) -> set[str]:
    """Every variable that a piece of code might read or set."""
    found = set()
    for part in ast.walk(node):
        for name in getattr(part, "names", [part]):
            text = getattr(name, "asname", None) or getattr(name, "name", None)
            found |= {text, getattr(name, "id", None), getattr(name, "rest", None), name}
    return {name.partition(".")[0] for name in found if isinstance(name, str)}


@lru_cache(1024)
def as_code(node: ast.AST, cells: frozenset[str], file: str) -> CodeType:
    """A definition's code, or that of a function that only runs the node, with these variables."""
    if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
        others = sorted(names_in(node) - cells)
        scoped = [ast.Nonlocal(sorted(cells))] * bool(cells) + [ast.Global(others)] * bool(others)
        node = _function([], [*scoped, node], node)
    elif isinstance(node, ast.expr) and not isinstance(node, ast.Lambda):
        declared = [ast.Nonlocal(sorted(cells))] * bool(cells)
        node = _function([], [*declared, ast.Return(node)], node)
    elif isinstance(node, ast.FunctionDef):  # Those would put a scope of their own around it.
        node = copy.replace(node, type_params=[])
    statement = ast.Expr(node) if isinstance(node, ast.Lambda) else node
    module = ast.Module([_function(sorted(cells), [statement], node)], [])
    code = compile(ast.fix_missing_locations(module), file, "exec", _FUTURE, dont_inherit=True)
    return _inner(_inner(code)[0])[-1]


def _function(parameters: Iterable[str], body: list[Any], place: ast.AST) -> ast.FunctionDef:
    made: Any = ast.parse(f"def _({', '.join(parameters)}): pass").body[0]
    made.body = body
    return ast.copy_location(made, place)  # type: ignore[no-any-return]
