"""A session's options. A new one is declared in `SessionOptions`, and in no signature."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack, get_args

from sandcell import _native
from sandcell._base.errors import Error, PolicyError, UsageError
from sandcell._base.policy import Budget, Policy
from sandcell._base.text import brief, storable
from sandcell._core.snapshot import Bytes, Snapshot
from sandcell._core.verify import Approver
from sandcell._records.documents import Document, document_set
from sandcell._tools.tool import Tools, ToolStyle, gather_tools

Rollback: TypeAlias = Literal["crash", "error"] | None
Documents: TypeAlias = Mapping[str, Document]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DEFAULT_POLICY = Policy()


@dataclass(frozen=True)
class _Option:
    default: object = None
    accepts: Callable[[Any], bool] = lambda value: True
    """Any value but the default must pass this."""
    expected: str = ""
    """What the value must be, in words."""
    advice: str = ""
    error: type[Error] = UsageError
    in_spec: bool = False
    """Whether it is plain data, which goes as it is to the field of that name in `SessionSpec`."""


def _choice(default: object, *choices: object) -> _Option:
    def accepts(value: Any) -> bool:
        return any(isinstance(value, type(it)) and value == it for it in choices)

    words = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
    return _Option(default, accepts, words, in_spec=True)


def _part_of_policy(kind: type, advice: str = "") -> _Option:
    return _Option(None, lambda it: isinstance(it, kind), f"a {kind.__name__}", advice, PolicyError)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and storable(value) == value


class SessionOptions(TypedDict, total=False):
    """The keywords of `Pool.session`, and of all that opens a session for its caller."""

    tools: Annotated[Tools | None, _Option()]
    policy: Annotated[Policy | None, _part_of_policy(Policy, "; Policy.load reads a file")]
    tool_style: Annotated[ToolStyle, _choice("mirror", "mirror", "async", "blocking")]
    type_check: Annotated[bool, _choice(False, True, False)]
    rollback: Annotated[Rollback, _choice(None, None, "crash", "error")]
    approver: Annotated[Approver | None, _Option(None, callable, "a function that takes a call")]
    budget: Annotated[Budget | None, _part_of_policy(Budget)]
    documents: Annotated[Documents | None, _Option()]
    conversation: Annotated[str | None, _Option(None, _is_text, "a name", in_spec=True)]
    restore: Annotated[
        Snapshot | Bytes | None,
        _Option(None, lambda it: isinstance(it, Snapshot | Bytes), "a Snapshot or its bytes"),
    ]


_OPTIONS: dict[str, tuple[Any, _Option]] = {
    name: get_args(annotation) for name, annotation in SessionOptions.__annotations__.items()
}
_DEFAULTS = {name: option.default for name, (_, option) in _OPTIONS.items()}
_IN_SPEC = [name for name, (_, option) in _OPTIONS.items() if option.in_spec]


def takes_session_options(**defaults: object) -> Callable[[_Function], _Function]:
    """Has `help` and `inspect` spell out a function's `**options`, ahead of its other keywords.

    `defaults` are those that the function itself uses in place of a session's.
    """

    def decorate(function: _Function) -> _Function:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        options = [
            inspect.Parameter(name, keyword, default=default, annotation=_OPTIONS[name][0])
            for name, default in (_DEFAULTS | defaults).items()
        ]
        own = [it for it in signature.parameters.values() if it.kind is not it.VAR_KEYWORD]
        parameters = sorted([*options, *own], key=lambda it: it.kind)
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate


class Options:
    """The options of one session, checked."""

    def __init__(self, **options: Unpack[SessionOptions]) -> None:
        for name, value in options.items():
            if name not in _OPTIONS:
                raise TypeError(f"got an unexpected keyword argument {name!r}")
            _, option = _OPTIONS[name]
            if value is not option.default and not option.accepts(value):
                raise option.error(
                    f"{name} must be {option.expected}, not {brief(value)}{option.advice}"
                )
        given: dict[str, Any] = {**_DEFAULTS, **options}
        self.spec = {name: given[name] for name in _IN_SPEC}
        self.policy: Policy = given["policy"] or _DEFAULT_POLICY
        self.budget: Budget | None = given["budget"]
        self.approver: Approver | None = given["approver"]
        self.type_check: bool = given["type_check"]
        self.style: ToolStyle = given["tool_style"]
        self.tools = gather_tools(given["tools"], self.style)
        self.documents = document_set(given["documents"])
        self.restore: Snapshot | Bytes | None = given["restore"]
        self.cell_policy = self.policy._native
        """The policy that the engine gets, to which a code tool adds the mounts of its skills."""
        self.shapes: _native.ResultShapes | None = None
        """Set by a code tool, since a model reads its results."""

    def attach_documents(self, store: _native.Store | None) -> None:
        """Have the documents read as the session's scripts will read them, before it is open."""
        self.documents = self.documents.attached(store, self.spec["conversation"])

    def snapshot(self) -> _native.Snapshot | None:
        """What `restore` gave. Bytes are checked at the first call, which may take a while."""
        if isinstance(self.restore, Bytes):
            self.restore = Snapshot(self.restore)
        return None if self.restore is None else self.restore._native

    def engine(self, pool: _native.Pool, store: _native.Store | None) -> _native.Engine:
        engine = _native.Engine(
            pool,
            json.dumps(self.spec),
            self.documents,
            self.cell_policy,
            [tool.spec for tool in self.tools],
            None if self.budget is None else self.budget._native,
            self.approver is not None,
            store,
            self.snapshot(),
        )
        if self.shapes is not None:
            engine.tell_shapes(self.shapes)
        return engine
