"""Find all that a function can reach besides its argument, without running it.

The search follows globals, closures, items and attributes. It leaves out an attribute, or a method,
that no code found so far names; so the names and the things grow together until neither does.
"""

import dis
import functools
import gc
import io
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    TracebackType,
)
from typing import Any, NamedTuple

import numpy as np

from autograd_core.compiler.capture import chance, containers
from autograd_core.compiler.capture.containers import MEMOISED, UNBOUND
from autograd_core.compiler.capture.origins import Origin, is_installed, origin
from autograd_core.op import Op
from autograd_core.value import Datum, Value

Namespace = dict[str, Any]


_LONGEST_READ = 10_000  # In bytes. `dis` is slow, so in longer code any name may be of any kind.
_ATOMS = {bool, int, float, complex, str, bytes, range, type(None), object, np.float64}
_ATOMS |= {Value, Datum}
_OPAQUE = (FrameType, CodeType, TracebackType, io.IOBase, np.number, np.dtype, np.ufunc)
_OPAQUE += (type(np.sum),)  # type: ignore[assignment]
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

# With one of these, code can read attributes that it does not name.
_LISTS_ATTRIBUTES = {"vars", "__dict__", "__getstate__", "get_referents"}
_READS_ANY_ATTRIBUTE = _LISTS_ATTRIBUTES | {"getattr", "hasattr", "setattr", "__getattribute__"}
_READS_ANY_ATTRIBUTE |= {"attrgetter", "methodcaller", "asdict", "astuple", "getmembers"}
_READS_ANY_ATTRIBUTE |= {"eval", "exec", "MATCH_CLASS"}
_READS_ANY_GLOBAL = {"globals", "eval", "exec"}
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}
# Python calls special methods without their being named, but these take no part in computing.
_BYSTANDERS = _CONSTRUCTORS | {"__repr__", "__del__", "__init_subclass__", "__class_getitem__"}
_BYSTANDERS |= {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__deepcopy__"}


class Owner(NamedTuple):
    """An object with attributes. `select` says which of those that it has could be read."""

    thing: Any
    namespace: Namespace
    select: Callable[[Namespace], Collection[str]]


class _Choice:
    """Ways to choose the attributes that count. Kept apart, so that a `Reach` is in no cycle."""

    def __init__(self, names: set[str], user_names: set[str]) -> None:
        self.names, self.user_names = names, user_names
        self.constructed: set[type] = set()
        self.everything = False

    def all(self, namespace: Namespace) -> Collection[str]:
        """All but Python's own."""
        return [key for key in list(namespace) if key in self.names or not _is_special(key)]

    def named(self, namespace: Namespace) -> Collection[str]:
        """Those that the code names, which are all if it can make names up."""
        return self.all(namespace) if self.everything else self.spelled_out(namespace)

    def spelled_out(self, namespace: Namespace) -> Collection[str]:
        """Those whose names are in the code."""
        return self.names.intersection(namespace)

    def members(self, cls: type, select: Any, namespace: Namespace) -> Collection[str]:
        """For a class: those of `select`, and the special methods."""
        built = cls in self.constructed or not self.user_names.isdisjoint(("type", "__class__"))
        special = [
            key
            for key, member in list(namespace.items())
            if _is_special(key)
            and (callable(member) or isinstance(member, (property, classmethod)))
            and (key not in _BYSTANDERS or (built and key in _CONSTRUCTORS))
        ]
        return {*select(namespace), *special}


class Reach:
    """The places from which `f` can read, and to which it can write."""

    def __init__(self, f: object) -> None:
        self.variables: dict[int, tuple[Namespace, set[str]]] = {}
        self.owners: list[Owner] = []
        self.fields: list[tuple[str, Any, list[str]]] = []  # Attributes that are in no dict.
        self.containers: list[tuple[str, Any]] = []
        self.generators: list[tuple[str, Any]] = []
        self.iterators: set[str] = set()
        self.near_next: set[str] = set()  # The names in those functions that call `next`.
        self.pinned = {id(f)}  # What is held where it cannot be replaced, as in a tuple.
        self.weak: set[int] = set()  # What a weak reference leads to.
        self.things: dict[int, object] = {}
        self.modules: set[str] = set()  # Those of the libraries that the code uses.
        self.closed: set[str] = set()  # Those of the things whose code or state cannot be read.
        self.names: set[str] = set()  # In all the code...
        self.user_names: set[str] = set()  # ...and in the user's.
        self.has_user_code = False
        self.patched = False  # Whether a sealed library's variable holds another's function.
        self._bare: list[FunctionType] = []  # The user's functions that have no attribute yet.
        self._sealed: list[Namespace] = []
        self._groups: list[Collection[Any]] = []
        self._queue: list[tuple[str, Any]] = [("f", f)]
        self._classes: dict[type, tuple[bool, list[str]]] = {}
        self._ordinary: set[type] = set()  # Those whose instances are only a dict of attributes.
        self._modules: list[Namespace] = []
        self._choice = _Choice(self.names, self.user_names)
        while self._queue:
            for name, thing in self._queue:  # It grows meanwhile.
                if id(thing) not in self.things:
                    self.things[id(thing)] = thing
                    self._explore(name, thing)
            self._queue = []
            self._follow_names()

    def values(self) -> list[Value]:
        """The `Value`s that were found."""
        return [x for group in self._groups for x in group if issubclass(type(x), Value)]

    def _add(self, name: str, things: Collection[Any], pinned: bool = False) -> None:
        self._groups.append(things)
        if not _ATOMS.issuperset(map(type, things)):
            found = [thing for thing in things if type(thing) not in _ATOMS]
            if pinned:
                self.pinned.update(map(id, found))
            if len(found) > 1 and set(map(type, found)) == {tuple}:  # Records, all in one go.
                fresh = {id(x): x for x in found if id(x) not in self.things}
                self.things |= fresh
                found = [tuple(chain.from_iterable(fresh.values()))]
            self._queue += [(name, thing) for thing in found]

    def _add_named(self, namespace: Namespace, names: Iterable[str]) -> None:
        for name in names:
            thing = namespace.get(name)
            if type(thing) is Value:
                self._groups.append((thing,))
            elif type(thing) not in _ATOMS and id(thing) not in self.things:
                self._queue.append((name, thing))

    def _follow_names(self) -> None:
        self._choice.everything = not (
            self.user_names.isdisjoint(_READS_ANY_ATTRIBUTE)
            and self.names.isdisjoint(_LISTS_ATTRIBUTES)
        )
        while self._choice.everything and self._bare:  # `getattr` can ask for one all the same.
            f = self._bare.pop()
            self.owners.append(Owner(f, vars(f), self._choice.named))
        for namespace in self._sealed:
            self._add_sealed(namespace, self.user_names)
        for _, namespace, select in self.owners:
            self._add_named(namespace, select(namespace))
        for namespace in self._modules:
            self._add_variables(namespace, self.user_names & namespace.keys())

    def _add_variables(self, namespace: Namespace, names: Collection[str]) -> None:
        self.variables.setdefault(id(namespace), (namespace, set()))[1].update(names)
        self._add_named(namespace, names)

    def _add_sealed(self, namespace: Namespace, names: Collection[str]) -> None:
        """A test may patch these variables, but they lead too far to follow."""
        watched = self.variables.setdefault(id(namespace), (namespace, set()))[1]
        fresh = (namespace.keys() & names) - watched
        watched |= fresh
        self.patched |= any(_is_patch(namespace.get(name)) for name in fresh)

    def _add_fields(self, name: str, thing: object, fields: list[str]) -> None:
        self.fields.append((name, thing, fields))
        self._add(name, [field(thing, key) for key in fields])

    def _explore(self, name: str, thing: Any) -> None:
        cls = type(thing)  # `isinstance` would ask the thing, which may lie or raise.
        if cls is list:
            self._explore_container(name, thing)
        elif cls in self._ordinary:  # A model has thousands of objects of a few classes.
            self.owners.append(Owner(thing, vars(thing), self._choice.named))
        elif cls is tuple:
            self._add(name, thing, pinned=True)
        elif cls is FunctionType:
            self._explore_function(thing)
        elif issubclass(cls, type):
            self._choice.constructed.update(thing.__mro__)
            self._explore_class(thing)
            self._explore_class(cls)
            self._note_callable(thing)
        elif issubclass(cls, ModuleType):
            self._explore_module(thing)
        elif cls in weakref.ProxyTypes:
            try:
                self._add(name, [thing.__getattribute__.__self__], pinned=True)
            except ReferenceError:
                return
        elif chance.is_generator(thing):
            self.modules.add("random")
            self.generators.append((name, thing))
        elif hasattr(cls, "__globals__"):  # Cython's, whose referents include its whole module.
            self._note_callable(thing)
            self._add(name, [getattr(thing, "__self__", None)], pinned=True)
        elif (
            cls in _ATOMS
            or issubclass(cls, _OPAQUE)
            or (issubclass(cls, Op) and thing.builtin)
            or origin(cls.__module__) is Origin.INERT
            or containers.is_a(thing, "pandas", "Index")
        ):
            self.closed.add(cls.__module__)
        else:
            self._explore_object(name, thing)

    def _note_callable(self, thing: Any) -> None:
        """Note the real name of what has no code to read, as it may have been given another."""
        module = str(getattr(thing, "__module__", None) or "builtins")
        if origin(module) is not Origin.USER:
            self.modules.add(module)
            self.user_names.add(thing.__name__)
        elif not isinstance(thing, type):
            self.closed.add(module)

    def _explore_container(self, name: str, thing: Any) -> None:
        self.containers.append((name, thing))
        form, items = ((), thing) if type(thing) is list else containers.contents(thing)
        self._add(name, items)
        if form:
            self._add(name, form, pinned=True)

    def _explore_object(self, name: str, thing: Any) -> None:
        cls = type(thing)
        sealed, slots = self._explore_class(cls)
        if containers.holds_objects(thing):
            self._explore_container(name, thing)
        elif containers.holds_numbers(thing):
            self.containers.append((name, thing))
        if containers.is_table(thing):
            return
        local = issubclass(cls, threading.local)
        namespace = vars(thing) if local else field(thing, "__dict__")
        in_c = any(base.__flags__ & _IMMUTABLE_TYPE for base in cls.__mro__[:-1])
        if type(namespace) is dict and (namespace or cls is not functools.partial):
            self.owners.append(
                Owner(thing, namespace, self._choice.all if sealed else self._choice.named)
            )
            if not (sealed or slots or in_c or issubclass(cls, Iterator)):
                self._ordinary.add(cls)
        if slots:
            self._add_fields(cls.__name__, thing, slots)
        if issubclass(cls, Value):
            self._groups.append((thing,))
            return
        if issubclass(cls, Iterator):
            self.iterators.add(name)
        elif cls is BuiltinFunctionType:
            self._note_callable(thing)
        elif cls.__module__ == "operator":
            self.user_names.add(cls.__name__)
        elif cls is weakref.ref:
            self.weak.add(id(thing()))
        if type(namespace) is not dict and not slots:
            self.closed.add(cls.__module__)
        plain = type(namespace) is dict and not in_c  # It has nothing but attributes.
        if not (plain or local or issubclass(cls, (list, dict, set, deque))):
            self._add(name, _hidden(thing, namespace, slots), pinned=True)

    def _explore_class(self, cls: type) -> tuple[bool, list[str]]:
        """Whether code that is not read may use its instances' attributes, and their slots."""
        if cls not in self._classes:
            origins = {base: origin(base.__module__) for base in cls.__mro__}
            sealed = Origin.SEALED in origins.values()
            slots = ["default_factory"] if hasattr(cls, "default_factory") else []
            for base, source in origins.items():
                if source is not Origin.USER:
                    self.modules.add(base.__module__)
                if base.__flags__ & _IMMUTABLE_TYPE or base in (Value, Datum):
                    continue
                (namespace,) = gc.get_referents(vars(base))  # The dict behind the proxy.
                if "__slots__" in namespace:
                    slots += [k for k, x in namespace.items() if type(x) is MemberDescriptorType]
                if source in (Origin.USER, Origin.LIBRARY):
                    select = self._choice.all if sealed else self._choice.named
                    members = functools.partial(self._choice.members, base, select)
                    if sealed or id(namespace) not in self.things:
                        self.things[id(namespace)] = namespace
                        self.owners.append(Owner(base, namespace, members))
            self._classes[cls] = sealed, slots
        return self._classes[cls]

    def _explore_module(self, module: ModuleType) -> None:
        source = origin(module.__name__)
        if source is Origin.USER:
            # A package has a `getattr` somewhere, and all of its names lead to all of its imports.
            select = self._choice.spelled_out if is_installed(vars(module)) else self._choice.named
            self.owners.append(Owner(module, vars(module), select))
            self._add_named(vars(module), ["__getattr__"])
        else:
            self.modules.add(module.__name__)
            if source is Origin.LIBRARY:
                self._modules.append(vars(module))
            elif source is Origin.SEALED:
                self._sealed.append(vars(module))

    def _explore_function(self, f: FunctionType) -> None:
        module = str(f.__globals__.get("__name__"))
        source = origin(module)
        if source is Origin.INERT:
            self.closed.add(module)
            return
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            if name != "__class__" and id(cell) not in self.things:  # That one is for `super()`.
                self.things[id(cell)] = cell
                self._add_fields(name, cell, ["cell_contents"])
        defaults = [key for key in ("__defaults__", "__kwdefaults__") if getattr(f, key)]
        if source is Origin.USER:
            self._add_fields(f.__name__, f, ["__code__", *defaults])  # Notebooks reload code.
            self.has_user_code = True
            self._explore_user_code(f)
            return
        self.modules.add(module)
        self._add(f.__name__, [getattr(f, key) for key in defaults], pinned=True)
        if source is Origin.LIBRARY:
            found = _names(f.__code__)
            self.names |= found.names
            for name in found.globals:
                thing = f.__globals__.get(name)
                if type(thing) is FunctionType or thing is os.environ or chance.is_generator(thing):
                    self._queue.append((name, thing))
                elif type(thing) is ModuleType and origin(thing.__name__) is Origin.SEALED:
                    self._add_sealed(vars(thing), found.names)

    def _explore_user_code(self, f: FunctionType) -> None:
        found = _names(f.__code__)
        self.names |= found.names
        self.user_names |= found.names
        if found.names & {"next", "send"} and not is_installed(f.__globals__):
            self.near_next.update(found.names, f.__code__.co_freevars)
        self._add_variables(f.__globals__, found.globals)
        if not _READS_ANY_GLOBAL.isdisjoint(found.globals):
            self._add_variables(f.__globals__, self._choice.all(f.__globals__))
        if vars(f):
            self.owners.append(Owner(f, vars(f), self._choice.named))
        else:
            self._bare.append(f)
        for name in found.imports:
            package = f.__globals__.get("__package__") or ""
            stems = [package.rsplit(".", up)[0] for up in range(package.count(".") + 1)]
            relative = [f"{stem}.{name}".rstrip(".") for stem in stems]
            self._add_variables(sys.modules, {name, name.partition(".")[0], *relative} - {""})


def field(thing: object, name: str) -> Any:
    """An attribute, or `UNBOUND`. Runs no `__getattr__`."""
    try:
        return object.__getattribute__(thing, name)
    except AttributeError, ValueError:  # An empty cell raises the latter.
        return UNBOUND


def _hidden(thing: Any, namespace: Any, slots: list[str]) -> list[Any]:
    """What an object holds in C: a method's object, a partial's arguments, a cache's results."""
    parts = [x for x in gc.get_referents(thing) if x is not namespace and x is not type(thing)]
    if isinstance(thing, weakref.ref):
        return [thing()]
    if type(thing) is MEMOISED:
        return [y for x in parts for y in (list(x.values()) if type(x) is dict else [x])]
    if parts:
        attributes = list(namespace.values()) if type(namespace) is dict else []
        shown = set(map(id, [*attributes, *[field(thing, slot) for slot in slots]]))
        parts = [x for x in parts if id(x) not in shown]
    return parts


def _is_patch(thing: Any) -> bool:
    if not callable(thing):
        return False
    if type(thing) is FunctionType:  # `wraps` would have copied `__module__`.
        module = thing.__globals__.get("__name__")
    else:
        module = getattr(thing, "__module__", type(thing).__module__)
    return origin(str(module)) not in (Origin.SEALED, Origin.INERT)


def _is_special(key: object) -> bool:
    return isinstance(key, str) and key.startswith("__") and key.endswith("__")


class _Names(NamedTuple):
    names: frozenset[str]
    globals: frozenset[str]
    imports: frozenset[str]


@functools.lru_cache(maxsize=4096)
def _names(code: CodeType) -> _Names:
    """The names in some code and in the functions nested in it, and two kinds among them."""
    if len(code.co_code) > _LONGEST_READ:
        opnames = {dis.opname[opcode] for opcode in set(code.co_code[::2])}
        steps = [(opname, name) for opname in opnames for name in (None, *code.co_names)]
    else:
        steps = [(x.opname, x.argval) for x in dis.get_instructions(code)]
    own = _Names(
        frozenset(code.co_names) | {op for op, _ in steps if op == "MATCH_CLASS"},
        frozenset(x for op, x in steps if x is not None and op.endswith(("_GLOBAL", "LOAD_NAME"))),
        frozenset(x for op, x in steps if x is not None and op == "IMPORT_NAME"),
    )
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return _Names(*[frozenset().union(*sets) for sets in zip(own, *inner, strict=True)])
