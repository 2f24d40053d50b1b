"""Run a function's statements and expressions, one node of its syntax tree at a time.

Variables are real cells, so a nested function is a real one, and any statement that the interpreter
does not know can run as Python's own code.
"""

import ast
import builtins
import inspect
import operator
import types
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import CellType, FunctionType
from typing import Any

import numpy as np

from autograd_core.blame import Line
from autograd_core.compiler.capture.python import arithmetic, source
from autograd_core.compiler.capture.python.arithmetic import Comprehension
from autograd_core.compiler.capture.python.calls import Calls
from autograd_core.compiler.capture.python.iteration import Stream
from autograd_core.compiler.capture.python.natives import SCALARS
from autograd_core.compiler.capture.recorder import Raises
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.heap import UNBOUND, held
from autograd_core.compiler.capture.symbolic.merging import Conflict, Maybe, settled
from autograd_core.compiler.capture.symbolic.tables import Tabler
from autograd_core.compiler.passes.rolling import SHORTEST_TANGLE

# fmt: off
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
    ast.MatMult: operator.matmul, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}
# fmt: on
_LONG_CODE = 20 * SHORTEST_TANGLE  # In bytes.
_LAZY_IMPORT = getattr(types, "LazyImportType", None)  # From Python 3.15.


@dataclass
class Frame:
    """One call. Its flags may be `Number`s, once a captured test has led to an exit."""

    function: FunctionType
    cells: dict[str, CellType]
    running: CellType  # Cleared by any exit, until the code that it leads to.
    unreturned: CellType
    result: CellType
    loops: list[CellType] = field(default_factory=list)  # Each is cleared by `break` and `return`.


