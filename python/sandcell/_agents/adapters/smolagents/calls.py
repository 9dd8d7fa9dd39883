"""A script's calls of the agent's tools, `final_answer` among them."""

import functools
import inspect
import io
import typing
from contextlib import suppress
from typing import Any

import PIL.Image
from smolagents.agent_types import AgentAudio, AgentText
from smolagents.local_python_executor import CodeOutput

from sandcell._agents.adapters.config import AdapterConfig
from sandcell._agents.adapters.framework_tool import FrameworkTool, return_type
from sandcell._agents.adapters.media import replaced, with_media
from sandcell._agents.adapters.outcome import ScriptOutcome
from sandcell._agents.adapters.run import AgentRun
from sandcell._agents.adapters.smolagents.kept import KeptVariables
from sandcell._agents.adapters.smolagents.results import as_picture, plain_media
from sandcell._agents.codetool import CodeTool
from sandcell._core.files import Image
from sandcell._records.proposals import proposal_id

_FINAL = "final_answer"
# Pillow has Ghostscript run an EPS file and Windows play a WMF file, and IPTC can hold either.
_PROGRAMS = ("EPS", "WMF", "IPTC")
_BYTES = {"type": "string", "format": "binary"}
_PICTURE = {"anyOf": [_BYTES, {"type": "object", "properties": {"data": _BYTES}}]}


class SmolagentsRun(AgentRun):
    code_tool_class = CodeTool
    validate = True
    subject = "the sandbox"
    lifetime = "Variables last for as long as this conversation does."
    last: ScriptOutcome | None = None
    answer: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    def __init__(
        self,
        config: AdapterConfig,
        tools: dict[str, Any],
        state: dict[str, Any],
        kept: KeptVariables,
    ) -> None:
        super().__init__(config)
        self._kept, self._has_session = kept, False
        self._final_tool, self._tools = tools.pop(_FINAL), tools
        self.inputs, self._has_plain_inputs = state | self.inputs, False
        asked = sorted(self._final_tool.inputs.items(), key=lambda it: bool(it[1].get("nullable")))
        self._answer_defaults = {
            key: None if it.get("nullable") else inspect.Parameter.empty for key, it in asked
        }

        def final_answer(*args: Any, **kwargs: Any) -> object:
            self.answer = self.answer or (args, kwargs)
            values = [*args, *kwargs.values()]
            return values[0] if len(values) == 1 else values

        final_answer.__doc__ = self._final_tool.description
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        vars(final_answer)["__signature__"] = inspect.Signature(
            [
                inspect.Parameter(name, kind, default=default)
                for name, default in self._answer_defaults.items()
            ]
        )
        self.final = final_answer
        self.set_tools(_describe(name, tool) for name, tool in tools.items())

    def take_variables(self) -> None:
        """Go on from the stored conversation, or else from the agent's last run."""
        if (earlier := self._kept.take(self.config.policy)) is None:
            self.open()
            return
        if isinstance(earlier, CodeTool):
            self.code_tool, self.is_open, self._has_session = earlier, True, True
            self.give_tools(earlier)
        else:
            self.code_tool, self.is_open = self.new_code_tool(restore=earlier), True
        # Without `conversation=`, the totals of rules are those of one agent run.
        self.code_tool.reset_totals()

    def close(self) -> None:
        if self.config.conversation is None and self._has_session:
            self._kept.keep(self.code_tool, self.config.policy)
        else:
            self.code_tool.close()

    def script_tool(self, described: FrameworkTool) -> Any:
        """Pass an annotated tool to sandcell as a plain function. The framework converts no
        arguments, so this is the only way for the tool to get a date or a table."""
        tool, function = self._tools[described.name], described.function
        has_pictures = tool.output_type == "image" or _picture_inputs(tool)
        annotated = set(tool.inputs) <= getattr(function, "__annotations__", {}).keys()
        if function is None or not annotated or described.output_schema or has_pictures:
            return super().script_tool(described)

        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> object:
            given = inspect.signature(function).bind(*args, **kwargs)
            return self.invoke(described.name, given.arguments)

        inputs = (f"{key}: {it['description']}" for key, it in tool.inputs.items())
        plain.__name__, plain.__doc__ = described.name, "\n".join([tool.description, "", *inputs])
        return plain

    def invoke(self, name: str, arguments: dict[str, Any]) -> object:
        if self.answer is not None and proposal_id() is None:
            # A bare `except:` can catch the end of a script.
            raise RuntimeError("the final answer has been given")
        tool = self._tools[name]
        for key in _picture_inputs(tool) & arguments.keys():
            arguments[key] = replaced(arguments[key], _opened)
        value = tool(**arguments)
        value = value.to_raw() if isinstance(value, AgentText) else value
        return self.with_plain_media(name, value, plain_media)

    def picture(self, image: Image) -> Any:
        return PIL.Image.open(io.BytesIO(image.data), formats=["PNG"])

    def _input(self, item: object) -> object:
        self.media.add(plain := plain_media(item), item)
        return plain

    def execute(self, code: str) -> CodeOutput:
        if not self._has_plain_inputs:
            self.inputs = {name: replaced(it, self._input) for name, it in self.inputs.items()}
        self._has_plain_inputs, self._has_session, self.answer = True, True, None
        self.last = self.call(code)
        if (result := self.last.result).error is not None:
            raise RuntimeError(self.last.text)
        if self.answer is None:
            return CodeOutput(result.value, result.stdout, False)
        args, kwargs = replaced(self.answer, self._original)
        answer = self._final_tool(**dict(zip(self._answer_defaults, args, strict=False)), **kwargs)
        return CodeOutput(answer, result.stdout, True)

    def _original(self, item: object) -> object:
        original = self.media.original(item)
        return as_picture(item) if original is None else original


