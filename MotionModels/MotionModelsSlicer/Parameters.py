"""Settings as typed attributes that live in a module's parameter node, and so in the saved scene."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import slicer

from MotionModelsLib.errors import InputError

from .Nodes import Node

T = TypeVar("T")


class Parameters:
    """A group of settings. ``node`` is called at each use, because closing a scene replaces the parameter node."""

    __slots__ = ("node",)  # subclasses keep this closed, so that a script's misspelt setting is an error

    def __init__(self, node: Callable[[], Node]) -> None:
        self.node = node


class Stored:
    """An attribute of :class:`Parameters`, kept under its own name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class Setting(Stored, Generic[T]):
    """A number, flag, text or path. ``choices`` gives the allowed values, each with its name in the panel."""

    def __init__(self, default: T, choices: dict[T, str] | None = None) -> None:
        self.default, self.choices = default, choices

    def __get__(self, owner: Parameters, kind: type | None = None) -> T:
        text = owner.node().GetParameter(self.name)
        return json.loads(text) if text else self.default

    def __set__(self, owner: Parameters, value: T | os.PathLike[str]) -> None:
        if self.choices and value not in self.choices:
            raise InputError(f"{self.name} must be one of {', '.join(map(str, self.choices))}; got {value!r}")
        kind: Any = type(self.default)
        owner.node().SetParameter(self.name, json.dumps(kind(value)))


class NodeSetting(Stored):
    """A node of the scene, or None."""

    def __get__(self, owner: Parameters, kind: type | None = None) -> Node:
        return owner.node().GetNodeReference(self.name)

    def __set__(self, owner: Parameters, node: Node) -> None:
        with slicer.util.NodeModify(owner.node()) as holder:
            holder.SetNodeReferenceID(self.name, node.GetID() if node else None)
            holder.Modified()


class NodeListSetting(Stored):
    """Any number of nodes of the scene."""

    def __get__(self, owner: Parameters, kind: type | None = None) -> list[Node]:
        holder = owner.node()
        nodes = (holder.GetNthNodeReference(self.name, n) for n in range(holder.GetNumberOfNodeReferences(self.name)))
        return [node for node in nodes if node]

    def __set__(self, owner: Parameters, nodes: Iterable[Node]) -> None:
        with slicer.util.NodeModify(owner.node()) as holder:
            holder.RemoveNodeReferenceIDs(self.name)
            for node in nodes:
                holder.AddNodeReferenceID(self.name, node.GetID())
            holder.Modified()
