"""What a model is told and shown of a script's result."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sandcell._agents.adapters.extras import MAX_FOR_MODEL, Extras
from sandcell._agents.adapters.media import ToolMedia, attachments, displayed
from sandcell._core.files import Image
from sandcell._core.result import Result

_REPLY_NOT_SENT = "\nYour reply was not sent. Give your answer now."


class ScriptOutcome(NamedTuple):
    result: Result
    text: str
    """What the model is told."""
    media: list[Any]
    """The pictures and files that the model is shown, in the framework's own form."""
    extras: Extras


class Presenter(NamedTuple):
    """Puts results in a framework's forms. Its parts are those of an `AgentRun`."""

    media: ToolMedia
    picture: Callable[[Image], Any]
    attachment: Callable[[dict[str, Any]], Any]

    def outcome(
        self, result: Result, drafted: str | None, extras: Extras, remark: str
    ) -> ScriptOutcome:
        """`drafted` is the reply that came with the script. `remark` follows the result's text."""
        text, (media, unsent) = result.text + remark, self._shown(result, extras)
        if unsent:
            text += f"\nYou cannot be shown {', '.join(sorted(unsent)[:5])} here. "
            text += "The user gets the files that are in out/."
        if extras.media and not (media or extras.for_model or result.error):
            counts = ", ".join(f"{count} from {tool}" for tool, count in extras.media.items())
            text += f"\nPictures or files not shown: {counts}. To see one, end a script with it."
        if extras.left_out:
            text += (
                f"\nOnly the first {MAX_FOR_MODEL} attachments of its tools are shown; "
                f"{extras.left_out} more were left out."
            )
        is_drafted = (drafted or "").strip() not in ("", "null")
        if is_drafted and result.error is None and result.reply is None:
            text += _REPLY_NOT_SENT
        return ScriptOutcome(result, text, media, extras)

    def _shown(self, result: Result, extras: Extras) -> tuple[list[Any], set[str]]:
        """The script's images, and the tools' links and files that it displayed or ended with.
        Then come the types of those for which the framework has no form."""
        shown = [self.media.original(it.data) or self.picture(it) for it in result.images]
        # The cell shows the pictures in a value itself, unless it has no library to read them.
        value = [*files, result.value] if (files := displayed(result.files)) else result.value
        others, unsent = self.media.within(value, pictures=not shown), set()
        for plain in (it for it in attachments(value) if self.media.original(it) is None):
            if (converted := self.attachment(plain)) is None:
                unsent.add(plain["mimeType"])
            else:
                others.append(converted)
        extras.left_out += len(others[MAX_FOR_MODEL:])
        return shown + others[:MAX_FOR_MODEL], unsent
