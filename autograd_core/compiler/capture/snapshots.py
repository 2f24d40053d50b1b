# cython: boundscheck=False, wraparound=False, auto_pickle=False, infer_types=True
# cython: warn.unreachable=False
"""What one namespace, object or container held: to compare it, name a change, or undo that."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Hashable
from types import FunctionType, ModuleType
from typing import Any

import cython
import numpy as np

from autograd_core.compiler.capture import containers
from autograd_core.compiler.capture.containers import UNBOUND
from autograd_core.compiler.capture.reach import field

if cython.compiled:
    from cython.cimports import numpy as cnp
    from cython.cimports.cpython.cellobject import PyCell_Check
    from cython.cimports.cpython.dict import PyDict_Next
    from cython.cimports.cpython.function import PyFunction_Check, PyFunction_GetCode
    from cython.cimports.cpython.object import PyObject, PyObject_GenericGetDict
    from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
    from cython.cimports.libc.string import memcmp
else:  # The compiled build gets these from snapshots.pxd.
    from autograd_core.support.versions import version_of, watch

WHOLE = None
"""In place of a key: the change is not to one item or attribute."""

_UNBOUND = cython.declare(object, UNBOUND)  # A C variable, which needs no look-up.
_ARRAY = cython.declare(object, np.ndarray)
_SCALARS = (int, float, complex, str, bytes, np.number)


class Snapshot:
    """Some places in one `subject`, each known by a key, and what they held."""

    if not cython.compiled:
        subject: Any
        name: object
        keys: list[Any]
        items: list[Any]

    def intact(self) -> cython.bint:
        """Quick, and true only if nothing has changed."""
        raise NotImplementedError

    def again(self) -> Snapshot:
        """A snapshot of the same places as they are now."""
        raise NotImplementedError

    def put(self, key: Any, item: object) -> None:
        """Write to one place."""
        raise NotImplementedError

    def held(self) -> Any:
        """Each key, with what its place held."""
        return zip(self.keys, self.items, strict=True)

    def changes(self, later: Snapshot) -> list[Any]:
        """The keys at which a later snapshot differs."""
        old, new = dict(self.held()), dict(later.held())
        return [key for key in old | new if not _same(old.get(key, UNBOUND), new.get(key, UNBOUND))]

    def restore(self) -> None:
        """Put back what the places held."""
        held = dict(self.held())
        for key in self.changes(self.again()):
            if key is not WHOLE:
                self.put(key, held.get(key, UNBOUND))

    def place(self, key: Any) -> Hashable:
        """What identifies a place among the snapshots of any watch."""
        return id(self.subject), type(self).__name__, key

    def describe(self, key: Any) -> str:
        """What a user would call a place."""
        return str(self.name)


class Variables(Snapshot):
    """Some entries of a namespace."""

    if not cython.compiled:
        namespace: dict[Any, Any]
        version: cython.longlong  # That of the namespace when it was last found intact.

    def __init__(self, namespace: Any, keys: list[Any]) -> None:
        self.subject = namespace
        self.namespace = cython.cast(dict, namespace)  # Cython's own check refuses subclasses.
        self.keys, self.items = keys, [namespace.get(key, UNBOUND) for key in keys]
        self.version = 0

    def intact(self) -> cython.bint:
        if self.version and self.version == version_of(self.namespace):
            return True
        version = watch(self.namespace)
        if not self.is_as_before():
            return False
        self.version = version
        return True

    def is_as_before(self) -> cython.bint:
        for i in range(len(self.keys)):
            if self.namespace.get(self.keys[i], _UNBOUND) is not self.items[i]:
                return False
        return True

    def again(self) -> Snapshot:
        return Variables(self.namespace, self.keys)

    def put(self, key: Any, item: object) -> None:
        if item is UNBOUND:
            self.namespace.pop(key, None)
        else:
            self.namespace[key] = item

    def describe(self, key: Any) -> str:
        return str(key)


class Attributes(Variables):
    """The attributes in an object's dict that could be read, and any that it gains."""

    if not cython.compiled:
        select: Any
        cls: Any
        weak: cython.bint  # If so, `subject` is a weak reference.
        ordinary: cython.bint  # Whether its `__dict__` is found in the usual way.
        present: list[Any]
        expected: list[Any]  # For each key that is present, its item, or `UNBOUND` if any will do.

    def __init__(self, owner: Any, namespace: Any, select: Any, weak: cython.bint) -> None:
        self.present = list(namespace)
        Variables.__init__(self, namespace, list(select(namespace)))
        held = dict(self.held())
        self.expected = [held.get(key, UNBOUND) for key in self.present]
        self.subject = weakref.ref(owner) if weak else owner
        self.select, self.cls, self.weak = select, type(owner), weak
        self.ordinary = self.cls.__getattribute__ is object.__getattribute__

    def intact(self) -> cython.bint:
        owner = self.owner()
        if type(owner) is not self.cls or self.current(owner) is not self.namespace:
            return False
        return Variables.intact(self)

    def is_as_before(self) -> cython.bint:
        if cython.compiled:
            return _holds(self.namespace, self.present, self.expected)
        return list(self.namespace) == self.present and Variables.is_as_before(self)

    def owner(self) -> Any:
        return self.subject() if self.weak else self.subject

    def current(self, owner: Any) -> Any:
        if cython.compiled and self.ordinary and owner is not None:
            return PyObject_GenericGetDict(owner, cython.NULL)
        return self.namespace if owner is None or isinstance(owner, type) else owner.__dict__

    def again(self) -> Snapshot:
        owner = self.owner()
        if owner is None:
            return self
        return Attributes(owner, self.current(owner), self.select, self.weak)

    def changes(self, later: Snapshot) -> list[Any]:
        return Snapshot.changes(self, later) if type(self.owner()) is self.cls else [WHOLE]

    def place(self, key: Any) -> Hashable:
        return id(self.owner()), type(self).__name__, key

    def put(self, key: Any, item: object) -> None:
        owner = self.owner()
        if not isinstance(owner, type):
            Variables(self.current(owner), []).put(key, item)
        elif item is UNBOUND:  # Python caches what it finds in classes, so it has to be told.
            type.__delattr__(owner, key)
        else:
            type.__setattr__(owner, key, item)

    def describe(self, key: Any) -> str:
        named = issubclass(self.cls, (type, ModuleType, FunctionType))
        return f"{(self.owner() if named else self.cls).__name__}.{key or '__class__'}"


