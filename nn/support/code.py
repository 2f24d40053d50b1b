"""What a user's functions and classes refer to, and which methods of ours they override."""

import dis
import sys
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

_NOT_USERS = {*sys.stdlib_module_names, "autograd_core", "nn"}
_CALL = ("__call__", "forward")


def overrides(thing: object, base: type, method: str) -> bool:
    """Whether the thing's class, or the thing itself, has replaced a method of `base`."""
    return getattr(getattr(thing, method), "__func__", None) is not getattr(base, method)


def is_users(definition: type | FunctionType) -> bool:
    """Whether a class or function is the user's. A library's objects can lead anywhere."""
    return _is_users_module(str(definition.__module__))


@lru_cache(maxsize=1024)
def _is_users_module(name: str) -> bool:
    if name.partition(".")[0] in _NOT_USERS:
        return False
    namespace = getattr(sys.modules.get(name), "__dict__", {})
    if "-packages" not in str(namespace.get("__file__")):
        return True
    # An installed module counts if it is built on this library.
    origins = [getattr(x, "__module__", getattr(x, "__name__", "")) for x in [*namespace.values()]]
    return any(str(origin).partition(".")[0] in ("autograd_core", "nn") for origin in origins)


def enclosed(f: FunctionType) -> dict[str, Any]:
    """What a function carries with it: its closure, its defaults and its attributes."""
    found = {"__defaults__": f.__defaults__, **(f.__kwdefaults__ or {}), **vars(f)}
    for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has not been set yet.
            found[name] = cell.cell_contents
    return found


def named_globals(f: FunctionType) -> dict[str, Any]:
    """The global variables that a user's function reads."""
    names = _names(f.__code__)[0] if is_users(f) else ()
    return {name: f.__globals__[name] for name in names if name in f.__globals__}


def class_attributes(kind: type) -> dict[str, Any]:
    """What a class and its bases define, methods aside, where they are the user's."""
    members = _members(kind).items()
    return {name: x for name, x in members if _function(x) is None and not name.startswith("__")}


def used_methods(kind: type) -> dict[str, FunctionType]:
    """The user's methods that a call of an instance can reach."""
    return _followed(kind, _CALL)[0]


def used_names(kind: type, entries: tuple[str, ...] = _CALL) -> set[str]:
    """The attributes that the user's methods name, as far as they are reached from `entries`."""
    return _followed(kind, entries)[1]


def names_read(things: list[Any]) -> set[str]:
    """The attributes and keys that a prediction can name, in these objects and functions."""
    functions = [x for x in things if isinstance(x, FunctionType) and is_users(x)]
    names = {*_CALL, "predict"}.union(*(_names(f.__code__)[1] for f in functions))
    kinds, count = {type(thing) for thing in things}, 0
    while count < len(names):
        count = len(names)
        names = names.union(*(used_names(kind, tuple(names)) for kind in kinds))
    return names


def _followed(kind: type, entries: tuple[str, ...]) -> tuple[dict[str, FunctionType], set[str]]:
    bases = [base for base in kind.__mro__ if is_users(base)]
    methods: dict[str, FunctionType] = {}
    names = list(entries)
    for name in names:  # Grows.
        definitions = filter(None, (_function(vars(base).get(name)) for base in bases))
        for depth, method in enumerate(definitions):
            methods["super." * depth + name] = method
            names += sorted(_names(method.__code__)[1].difference(names))
    return methods, set(names)


def _members(kind: type) -> dict[str, Any]:
    bases = [base for base in reversed(kind.__mro__) if is_users(base)]
    return {name: member for base in bases for name, member in vars(base).items()}


def _function(member: Any) -> FunctionType | None:
    if isinstance(member, (staticmethod, classmethod, property)):
        member = member.fget if isinstance(member, property) else member.__func__
    return member if isinstance(member, FunctionType) else None


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], frozenset[str]]:
    """The globals that the code loads, and all its names and strings, with nested functions'."""
    loaded = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    strings = [constant for constant in code.co_consts if isinstance(constant, str)]
    names = frozenset(code.co_names).union(strings, *(names for _, names in inner))
    return sorted(loaded.union(*(more for more, _ in inner))), names
