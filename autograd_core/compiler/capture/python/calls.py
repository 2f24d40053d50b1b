"""Decide how each call runs: interpreted, by a rule of capture's own, as pure code or as opaque."""

import copy
import dataclasses
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from autograd_core import functions, modes
from autograd_core.blame import is_library
from autograd_core.calculus.roots import root
from autograd_core.calculus.transforms import Transformed
from autograd_core.compiler.capture.arrays.wholes import Wholes
from autograd_core.compiler.capture.python.folds import Folds
from autograd_core.compiler.capture.python.indexing import Indexer, is_unknown
from autograd_core.compiler.capture.python.iteration import Iteration
from autograd_core.compiler.capture.python.natives import SCALARS, Natives
from autograd_core.compiler.capture.python.objects import INERT, DataMethod, Objects
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, Tabler
from autograd_core.op import Op
from autograd_core.value import Datum, Value

Args = Sequence[Any]
Keywords = dict[str, Any]

_FUNCTIONS = (FunctionType, BuiltinFunctionType, type(functions.sum), type(np.sum), type)

# Pure built-ins. The first kind make something new, and the second may return what they were given.
_MAKERS: set[Any] = {list, dict, sorted, zip, enumerate, reversed, iter, itertools.product}
_MAKERS |= {itertools.pairwise, itertools.combinations, itertools.permutations}
_PURE: set[Any] = {abs, bool, divmod, float, int, pow, range, round, slice, str, tuple, set}
_PURE |= {frozenset, sum, max, min, any, all, next, callable, hasattr, issubclass, np.errstate}
_OPERATORS = {"add", "sub", "mul", "truediv", "pow", "neg", "abs", "lt", "le", "gt", "ge", "matmul"}
_NUMPY = ("numpy", "numpy.linalg", "numpy.lib.stride_tricks")
_IMPURE_NUMPY = ("put", "place", "copyto", "fill", "save", "load", "from", "set", "gen", "nditer")
_CHANGING = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update"}
_CHANGING |= {"setdefault", "popitem", "fill", "put", "resize", "partition", "setflags", "setfield"}
_CHANGING |= {"tofile", "dump", "byteswap"}
_TRANSFORMS = {"grad", "value_and_grad", "jacobian", "hessian", "jvp", "hvp"}
_MOST_FRUITLESS = 1000  # Calls in a row that record nothing. Python makes the rest far sooner.
_LONG_TAKE = 64  # From so many options, `take` is a look-up and not a row of choices.


