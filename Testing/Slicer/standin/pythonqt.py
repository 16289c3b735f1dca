"""PythonQt's rules, enforced on PySide6 objects. Where PythonQt only prints a complaint, this raises."""

import enum
import inspect
import sys

import vtk
from PySide6 import QtCore


def wrap(value):
    if isinstance(value, QtCore.QObject):
        return Wrapped(value)
    if isinstance(value, enum.Enum):
        return value.value
    return tuple(map(wrap, value)) if isinstance(value, list | tuple) else value


def unwrap(value):
    """An argument as PySide6 takes it. Paths, numpy values and the like are refused."""
    if isinstance(value, Wrapped):
        return value._raw
    if type(value) in (list, tuple):
        return [unwrap(item) for item in value]
    plain = value is None or type(value) in (bool, int, float, str)
    if plain or isinstance(value, vtk.vtkObjectBase) or type(value).__module__.startswith("PySide6"):
        return value
    raise ValueError(f"PythonQt cannot convert a {type(value).__name__}")


def strict(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*map(unwrap, arguments)))

    return call


_PROPERTY_TYPES = {"bool": (bool,), "int": (int,), "double": (int, float), "QString": (str,), "QStringList": (list,)}


class Wrapped:
    """A Qt object as Slicer's Python sees it."""

    def __init__(self, raw):
        object.__setattr__(self, "_raw", raw)

    def __eq__(self, other):
        return isinstance(other, Wrapped) and other._raw is self._raw

    def __hash__(self):
        return id(self._raw)

    def _property(self, name):
        if name == "singleShot":  # on a QTimer, that is the static function
            return None
        meta = self._raw.metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if found := self._property(name):  # a property hides the getter of the same name
            return wrap(found.read(self._raw))
        member = None if name.startswith("_") else getattr(self._raw, name, None)
        if isinstance(member, QtCore.SignalInstance) or not callable(member):
            raise AttributeError(f"{self.className()} has no attribute named {name!r}")
        return strict(member)

    def __setattr__(self, name, value):
        found, value = self._property(name), unwrap(value)
        if found is None or not found.isWritable():
            raise AttributeError(f"{name!r} is no writable property of {self.className()}")
        if type(value) not in _PROPERTY_TYPES.get(found.typeName(), (type(value),)):
            raise AttributeError(f"property {name!r} of type {found.typeName()} does not accept {value!r}")
        if not found.write(self._raw, value):
            raise AttributeError(f"property {name!r} did not take {value!r}")

    def className(self):
        return self._raw.metaObject().className()

    def connect(self, signature, function):
        meta = self._raw.metaObject()
        index = meta.indexOfSignal(signature)
        if index < 0:
            raise AttributeError(f"{self.className()} has no signal {signature!r}")
        count = min(meta.method(index).parameterCount(), _arity(function))

        def slot(*arguments):
            try:
                function(*wrap(arguments[:count]))
            except Exception:
                sys.excepthook(*sys.exc_info())

        self._signal(signature).connect(slot)
        vars(self._raw).setdefault("_slots", []).append((signature, function, slot))
        return True

    def disconnect(self, signature, function):
        slots = vars(self._raw).get("_slots", [])
        for entry in slots:
            if entry[:2] == (signature, function):
                self._signal(signature).disconnect(entry[2])
                slots.remove(entry)
                return True
        return False

    def _signal(self, signature):
        return getattr(self._raw, signature.partition("(")[0])


def _arity(function):
    """PythonQt fills every positional parameter that it can, even those with defaults."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_flags & inspect.CO_VARARGS:
        return sys.maxsize
    return code.co_argcount - inspect.ismethod(function)
