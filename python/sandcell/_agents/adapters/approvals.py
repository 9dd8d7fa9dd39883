"""What a paused script and a framework's flow of approvals tell each other."""

from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from sandcell._core.questions import PendingCall

BEHIND_PAUSE = (
    "Nothing ran, since another script of this turn was waiting for a person's approval. "
    "Send this one again if it is still needed."
)
PAUSE_GONE = (
    "This script was waiting for a person's approval, and no longer is: it has gone on already, "
    "or was cancelled, or waited too long. It was not run again. Tools that it called may have run."
)


class NotRun(Exception):
    """The script did not run. The message is for the model."""


class Decision(NamedTuple):
    """A person's answer to one question."""

    is_approved: bool
    by: str
    reason: str | None = None


class Review(NamedTuple):
    """What a framework brings back to a paused script."""

    asked: list[str]
    """The ids of the questions that it had stored, by which the pause is known."""
    decisions: dict[str, Decision]

    def is_about(self, questions: list[PendingCall]) -> bool:
        return any(it.id in self.asked for it in questions)

    def batches(self) -> list[tuple[dict[str, bool], str | None]]:
        """The answers, with who gave them. The script goes on once each question has an answer,
        which the review queue may have given, so the noes come first."""
        found: dict[tuple[bool, str], dict[str, bool]] = {}
        for id, it in self.decisions.items():
            found.setdefault((it.is_approved, it.by), {})[id] = it.is_approved
        return [(found[key], key[1]) for key in sorted(found)] or [({}, None)]

    def reasons(self, questions: list[PendingCall]) -> str:
        """The script learns only that a call was refused, so the model is told why."""
        found = ((it.tool, self.decisions.get(it.id or "")) for it in questions)
        return "".join(
            f"\nThe person who refused {tool} said: {it.reason}"
            for tool, it in found
            if it and it.reason
        )


def ids_of(questions: list[PendingCall]) -> list[str]:
    return [it.id or "" for it in questions]


def arguments_of(question: PendingCall) -> dict[str, Any]:
    """As JSON has them, since a framework stores and shows them so."""
    arguments: dict[str, Any] = to_jsonable_python(
        question.arguments, bytes_mode="base64", inf_nan_mode="strings", fallback=_in_full
    )
    return arguments


def _in_full(value: Any) -> object:
    """The text of a table or an array leaves out its middle, which a person must see too."""
    for method in ("to_dicts", "to_pylist", "to_dict", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    return repr(value)
