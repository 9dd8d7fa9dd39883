"""What the host gives each session afresh: tools, `fetch` and documents. They go by name."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from .. import network
from ..advice.spelling import is_tool
from ..documents.document import Document
from ..notebook import ipython
from .recipes import Lost, builder

# What the session had before a load, whose variables may come to hide it.
_given: dict[str, object] = {}


class _AbsentTool:
    """Stands for a tool that the session lacked at the load. A later run may have it."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *args: object, **kwargs: object) -> Any:
        tool = vars(sys.modules["__main__"]).get(self.__name__)
        if not callable(tool) or isinstance(tool, _AbsentTool) or name_of(tool) != self.__name__:
            raise NameError(f"this session does not have the tool {self.__name__!r}")
        return tool(*args, **kwargs)


CLASSES = (FunctionType, Document, _AbsentTool)


def name_of(thing: Any) -> str | None:
    """The name under which the host provides the object, if it does."""
    if type(thing) not in CLASSES:
        return None
    if type(thing) is Document:
        return thing._name
    is_ours = thing is network.fetch or thing is ipython.get_ipython
    return thing.__name__ if is_ours or type(thing) is _AbsentTool or is_tool(thing) else None


def note(variables: dict[str, object]) -> None:
    _given.update({name: it for name, it in variables.items() if name_of(it) == name})
    _given["get_ipython"] = ipython.get_ipython


@builder
def given_function(name: str) -> object:
    return _given.get(name) or _AbsentTool(name)


@builder
def given_document(name: str) -> object:
    if name not in _given:
        raise Lost(f"this session does not have the document {name!r}")
    return _given[name]