def _picture_inputs(tool: Any) -> set[str]:
    """The framework declares a parameter that is annotated as an image only as an object."""
    names = {key for key, it in tool.inputs.items() if it.get("type") == "image"}
    with suppress(Exception):
        hints = typing.get_type_hints(inspect.unwrap(tool.forward)).items()
        names |= {key for key, it in hints if with_media(it, (PIL.Image.Image,)) is not it}
    return names & set(tool.inputs)


def _opened(item: object) -> object:
    """A tool's picture is bytes, and one that the script made itself comes as a dict."""
    if not isinstance(item, bytes):
        return as_picture(item)
    PIL.Image.init()
    formats = [name for name in PIL.Image.ID if name not in _PROGRAMS]
    try:
        return PIL.Image.open(io.BytesIO(item), formats=formats)
    except PIL.UnidentifiedImageError:
        raise ValueError(
            "these bytes are no picture that the host may open; pass a PNG or a JPEG"
        ) from None


def _describe(name: str, tool: Any) -> FrameworkTool:
    pictures = _picture_inputs(tool)
    schema = {
        "properties": {key: _schema(it, key in pictures) for key, it in tool.inputs.items()},
        "required": [key for key, it in tool.inputs.items() if not it.get("nullable")],
    }
    function = inspect.unwrap(tool.forward) if hasattr(tool, "forward") else None
    returns = bytes if tool.output_type == "image" else return_type(function)
    returns = with_media(with_media(returns, (PIL.Image.Image,), bytes), (AgentAudio,))
    # A tool's `output_type` is only a hint, so the type check must not rely on it.
    output = getattr(tool, "output_schema", None)
    return FrameworkTool(name, tool.description, schema, output, function, returns)


def _schema(it: dict[str, Any], has_pictures: bool) -> dict[str, Any]:
    if has_pictures:
        shape = {"type": "array", "items": _PICTURE} if it.get("type") == "array" else _PICTURE
        return {key: value for key, value in it.items() if key != "type"} | shape
    kinds = it.get("type", "any")
    # smolagents also writes `object` for any type that it does not know.
    unknown = {"any", "audio", "image", "object"} & {
        *([kinds] if isinstance(kinds, str) else kinds)
    }
    return {key: value for key, value in it.items() if not (unknown and key == "type")}
