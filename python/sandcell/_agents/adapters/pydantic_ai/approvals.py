"""Shows a paused script's calls as deferred tool calls, and takes the answers back to it.

The framework can defer only a call that the model made, so it is `run_code` that waits. The run's
output has the script's own calls in its place, and their answers become an approval of `run_code`.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
)

from sandcell._agents.adapters.approvals import Decision, arguments_of, ids_of
from sandcell._base.errors import UsageError
from sandcell._core.questions import PendingCall

_SEPARATOR = "/sandcell-"
_PAUSED, _ANSWERS = "sandcell_paused", "sandcell_answers"


class Answers(NamedTuple):
    """The metadata of an approval of `run_code` that stands for answers to its questions."""

    decisions: dict[str, Decision]


def requests_for(
    call_id: str, questions: list[PendingCall], remarks: list[tuple[ToolCallPart, Any]]
) -> DeferredToolRequests:
    """`remarks` has the metadata with which tools asked for approval, each after its call."""
    calls = [
        ToolCallPart(it.tool, arguments_of(it), f"{call_id}{_SEPARATOR}{it.id}") for it in questions
    ]
    arguments = {it.tool_call_id: it.args_as_dict() for it in calls}
    metadata = {
        call.tool_call_id: remark
        for call in calls
        for asked, remark in remarks
        if asked.tool_name == call.tool_name
        and asked.args_as_dict().items() <= call.args_as_dict().items()
    }
    return DeferredToolRequests(approvals=calls, metadata=metadata, validated_args=arguments)


def show_inner_calls(output: object, paused: dict[str, DeferredToolRequests]) -> None:
    if not isinstance(output, DeferredToolRequests):
        return
    approvals = []
    for call in output.approvals:
        if (inner := paused.get(call.tool_call_id)) is None:
            approvals.append(call)
            continue
        approvals += inner.approvals
        output.validated_args.pop(call.tool_call_id, None)
        output.validated_args.update(inner.validated_args)
        output.metadata.update(inner.metadata)
    output.approvals = approvals


def for_outer_calls(results: DeferredToolResults) -> DeferredToolResults:
    """The results, with an approval of `run_code` in place of the answers to its questions."""
    answers = answers_in(results)
    if not answers:
        return results
    approvals = {id: it for id, it in results.approvals.items() if _SEPARATOR not in id}
    return replace(
        results,
        approvals=approvals | dict.fromkeys(answers, True),
        metadata=results.metadata | {id: {_ANSWERS: it} for id, it in answers.items()},
        answered_by={id: it for id, it in results.answered_by.items() if _SEPARATOR not in id},
    )


def answers_in(results: DeferredToolResults) -> dict[str, Answers]:
    """By the id of the call of `run_code`."""
    found: dict[str, Answers] = {}
    for id, result in results.to_tool_call_results().items():
        outer, is_inner, question = id.rpartition(_SEPARATOR)
        if not is_inner:
            continue
        if isinstance(result, ToolApproved) and result.override_args is not None:
            raise UsageError(
                "a script's call cannot be given other arguments, so nothing ran; approve it as it "
                "is, or deny it with a message that says what to change"
            )
        is_explained = isinstance(result, ToolDenied) and result != ToolDenied()
        found.setdefault(outer, Answers({})).decisions[question] = Decision(
            isinstance(result, ToolApproved),
            results.answered_by.get(id) or "Pydantic AI",
            getattr(result, "message", None) if is_explained else None,
        )
    return found


def decisions_in(metadata: object) -> dict[str, Decision]:
    """Those that `for_outer_calls` has put in a call's metadata."""
    answers = metadata.get(_ANSWERS) if isinstance(metadata, dict) else None
    return answers.decisions if isinstance(answers, Answers) else {}


def note_pause(response: ModelResponse, call_id: str, questions: list[PendingCall]) -> None:
    """A run that gets this history with no answers makes the call again, which must not start the
    script again."""
    metadata: dict[str, Any] = response.metadata or {}
    paused = {**metadata.get(_PAUSED, {}), call_id: ids_of(questions)}
    response.metadata = metadata | {_PAUSED: paused}


def noted_pause(response: ModelResponse, call_id: str) -> list[str]:
    return list((response.metadata or {}).get(_PAUSED, {}).get(call_id, ()))