class Fields(Snapshot):
    """Attributes that are in no dict: slots, a closure's cell, a function's code."""

    def __init__(self, name: str, owner: object, keys: list[Any]) -> None:
        self.name, self.subject, self.keys = name, owner, keys
        self.items = [field(owner, key) for key in keys]

    def intact(self) -> cython.bint:
        if cython.compiled and len(self.keys) == 1:  # The commonest two, without a look-up.
            held = PySequence_Fast_ITEMS(self.items)[0]
            if PyCell_Check(self.subject) and in_cell(self.subject) == held:  # noqa: F821 (pxd)
                return True
            if PyFunction_Check(self.subject) and PyFunction_GetCode(self.subject) == held:
                return True
        for i in range(len(self.keys)):
            item: Any
            try:
                item = getattr(self.subject, self.keys[i], _UNBOUND)
            except ValueError:  # An empty cell.
                item = UNBOUND
            if item is not self.items[i] and not _same(item, self.items[i]):
                return False
        return True

    def again(self) -> Snapshot:
        return Fields(str(self.name), self.subject, self.keys)

    def put(self, key: Any, item: object) -> None:
        if item is UNBOUND:
            object.__delattr__(self.subject, key)
        else:
            object.__setattr__(self.subject, key, item)

    def describe(self, key: Any) -> str:
        return str(self.name) if key == "cell_contents" else f"{self.name}.{key}"


class Items(Snapshot):
    """The objects in a container, known by their positions. `keys` is its form."""

    def __init__(self, name: object, container: Any) -> None:
        self.name, self.subject = name, container
        self.keys, self.items = containers.contents(container)

    def intact(self) -> cython.bint:
        if type(self.subject) is list:
            return _alike(self.subject, self.items)
        if cython.compiled:
            if type(self.subject) is dict and _holds(self.subject, self.keys, self.items):
                return True
            if isinstance(self.subject, np.ndarray) and _fills(self.subject, self.keys, self.items):
                return True
        form, items = containers.contents(self.subject)
        return _alike(form, self.keys) and _alike(items, self.items)

    def again(self) -> Snapshot:
        return Items(self.name, self.subject)

    def held(self) -> Any:
        return enumerate(self.items)

    def changes(self, later: Snapshot) -> list[Any]:
        if len(self.items) != len(later.items) or not _alike(self.keys, later.keys):
            return [WHOLE]
        return [i for i in range(len(self.items)) if not _same(self.items[i], later.items[i])]

    def put(self, key: Any, item: object) -> None:
        containers.put(self.subject, key, item)

    def restore(self) -> None:
        containers.refill(self.subject, self.keys, self.items)