class Calls:
    """`interpret(f, args, kwargs)` gives a user's function's result in a list, if it can run it.

    Installed code counts as the user's only within `package`.
    """

    def __init__(self, tabler: Tabler, interpret: Callable[..., list[Any]], package: str) -> None:
        self.control, self.recorder, self.heap = tabler.control, tabler.recorder, tabler.heap
        self._interpret, self._package = interpret, package
        self._fruitless: Counter[object] = Counter()
        self.natives, self.indexer = Natives(tabler), Indexer(tabler)
        self.iteration = Iteration(self.indexer, self.natives)
        self.natives.whole = Wholes(self.iteration).call
        self.objects = Objects(self.iteration, self.call, self.is_users)
        self.folds = Folds(self.iteration, self.objects.operate, self.call)

    def is_users(self, f: Any) -> bool:
        """Whether this is a function that the interpreter should follow."""
        if type(f) is not FunctionType or is_library(f.__code__):
            return False
        installed = "-packages" in f.__code__.co_filename
        return not installed or str(f.__module__).partition(".")[0] == self._package

    def call(self, f: Any, args: Args, kwargs: Keywords, site: Hashable = None) -> Any:
        """`f(*args, **kwargs)`."""
        kind, natives = type(f), self.natives
        if kind is MethodType:
            return self.call(f.__func__, [f.__self__, *args], kwargs, site)
        if self.is_users(f):
            return self._users(f, args, kwargs)
        if isinstance(f, Op) and SCALARS.issuperset(map(type, args)):
            return f(*args, **kwargs)
        if kind is partial:
            return self.call(f.func, [*f.args, *args], f.keywords | kwargs, site)
        if whole := natives.whole(f, args, kwargs):
            return whole[0]
        if kind is DataMethod:
            return natives.pure(partial(_method, f.name), [f.data, *args], kwargs)
        if method := self.objects.method(f, "__call__"):
            return self.call(method, [f, *args], kwargs, site)
        if kind is BuiltinFunctionType and not isinstance(f.__self__, (ModuleType, type(None))):
            return self._builtin_method(f, args, kwargs, site)
        if isinstance(f, _FUNCTIONS):
            for rule in self._on_numbers, self._on_sequences, self._construct:
                if result := rule(f, args, kwargs, site):
                    return result[0]
        return self._library(f, args, kwargs)

    def _users(self, f: FunctionType, args: Args, kwargs: Keywords) -> Any:
        """Interpret a function, unless it keeps computing with plain numbers alone."""
        self.control.spend()
        events, code = self.recorder.body.events, f.__code__
        plain = not (kwargs or self.recorder.regions) and {int, float}.issuperset(map(type, args))
        size, fruitless = len(events), plain and self._fruitless[code] > _MOST_FRUITLESS
        result = [] if fruitless else self._interpret(f, args, kwargs)
        found = result[0] if result else self.natives.opaque(f, args, kwargs)
        self._fruitless[code] = self._fruitless[code] + plain if len(events) == size else 0
        return found

    def follow(self, f: Any, flat: bool = False) -> Callable[..., Any]:
        """`f`, for library code to call. If `flat`, it leaves an eager graph of all it does."""

        def followed(*args: Any, **kwargs: Any) -> Any:
            self.control.flat += flat
            try:
                return self.natives.as_values(self.call(f, args, kwargs))
            finally:
                self.control.flat -= flat

        return followed

    # Capture's own rules. Each gives the result in a list, or an empty one if it does not apply.

    def _on_numbers(self, f: Any, args: Args, kwargs: Keywords, site: Hashable) -> list[Any]:
        if kwargs or not args:
            return []
        first, origins, found = args[0], frozenset([site]), []
        if len(args) == 1 and f is bool and is_unknown(first):
            return [numbers.as_bool(numbers.truth(first), origins)]
        if len(args) == 1 and f is int and _never_has_gradient(first):
            self.control.attempt(site, lambda: found.append(numbers.as_integer(first, origins)))
        elif f is math.log and len(args) == 2 and Number in map(type, args):
            found.append(self.call(f, args[:1], {}) / self.call(f, args[1:], {}))
        elif f in numbers.FUNCTIONS and Number in map(type, args):
            found.append(numbers.FUNCTIONS[f](*args))
        elif (f, len(args)) in ((isinstance, 2), (type, 1)) or (
            f in _OF_KIND and type(first) is Number
        ):
            found.append(_inspect(f, *args))
        return found

    def _on_sequences(self, f: Any, args: Args, kwargs: Keywords, site: Hashable) -> list[Any]:
        if f is len and len(args) == 1:
            method = self.objects.method(args[0], "__len__")
            return [self.call(method, args, {}) if method else self.indexer.length(args[0])]
        if f is operator.getitem and len(args) == 2:
            return [self.objects.item(site or f, *args)]
        if f is functions.take and len(args) == 2 and is_unknown(args[1]):
            return self._take(site, *args)
        if f in (max, min) and len(args) > 1:
            args = [tuple(args)]
        if args and self.folds.takes(f, len(args), kwargs) and self.folds.needs(f, args[0], kwargs):
            return [self.folds.table[f](site, *args, **kwargs)]
        return []

    def _take(self, site: Hashable, values: Any, index: Any) -> list[Any]:
        long = type(values) in (list, tuple) and len(values) >= _LONG_TAKE
        found: list[Any] = []
        if long and numbers.is_scalar(values[0]):
            index = numbers.value_of(index)
            self.recorder.require(index >= 0, frozenset())
            self.control.attempt(site, lambda: found.append(self.indexer.get(site, values, index)))
        return [self.natives.as_values(item) for item in found]

    def _construct(self, kind: Any, args: Args, kwargs: Keywords, site: Hashable) -> list[Any]:
        """An object of a class that is nothing but its attributes."""
        if not isinstance(kind, type):
            return []
        start = kind.__init__  # type: ignore[misc]
        if issubclass(kind, tuple) and hasattr(kind, "_make") and not self.is_users(kind.__new__):
            return [kind(*args, **kwargs)]
        generated = kind is SimpleNamespace or _is_bare_dataclass(kind)
        if not (kind is SimpleNamespace or _is_bare(kind)) or not (
            generated or self.is_users(start)
        ):
            return []
        made = self.heap.own(kind.__new__(kind))  # type: ignore[call-overload]
        self.heap.own(vars(made))
        start(made, *args, **kwargs) if generated else self.call(start, [made, *args], kwargs)
        return [made]

    # Code that is not the user's.

    def _builtin_method(self, f: Any, args: Args, kwargs: Keywords, site: Hashable) -> Any:
        owner, name, heap, natives = f.__self__, f.__name__, self.heap, self.natives
        if isinstance(owner, np.ufunc) and name != "at" and not _has_effects(args, kwargs):
            return natives.pure(f, args, kwargs)
        changes = name in _CHANGING or name.startswith("__")
        unknown = not isinstance(owner, INERT) or _has_effects([], kwargs)
        if unknown or (changes and not heap.owns(owner)):
            return natives.opaque(f, args, kwargs)
        if not changes:
            if isinstance(owner, dict):  # What comes out must be the very items.
                self.objects.look_for(*args[:1])
                return heap.own(f()) if name == "copy" else f(*args, **kwargs)
            return natives.pure(partial(_method, name), [owner, *args], kwargs)
        if type(owner) is list and name in ("append", "extend"):
            add = (
                self.iteration.append if name == "append" else partial(self.iteration.extend, site)
            )
            return add(owner, *args)
        natives.spell_out(owner)
        heap.change(owner)
        return f(*args, **kwargs)

    def _library(self, f: Any, args: Args, kwargs: Keywords) -> Any:
        natives, call = self.natives, getattr(type(f), "__call__", None)  # noqa: B004
        module = str(getattr(call if type(call) is FunctionType else f, "__module__", ""))
        package = module.partition(".")[0]
        if isinstance(f, Transformed):
            f = copy.copy(f)
            f._f = self.follow(f._f, flat=True)
        elif f is root and args:
            args = [self.follow(args[0], flat=True), *args[1:]]
        elif f is modes.scoped:
            args = [self.follow(x) if self.is_users(x) else x for x in args]
        elif package != "nn":
            # A transform only wraps the function that it is given.
            wraps = package == "autograd_core" and getattr(f, "__name__", "") in _TRANSFORMS
            if not _is_pure(f, module, len(args)) or (_has_effects(args, kwargs) and not wraps):
                return natives.opaque(f, args, kwargs)
            return natives.pure(f, args, kwargs, fresh=package != "builtins" or f in _MAKERS)
        # These take Values for plain numbers, and reach the user's code only through `follow`.
        natives.unseen = True
        kwargs = {name: natives.as_values(x) for name, x in kwargs.items()}
        return natives.pure(
            f, list(map(natives.as_values, args)), kwargs, fresh=False, ragged=package == "nn"
        )