class Interpreter:
    """Runs the user's functions within one recording. Each node is the site of what it captures."""

    def __init__(self, tabler: Tabler, package: str) -> None:
        self.control, self.recorder, self.heap = tabler.control, tabler.recorder, tabler.heap
        self.calls = Calls(tabler, self._interpret, package)
        self.natives, self.iteration = self.calls.natives, self.calls.iteration
        self.objects = self.calls.objects
        self._made: dict[int, source.Definition | str] = {}  # By the id of their code.
        self._visitors = {
            kind: getattr(self, name)
            for name in dir(self)
            if name.startswith("_do_") and (kind := getattr(ast, name[4:]))
        }

    def _interpret(self, f: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        code, heap = f.__code__, self.heap
        if len(code.co_code) > _LONG_CODE:  # Even to parse it would take longer than to run it.
            self.control.judge(tangled=True)
        node = self._made.get(id(code)) or source.definition_of(code, f.__globals__)
        if isinstance(node, str):
            line = Line(code.co_filename, code.co_firstlineno)
            self.control.notes[code] = line, f"run as it stands, as {node}"
            return []
        self._made[id(heap.own(code))] = node
        cells = {name: heap.cell() for name in (*code.co_varnames, *code.co_cellvars)}
        cells.update(zip(code.co_freevars, f.__closure__ or (), strict=True))
        for name, item in self._bind(f, args, kwargs):
            cells[name].cell_contents = item
        frame = Frame(f, cells, heap.cell(True), heap.cell(True), heap.cell())
        line = self.control.line
        if isinstance(node, ast.Lambda):
            self.control.line = Line(code.co_filename, node.lineno)
            result = self._value(node.body, frame)
        else:
            self._block(node.body, frame)
            result = self._result(frame, isinstance(node.body[-1], ast.Return))
        self.control.line = line
        return [result]

    def _bind(self, f: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        code = f.__code__
        starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        if len(args) == code.co_argcount and not (kwargs or starred or code.co_kwonlyargcount):
            return zip(code.co_varnames, args, strict=False)
        # A bare twin has none of the attributes by which a decorator can disguise a signature.
        twin = FunctionType(code, {}, None, f.__defaults__, f.__closure__)
        twin.__kwdefaults__ = f.__kwdefaults__
        bound = inspect.signature(twin).bind(*args, **kwargs)
        bound.apply_defaults()
        if code.co_flags & inspect.CO_VARKEYWORDS:
            self.heap.own(next(reversed(bound.arguments.values())))
        return bound.arguments.items()

    def _result(self, frame: Frame, always: bool) -> Any:
        result = frame.result.cell_contents if frame.unreturned.cell_contents is not True else None
        if type(result) is Maybe and result.absent is UNBOUND and (always or result.item is None):
            return result.item
        return settled(result)

    def _natively(self, node: ast.AST, frame: Frame) -> Any:
        """Run a statement or an expression as Python's own code."""
        function = self._function(node, frame)
        self.natives.expose([function], f"its `{type(node).__name__}` is not captured")
        result = function()
        self.natives.check()
        return result

    def _function(self, node: ast.AST, frame: Frame) -> FunctionType:
        shared = frozenset(source.names_in(node) & frame.cells.keys())
        code = source.as_code(node, shared, frame.function.__code__.co_filename)
        closure = tuple(frame.cells[name] for name in code.co_freevars)
        return FunctionType(code, frame.function.__globals__, None, None, closure)

    # Statements.

    def _block(self, statements: list[ast.stmt], frame: Frame) -> None:
        file = frame.function.__code__.co_filename
        for i, statement in enumerate(statements):
            if frame.running.cell_contents is not True:
                rest = partial(self._resume, statements[i:], frame)
                self.control.provided(frame.running.cell_contents, rest)
                return
            self.control.line = Line(file, statement.lineno)
            self._visitors.get(type(statement), self._natively)(statement, frame)

    def _resume(self, statements: list[ast.stmt], frame: Frame) -> None:
        for flag in frame.running, frame.unreturned, *frame.loops:
            self.heap.set(flag, True)
        self._block(statements, frame)

    def _do_Pass(self, node: ast.AST, frame: Frame) -> None:
        pass

    _do_Global = _do_Nonlocal = _do_Pass  # The function's code has already sorted its names so.

    def _do_Expr(self, node: ast.Expr, frame: Frame) -> None:
        self._value(node.value, frame)

    def _do_Assign(self, node: ast.Assign, frame: Frame) -> None:
        item = self._value(node.value, frame)
        for target in node.targets:
            self._assign(target, item, frame)

    def _do_AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value is not None:
            self._assign(node.target, self._value(node.value, frame), frame)

    def _do_AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        objects, target = self.objects, node.target

        def updated(old: Any) -> Any:
            return objects.update(
                _OPERATORS[type(node.op)], old, self._value(node.value, frame), node
            )

        if isinstance(target, ast.Name):
            self._assign(target, updated(self._do_Name(target, frame)), frame)
        elif isinstance(target, ast.Attribute):
            owner = self._value(target.value, frame)
            objects.set_attribute(
                owner, target.attr, updated(objects.attribute(owner, target.attr))
            )
        else:
            owner, key = self._value(target.value, frame), self._value(target.slice, frame)
            objects.set_item(target, owner, key, updated(objects.item(target, owner, key)))

    def _assign(self, target: ast.expr, item: Any, frame: Frame) -> None:
        if type(target) is ast.Name:
            cell = frame.cells.get(target.id)
            if cell is not None and self.heap.owns(cell):
                self.heap.set(cell, item)
                return
            self.natives.expose([item], f"it sets `{target.id}`, which other code can see")
            if cell is None:
                frame.function.__globals__[target.id] = item
            else:
                cell.cell_contents = item
        elif isinstance(target, ast.Attribute):
            self.objects.set_attribute(self._value(target.value, frame), target.attr, item)
        elif isinstance(target, ast.Subscript):
            owner = self._value(target.value, frame)
            self.objects.set_item(target, owner, self._value(target.slice, frame), item)
        else:
            self._unpack(target.elts, self._listed(item, target), frame)  # type: ignore[attr-defined]

    def _unpack(self, targets: list[ast.expr], items: list[Any], frame: Frame) -> None:
        for i, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                rest = slice(i, len(items) - len(targets) + i + 1)
                items[rest] = [self.heap.own(items[rest])]
        if len(items) != len(targets):
            raise ValueError(f"expected {len(targets)} values to unpack, got {len(items)}")
        for target, item in zip(targets, items, strict=True):
            self._assign(target.value if isinstance(target, ast.Starred) else target, item, frame)

    def _listed(self, thing: Any, site: ast.AST) -> list[Any]:
        return list(thing if type(thing) is tuple else self.iteration.items(thing, site).iterate())

    def _do_If(self, node: ast.If, frame: Frame) -> None:
        sides = (partial(self._block, side, frame) for side in (node.body, node.orelse))
        self.control.choose(node, self._test(node.test, frame), *sides)

    def _do_Assert(self, node: ast.Assert, frame: Frame) -> None:
        self.control.choose(node, self._test(node.test, frame), lambda: None, self._raise)

    def _do_Raise(self, node: ast.Raise, frame: Frame) -> None:
        self._raise()

    @staticmethod
    def _raise() -> None:
        raise Raises  # The row runs eagerly, and so raises the real thing.

    def _do_Return(self, node: ast.Return, frame: Frame) -> None:
        self.heap.set(frame.result, node.value and self._value(node.value, frame))
        for flag in frame.running, frame.unreturned, *frame.loops:
            self.heap.set(flag, False)

    def _do_Break(self, node: ast.Break, frame: Frame) -> None:
        self.heap.set(frame.loops[-1], False)
        self.heap.set(frame.running, False)

    def _do_Continue(self, node: ast.Continue, frame: Frame) -> None:
        self.heap.set(frame.running, False)

    def _trip(self, node: ast.For | ast.While, frame: Frame) -> None:
        self._resume(node.body, frame)
        self.heap.set(frame.running, True)

    def _do_For(self, node: ast.For, frame: Frame) -> None:
        items, going = self._iterable(node.iter, frame), self.heap.cell(True)
        inner = replace(frame, loops=[*frame.loops, going])

        def trip(item: Any) -> None:
            self._assign(node.target, item, frame)
            self._trip(node, inner)

        self.iteration.each(node, items, trip, going)
        self._after_loop(node, going, frame)

    def _do_While(self, node: ast.While, frame: Frame) -> None:
        control, heap, line = self.control, self.heap, self.control.line
        unbroken, going = heap.cell(True), heap.cell(True)
        inner = replace(frame, loops=[*frame.loops, unbroken])

        def test() -> None:
            control.line = line
            flag = numbers.truth(self._test(node.test, frame))
            heap.set(going, numbers.as_bool(flag, frozenset([node])))

        def trip(_: Any) -> None:
            self._trip(node, inner)
            heap.set(going, False)
            control.provided(unbroken.cell_contents, test)

        test()
        if going.cell_contents is not False and not control.loop(node, None, trip, going):
            control.note_unrolled(node)
            control.repeat(node, trip, going)
        self._after_loop(node, unbroken, frame)

    def _after_loop(self, node: ast.For | ast.While, unbroken: CellType, frame: Frame) -> None:
        self.heap.set(frame.running, frame.unreturned.cell_contents)
        if node.orelse:
            self.control.provided(unbroken.cell_contents, partial(self._resume, node.orelse, frame))

    def _do_With(self, node: ast.With, frame: Frame, index: int = 0) -> None:
        if index == len(node.items):
            self._block(node.body, frame)
            return
        item, finished = node.items[index], False
        manager = self._value(item.context_expr, frame)
        if not isinstance(item.context_expr, ast.Call):
            self.natives.expose([manager], "its `with` is not captured")
        with manager as entered:
            if item.optional_vars is not None:
                self._assign(item.optional_vars, entered, frame)
            self._do_With(node, frame, index + 1)
            finished = True
        if not finished:  # The exception may have been capture's own doing.
            self.recorder.escape((), "a `with` block swallows an exception")

    def _do_FunctionDef(self, node: ast.FunctionDef, frame: Frame) -> None:
        decorators = [self._value(decorator, frame) for decorator in node.decorator_list]
        function = self._do_Lambda(node, frame)
        for decorator in reversed(decorators):
            function = self.calls.call(decorator, [function], {}, node)
        self._assign(ast.Name(node.name), function, frame)

    # Expressions.

    def _value(self, node: ast.expr, frame: Frame) -> Any:
        return self._visitors.get(type(node), self._natively)(node, frame)

    def _test(self, node: ast.expr, frame: Frame) -> Any:
        """A condition, of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, 0, frame, self._test)
        return self.objects.truth(self._value(node, frame))

    def _do_Constant(self, node: ast.Constant, frame: Frame) -> Any:
        return node.value

    def _do_Name(self, node: ast.Name, frame: Frame) -> Any:
        cell = frame.cells.get(node.id)
        if cell is None:
            item = frame.function.__globals__.get(node.id, UNBOUND)
            if type(item) is _LAZY_IMPORT:
                return self._imported(node.id, frame)
            return getattr(builtins, node.id) if item is UNBOUND else item
        item = cell.cell_contents  # A ValueError if it is unbound, and eager mode then says more.
        return settled(item) if type(item) in (Maybe, Conflict) else item

    def _imported(self, name: str, frame: Frame) -> Any:
        """What a `lazy import` stands for. Only code that is reached may set that off."""
        active = self.recorder.body.active
        if active is not None and not numbers.sample(active):
            self.recorder.leave_region(f"it would import `{name}`")
        return eval(name, frame.function.__globals__)

    def _do_NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Any:
        item = self._value(node.value, frame)
        self._assign(node.target, item, frame)
        return item

    def _do_Attribute(self, node: ast.Attribute, frame: Frame) -> Any:
        return self.objects.attribute(self._value(node.value, frame), node.attr)

    def _do_Subscript(self, node: ast.Subscript, frame: Frame) -> Any:
        return self.objects.item(
            node, self._value(node.value, frame), self._value(node.slice, frame)
        )

    def _do_Slice(self, node: ast.Slice, frame: Frame) -> slice:
        return slice(*[x and self._value(x, frame) for x in (node.lower, node.upper, node.step)])

    def _do_BinOp(self, node: ast.BinOp, frame: Frame) -> Any:
        a, b = self._value(node.left, frame), self._value(node.right, frame)
        if type(a) in SCALARS and type(b) in SCALARS:
            return _OPERATORS[type(node.op)](a, b)
        return self.objects.operate(_OPERATORS[type(node.op)], a, b)

    def _do_UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Any:
        if isinstance(node.op, ast.Not):
            return self._negation(node, self._test(node.operand, frame))
        return self.objects.operate(_OPERATORS[type(node.op)], self._value(node.operand, frame))

    def _negation(self, node: ast.AST, condition: Any) -> Any:
        return self.control.choose(node, condition, lambda: False, lambda: True)

    def _do_BoolOp(self, node: ast.BoolOp, frame: Frame) -> Any:
        return self._short_circuit(node, 0, frame, self._value)

    def _short_circuit(self, node: ast.BoolOp, index: int, frame: Frame, evaluate: Any) -> Any:
        item = evaluate(node.values[index], frame)
        if index + 1 == len(node.values):
            return item
        sides = partial(self._short_circuit, node, index + 1, frame, evaluate), lambda: item
        order = 1 if isinstance(node.op, ast.And) else -1
        return self.control.choose(node, self.objects.truth(item), *sides[::order])

    def _do_Compare(self, node: ast.Compare, frame: Frame) -> Any:
        match node:  # The one thing that can be asked of a variable that may be None.
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                item = held(frame.cells[name]) if name in frame.cells else None
                if type(item) is Maybe and item.absent is None:
                    return self._negation(node, item.bound) if type(op) is ast.Is else item.bound

        def compare(left: Any, index: int) -> Any:
            right, op = self._value(node.comparators[index], frame), node.ops[index]
            if isinstance(op, (ast.Is, ast.IsNot)):
                result = self.objects.identical(left, right) is isinstance(op, ast.Is)
            elif isinstance(op, (ast.In, ast.NotIn)):
                result = self._contains(node, right, left)
                result = self._negation(node, result) if isinstance(op, ast.NotIn) else result
            else:
                result = self.objects.operate(_OPERATORS[type(op)], left, right)
            if index + 1 == len(node.ops):
                return result
            rest = partial(compare, right, index + 1)
            return self.control.choose(node, self.objects.truth(result), rest, lambda: result)

        return compare(self._value(node.left, frame), 0)

    def _contains(self, node: ast.AST, container: Any, item: Any) -> Any:
        plain = type(container) in (list, tuple) and all(
            type(x) in (int, float) and x == x for x in container
        )
        if plain and numbers.is_scalar(item):
            return self.calls.call(any, [[item == x for x in container]], {}, node)
        if type(container) in (dict, set, frozenset):
            self.objects.look_for(item)
            return item in container
        return self.objects.operate(operator.contains, container, item)

    def _do_IfExp(self, node: ast.IfExp, frame: Frame) -> Any:
        sides = (partial(self._value, side, frame) for side in (node.body, node.orelse))
        return self.control.choose(node, self._test(node.test, frame), *sides)

    def _values(self, nodes: list[ast.expr], frame: Frame) -> list[Any]:
        found = []
        for node in nodes:
            if type(node) is ast.Starred:
                found += self._listed(self._value(node.value, frame), node)
            else:
                found.append(self._value(node, frame))
        return found

    def _do_Tuple(self, node: ast.Tuple, frame: Frame) -> Any:
        return tuple(self._values(node.elts, frame))

    def _do_List(self, node: ast.List, frame: Frame) -> Any:
        return self.heap.own(self._values(node.elts, frame))

    def _do_Set(self, node: ast.Set, frame: Frame) -> Any:
        return set(self._values(node.elts, frame))

    def _do_Dict(self, node: ast.Dict, frame: Frame) -> Any:
        made = self.heap.own({})
        for key, item in zip(node.keys, node.values, strict=True):
            if key is None:
                made.update(self._value(item, frame))
            else:
                name = self._value(key, frame)
                made[name] = self._value(item, frame)
        return made

    def _do_JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> str:
        return "".join([self._value(part, frame) for part in node.values])

    def _do_FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> str:
        item = self.natives.concrete(self._value(node.value, frame))
        spec = "" if node.format_spec is None else self._value(node.format_spec, frame)
        conversion = "" if node.conversion < 0 else "!" + chr(node.conversion)
        return str(self.natives.pure(f"{{0{conversion}:{{1}}}}".format, [item, spec]))

    def _do_Lambda(self, node: source.Definition, frame: Frame) -> FunctionType:
        function, arguments = self._function(node, frame), node.args
        self._made[id(self.heap.own(function.__code__))] = source.obstacle(node) or node
        function.__defaults__ = tuple(self._values(arguments.defaults, frame)) or None
        pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        function.__kwdefaults__ = {x.arg: self._value(y, frame) for x, y in pairs if y} or None
        return function

    def _do_ListComp(self, node: ast.ListComp, frame: Frame) -> Any:
        return self.iteration.collect(node, self._stream(node, frame))

    def _stream(self, node: Comprehension, frame: Frame, first: Any = None) -> Stream:
        first = self._iterable(node.generators[0].iter, frame) if first is None else first
        names = source.targets_of(node)
        inner = replace(frame, cells=frame.cells | {name: self.heap.cell() for name in names})
        return Stream(partial(self._clause, node, 0, first, inner))

    # As closures these two would be cycles, which keep all that a comprehension has made alive.

    def _clause(
        self, node: Comprehension, index: int, items: Any, frame: Frame, *sink: Any
    ) -> None:
        """Run one `for` of a comprehension. The sink is a consumer and the cell for `break`."""
        clause, (consume, going) = node.generators[index], sink
        quick = arithmetic.shortcut(node, frame.function.__code__.co_filename)

        def trip(item: Any) -> None:
            if quick is not None and (result := quick(item)) is not None:
                consume(result)
                return
            self._assign(clause.target, item, frame)
            self._filter(node, index, clause.ifs, frame, *sink)

        self.iteration.each(clause, items, trip, going)

    def _filter(
        self, node: Comprehension, index: int, tests: list[ast.expr], frame: Frame, *sink: Any
    ) -> None:
        """Run what follows a `for`, for an item that passes the tests."""
        if tests:
            rest = partial(self._filter, node, index, tests[1:], frame, *sink)
            self.control.choose(tests[0], self._test(tests[0], frame), rest, lambda: None)
        elif index + 1 < len(node.generators):
            items = self._iterable(node.generators[index + 1].iter, frame)
            self._clause(node, index + 1, items, frame, *sink)
        elif isinstance(node.elt, ast.Starred):
            self.iteration.each(node.elt, self._iterable(node.elt.value, frame), *sink)
        else:
            sink[0](self._value(node.elt, frame))

    def _iterable(self, node: ast.expr, frame: Frame) -> Any:
        """An expression that is about to be run through, as `Items` if that says more of it."""
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            whole, cut = self._value(node.value, frame), self._do_Slice(node.slice, frame)
            return self.iteration.slice_of(node, whole, cut) or self.objects.item(node, whole, cut)
        if not isinstance(node, ast.Call):
            return self._value(node, frame)
        f, adapters = self._value(node.func, frame), self.iteration.adapters
        if not isinstance(f, type) or _is_starred(node):
            return self._call(f, node, frame)
        if f is map and len(node.args) > 1:
            function = self._value(node.args[0], frame)
            sources = [self._iterable(x, frame) for x in node.args[1:]]
            change = partial(self.calls.call, function, kwargs={}, site=node)
            return self.iteration.mapped(node, change, sources, **self._keywords(node, frame))
        if f not in adapters:
            return self._call(f, node, frame)
        args = [self._iterable(x, frame) for x in node.args]
        return adapters[f](node, *args, **self._keywords(node, frame))

    def _keywords(self, node: ast.Call, frame: Frame) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for keyword in node.keywords:
            item = self._value(keyword.value, frame)
            found = dict(**found, **(item if keyword.arg is None else {keyword.arg: item}))
        return found

    def _do_Call(self, node: ast.Call, frame: Frame) -> Any:
        return self._call(self._value(node.func, frame), node, frame)

    def _call(self, f: Any, node: ast.Call, frame: Frame) -> Any:
        if f is super and not node.args:
            own = frame.cells[frame.function.__code__.co_varnames[0]].cell_contents
            return super(frame.cells["__class__"].cell_contents, own)
        if f is print and self.control.joined:
            self._values([x for part in node.args for x in _printed(part)], frame)
            self._keywords(node, frame)
            return None  # A replay prints nothing, so its numbers need not be known.
        if f is sum and len(node.args) == 1 and not node.keywords:
            pairs = arithmetic.multiplied(node.args[0])
            if pairs is not None and self._value(pairs.func, frame) is zip:
                return self._weighted_sum(node, pairs, frame)
        names = [keyword.arg for keyword in node.keywords]
        if node.args and self.calls.folds.takes(f, len(node.args), names) and not _is_starred(node):
            args = [self._folded(f, node.args[0], frame), *self._values(node.args[1:], frame)]
        else:
            args = self._values(node.args, frame)
        return self.calls.call(f, args, self._keywords(node, frame), node)

    def _weighted_sum(self, node: ast.Call, pairs: ast.Call, frame: Frame) -> Any:
        """`sum(a * b for a, b in zip(...))`, in which a model spends most of its ops."""
        terms: Any = node.args[0]
        sides, keywords = (
            [self._iterable(x, frame) for x in pairs.args],
            self._keywords(pairs, frame),
        )
        if keywords.keys() <= {"strict"}:
            total = self.iteration.dot(terms.generators[0], *sides)
            if total is not None:
                return total
        items = self.iteration.adapters[zip](pairs, *sides, **keywords)
        return self.calls.call(sum, [self._stream(terms, frame, items)], {}, node)

    def _folded(self, fold: Any, node: ast.expr, frame: Frame) -> Any:
        """What a fold is given. It takes a comprehension's items as they come, with no list."""
        if isinstance(node, ast.ListComp) and fold not in (any, all):  # Those two stop early.
            return self._stream(node, frame)
        if fold in (np.sum, np.mean):  # NumPy does not run through iterators.
            return self._value(node, frame)
        if isinstance(node, ast.GeneratorExp):
            return self._stream(node, frame)
        return self._iterable(node, frame)


def _is_starred(node: ast.Call) -> bool:
    return any(isinstance(argument, ast.Starred) for argument in node.args)


def _printed(node: ast.expr) -> list[ast.expr]:
    """The expressions behind an argument of `print`."""
    if isinstance(node, ast.JoinedStr):
        return [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
    return [node]