class Numbers(Snapshot):
    """An array or buffer, bit for bit."""

    if not cython.compiled:
        layout: object
        content: Any

    def __init__(self, name: object, container: Any) -> None:
        self.name, self.subject, self.keys, self.items = name, container, [], []
        array = containers.numbers(container)
        self.layout, self.content = _layout(array), array.ravel("K").tobytes()

    def intact(self) -> cython.bint:
        array = self.subject
        if type(array) is not _ARRAY:
            array = containers.numbers(array)
        elif cython.compiled and _is_copy(array, self.layout, self.content):
            return True
        # Unlike `==` on arrays, this is one `memcmp`, and takes a NaN for itself.
        return _layout(array) == self.layout and bool(self.content.startswith(array.ravel("K")))

    def again(self) -> Snapshot:
        return self

    def changes(self, later: Snapshot) -> list[Any]:
        return [WHOLE]

    def restore(self) -> None:
        array = containers.numbers(self.subject)
        if _layout(array) == self.layout and array.flags.writeable:
            axes = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
            array.transpose(axes).flat[:] = np.frombuffer(self.content, array.dtype)


class Table(Snapshot):
    """A pandas `Series` or `DataFrame`. `items` are the objects in it, which `equals` confuses."""

    if not cython.compiled:
        copy: Any

    def __init__(self, name: object, table: Any) -> None:
        self.name, self.subject, self.copy = name, table, table.copy()
        self.keys, self.items = [], containers.contents(table)[0]

    def intact(self) -> cython.bint:
        if self.items and not _alike(containers.contents(self.subject)[0], self.items):
            return False
        return bool(self.subject.equals(self.copy))

    def again(self) -> Snapshot:
        return self

    def held(self) -> Any:
        return ()

    def changes(self, later: Snapshot) -> list[Any]:
        return [WHOLE]

    def restore(self) -> None:
        self.subject.__setstate__(self.copy.copy().__getstate__())


def of_container(name: str, container: Any) -> Snapshot:
    """The right kind of snapshot for a container."""
    if type(container) is list:
        return Items(name, container)
    if containers.is_table(container):
        return Table(name, container)
    return (Items if containers.holds_objects(container) else Numbers)(name, container)


@cython.cfunc
def _layout(array: Any) -> object:
    return array.shape, array.strides, array.dtype


@cython.cfunc
def _is_copy(array: Any, layout: tuple[Any, ...], content: bytes) -> cython.bint:
    """The usual case of an intact array, told without making an object."""
    if cython.compiled:
        shape: tuple[int, ...] = layout[0]
        strides: tuple[int, ...] = layout[1]
        if cnp.PyArray_DESCR(array) != cython.cast(cython.p_void, layout[2]):
            return False
        if cnp.PyArray_NDIM(array) != len(shape) or not cnp.PyArray_IS_C_CONTIGUOUS(array):
            return False
        for i in range(len(shape)):
            if cnp.PyArray_DIM(array, i) != shape[i] or cnp.PyArray_STRIDE(array, i) != strides[i]:
                return False
        return not memcmp(
            cnp.PyArray_DATA(array), cython.cast(cython.p_char, content), len(content)
        )
    return False


@cython.cfunc
def _alike(these: list[Any], those: list[Any]) -> cython.bint:
    """Whether two lists hold the same things. The usual answer touches none of them."""
    if len(these) != len(those):
        return False
    if cython.compiled:
        size = len(these) * cython.sizeof(cython.p_void)
        if not size or not memcmp(PySequence_Fast_ITEMS(these), PySequence_Fast_ITEMS(those), size):
            return True
    elif all(map(operator.is_, these, those, strict=True)):
        return True
    return all(map(_same, these, those, strict=True))


@cython.cfunc
def _holds(mapping: dict[Any, Any], keys: list[Any], items: list[Any]) -> cython.bint:
    """Whether a dict has these very keys, and items. Only in C can no other thread cut in."""
    if cython.compiled:
        key = cython.declare(cython.pointer(PyObject))
        item = cython.declare(cython.pointer(PyObject))
        anything = cython.cast(cython.pointer(PyObject), _UNBOUND)
        their_keys, their_items = PySequence_Fast_ITEMS(keys), PySequence_Fast_ITEMS(items)
        position: cython.Py_ssize_t = 0
        if len(mapping) != len(keys):
            return False
        for i in range(len(keys)):
            PyDict_Next(
                mapping, cython.address(position), cython.address(key), cython.address(item)
            )
            if key != their_keys[i] or (item != their_items[i] and their_items[i] != anything):
                return False
    return cython.compiled


@cython.cfunc
def _fills(array: Any, shape: list[Any], items: list[Any]) -> cython.bint:
    """Whether an array in C's order has this shape, and these very items. It touches none."""
    if cython.compiled and array.dtype.kind == "O" and array.flags.c_contiguous:
        size = len(items) * cython.sizeof(cython.p_void)
        if size and list(array.shape) == shape:
            return not memcmp(cnp.PyArray_DATA(array), PySequence_Fast_ITEMS(items), size)
    return False


def _same(a: Any, b: Any) -> bool:
    """Whether no code could tell the two apart, short of `is`."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    # By `repr`, as 0.0 equals -0.0.
    return issubclass(type(a), _SCALARS) and bool(a == b) and (bool(a) or repr(a) == repr(b))