def _is_pure(f: Any, module: str, arguments: int) -> bool:
    if isinstance(f, np.ufunc):
        return arguments <= f.nin
    if isinstance(f, Op) or not isinstance(f, _FUNCTIONS):
        return isinstance(f, Op)
    if module in _NUMPY:
        return not f.__name__.startswith(_IMPURE_NUMPY)
    if module == "_operator":
        return f.__name__ in _OPERATORS
    return f in _PURE or f in _MAKERS or module.partition(".")[0] in ("autograd_core", "math")


def _has_effects(args: Args, kwargs: Keywords) -> bool:
    """Whether arguments give pure code somewhere to write, or other code to call."""
    given = [*args, *kwargs.values()]
    harmless = (type, Op, np.ufunc)
    return "out" in kwargs or any(callable(x) and not isinstance(x, harmless) for x in given)


def _method(name: str, owner: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


_OF_KIND: dict[Any, Callable[..., Any]] = {
    isinstance: issubclass,
    type: lambda kind: kind,
    hasattr: hasattr,
    np.isscalar: lambda kind: kind is not Value,
}


def _inspect(f: Any, thing: Any, *wanted: Any) -> Any:
    """A question about a thing's type, which must not give away that it is symbolic."""
    if not isinstance(thing, Symbolic):
        return f(thing, *wanted)
    kinds: set[type] = set()
    if type(thing) is Number:
        kinds = {*thing.kinds, *[Value] * (thing.boxed is not False)}
    elif isinstance(thing, (Data, Grid, Ragged)):
        kinds = {thing.container}
    answers = {_OF_KIND[f](kind, *wanted) for kind in kinds}
    return answers.pop() if len(answers) == 1 else thing.escape("the function asks for its type")


def _is_bare(kind: Any) -> bool:
    """Whether making an object of a class does nothing but call its `__init__`."""
    usual = kind.__new__ is object.__new__ and type(kind).__call__ is type.__call__
    unusual = hasattr(kind, "__del__") or bool(getattr(kind, "__slots__", None))
    return bool(usual and kind.__dictoffset__ and not unusual)


def _is_bare_dataclass(kind: Any) -> bool:
    """Whether its `__init__` is the generated one, and only sets the fields."""
    if not dataclasses.is_dataclass(kind) or hasattr(kind, "__post_init__"):
        return False
    made = [field for field in dataclasses.fields(kind) if callable(field.default_factory)]
    members = vars(kind)
    hooked = "__setattr__" in members and not members["__dataclass_params__"].frozen
    start = getattr(members.get("__init__"), "__code__", None)
    return start is not None and start.co_filename == "<string>" and not (made or hooked)


def _never_has_gradient(x: Any) -> bool:
    """Whether `int` accepts this `Value` whatever its number."""
    rule = x.rule if isinstance(x, Value) else None
    return type(x) is Datum or (rule is not None and rule.builtin and not any(rule.partials))
