"""Content blocks and `Command`s, on their way from a tool to a script and on to the agent."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.messages import content as blocks
from langchain_core.messages.utils import convert_to_messages
from langgraph.channels import BaseChannel, EphemeralValue, LastValue, UntrackedValue
from langgraph.types import Command

from sandcell._agents.adapters.langchain import internals
from sandcell._agents.adapters.media import PDF, from_base64, is_for_models, kind_of
from sandcell._agents.adapters.outcome import ScriptOutcome

MEDIA_CLASSES = (
    blocks.ImageContentBlock,
    blocks.AudioContentBlock,
    blocks.VideoContentBlock,
    blocks.FileContentBlock,
)
_KINDS = ("image", "audio", "video", "file")
# The integrations besides `ChatOpenAI` and its subclasses that speak Chat Completions.
_CHAT_COMPLETIONS_PACKAGES = {
    f"langchain_{it}" for it in ("fireworks", "groq", "huggingface", "litellm", "openrouter")
}


def plain_media(block: object) -> dict[str, Any] | None:
    """A picture or a file, in LangChain's own form or in a provider's, with the keys that scripts
    find in every framework. Those that the tool gave it stay as they are."""
    if not isinstance(block, dict) or block.get("type") in (None, "text"):
        return None
    is_bare = block["type"] == "image_url" and isinstance(block.get("image_url"), str)
    try:
        given = {"type": "image", "url": block["image_url"]} if is_bare else block
        (standard,) = HumanMessage([given]).content_blocks
    except (KeyError, TypeError, ValueError):
        return None
    plain: dict[str, Any] = dict(standard)
    if plain["type"] not in _KINDS or not plain.keys() & {"base64", "url", "file_id"}:
        return None
    if plain.get("mime_type"):
        plain["mimeType"] = plain["mime_type"]
    key = "base64" if "base64" in plain else "url"
    is_encoded = key == "base64" or str(plain.get(key)).startswith("data:")
    if is_encoded and (decoded := from_base64(str(plain[key]))):
        del plain[key]
        plain |= decoded
        if "data" in block:
            # LangChain's older form has its base64 under this key.
            plain["bytes"] = plain["data"]
    return plain | block


def content_block(data: bytes, media_type: str) -> dict[str, Any] | None:
    """A sound or a file in LangChain's own form, if models take its type."""
    if not is_for_models(media_type):
        return None
    block = {"type": kind_of(media_type), "base64": b64encode(data).decode()}
    # OpenAI demands a file's name.
    name = {"extras": {"filename": "document.pdf"}} if media_type == PDF else {}
    return {**block, "mime_type": media_type, **name}


def split_answer(answer: Any, call: ToolCall) -> tuple[ToolMessage | None, list[Command[Any]]]:
    """The message that answers a script's call, and the changes that come with it. The history
    never has that call, so its messages are taken out of those changes."""
    own, commands = None, []
    for part in answer if isinstance(answer, list) else [answer]:
        command = part if isinstance(part, Command) else Command(update={"messages": [part]})
        updates = []
        for key, value in internals.updates_of(command):
            if key == "messages":
                messages = convert_to_messages(value if isinstance(value, list) else [value])
                ours = [it for it in messages if _belongs_to(it, call)]
                own = next((it for it in ours if isinstance(it, ToolMessage)), own)
                if not (value := [it for it in messages if not _belongs_to(it, call)]):
                    continue
            updates.append((key, value))
        if command.graph is not None:
            # Another graph gets the history that the tool made, which has the call and its answer.
            commands.append(command)
        elif updates or command.goto:
            commands.append(Command(update=updates, goto=command.goto))
    return own, commands


def _belongs_to(message: object, call: ToolCall) -> bool:
    if isinstance(message, AIMessage):
        return any(it["id"] == call["id"] for it in message.tool_calls)
    return isinstance(message, ToolMessage) and message.tool_call_id == call["id"]


def answer(
    call: ToolCall, outcome: ScriptOutcome, channels: Mapping[str, BaseChannel[Any, Any, Any]]
) -> ToolMessage | Command[Any]:
    """The code tool's result, with all that the script's tools returned besides their values."""
    result, text, media, extras = outcome
    media = [*media, *(block for _, block in extras.for_model)]
    message = ToolMessage(
        [{"type": "text", "text": text}, *media] if media else text,
        tool_call_id=call["id"],
        name=call["name"],
        status="success" if result.error is None else "error",
        artifact=extras.for_application or None,
    )
    commands: list[Command[Any]] = extras.for_framework
    if not commands:
        return message
    if leaving := [it for it in commands if it.graph is not None]:
        return leaving[0]
    messages, updates, jumps = [message], list[tuple[str, Any]](), list[Any]()
    for command in commands:
        jumps += command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        for key, value in internals.updates_of(command):
            if key == "messages":
                messages += value
                continue
            if isinstance(channels.get(key), LastValue | EphemeralValue | UntrackedValue):
                # A key with no reducer takes one value in a step, and a script is one step.
                updates = [it for it in updates if it[0] != key]
            updates.append((key, value))
    updates.append(("messages", messages))
    # Other middleware expects a dict, but only a list can have a key twice.
    as_dict = dict(updates)
    return Command(update=as_dict if len(as_dict) == len(updates) else updates, goto=jumps)


def with_visible_media(messages: list[AnyMessage], model: object, tool: str) -> list[AnyMessage]:
    """Chat Completions takes only text from a tool, and nothing between the results of one turn.
    So there the code tool's pictures and files follow those results, in a message of the user's."""

    def has_media(it: AnyMessage) -> bool:
        return isinstance(it, ToolMessage) and it.name == tool and isinstance(it.content, list)

    if not any(map(has_media, messages)) or _takes_media_from_tools(model):
        return messages
    changed, waiting = list[AnyMessage](), list[Any]()
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if isinstance(message, ToolMessage) and has_media(message):
            if media := [it for it in message.content if isinstance(it, dict) and "text" not in it]:
                waiting.append({"type": "text", "text": f"From the call {message.tool_call_id}:"})
                waiting += map(_sendable, media)
            message = message.model_copy(update={"content": str(message.text)})
        changed.append(message)
        if waiting and not isinstance(following, ToolMessage):
            changed.append(HumanMessage(waiting))
            waiting = []
    return changed


def _sendable(block: dict[str, Any]) -> dict[str, Any]:
    if block.get("type") == "file" and "url" in block:
        return {"type": "text", "text": f"This API cannot show you {block['url']}."}
    return block


def _takes_media_from_tools(model: object) -> bool:
    model = getattr(model, "bound", model)
    if hasattr(model, "use_responses_api"):
        # If it is unset the model chooses its API later, and a user's message suits both.
        return bool(model.use_responses_api)
    packages = {it.__module__.partition(".")[0] for it in type(model).__mro__}
    declared = (getattr(model, "profile", None) or {}).get("image_tool_message")
    return declared is not False and packages.isdisjoint(_CHAT_COMPLETIONS_PACKAGES)
