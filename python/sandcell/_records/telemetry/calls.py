"""The spans of one run's tool calls, HTTP requests and waits for approval.

A tool's span starts when the host is handed the call, so that the tool's own spans nest under it,
and ends with the answer. The others are made from the run's record when it ends.
"""

import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from opentelemetry import trace

from sandcell import _native
from sandcell._records.telemetry import content, requests, signals
from sandcell._records.telemetry.signals import fail, inside
from sandcell._records.traces import AnswerCall, framework_has_tool_spans, tool_spans
from sandcell._tools.tool import Tool, unpack_arguments


class CallSpans:
    def __init__(self, run: trace.Span, tools: Sequence[Tool]) -> None:
        self._parent, self._tools = trace.set_span_in_context(run), tools
        self._open: dict[int, tuple[trace.Span, int]] = {}
        self._handed_over: set[int] = set()
        self._results: dict[int, str] = {}
        self._by_framework = framework_has_tool_spans.get()
        self._lock = threading.Lock()
        self.with_content = run.is_recording() and content.wanted()

    def answer(self, answer: AnswerCall, call: _native.Call) -> Awaitable[None] | None:
        """Has `answer` take the call inside the call's span."""
        now = time.time_ns()
        # A call comes a second time if its tool has said that it needs approval.
        span, _ = self._open[call.id] = self._open.get(call.id) or (
            self._tool_span(self._tools[call.tool].name, call.id, now),
            now,
        )
        self._handed_over.add(call.id)
        # A tool may run scripts of its own, of which the framework knows nothing.
        with inside(span), tool_spans(by_framework=False):
            return answer(cast(_native.Call, _WatchedCall(call, self)))

    def returned(self, id: int, result: str) -> None:
        self._results[id] = result

    def end_if_closed(self, call: _native.Call) -> None:
        # Without the lock the run could end, and be exported, with this span still on its way.
        with self._lock:
            if call.id in self._open and (record := call.record()) is not None:
                self._end(*self._open.pop(call.id), record)

    def close(self, outcome: _native.Outcome | None) -> None:
        with self._lock:
            records = (
                () if outcome is None else map(outcome.timed_call, range(outcome.call_count()))
            )
            for record in filter(None, records):
                if record.id in self._open:
                    self._end(*self._open.pop(record.id), record)
                elif record.id not in self._handed_over:
                    self._end(self._span_from_record(record), record.time[0], record)
            # The session was closed under these, and left no record.
            while self._open:
                _, (span, _) = self._open.popitem()
                _conclude(span, "unknown", None)
                span.end()

    def _tool_span(self, name: str, id: int, start: int) -> trace.Span:
        attributes = _identity(name, id)
        operation = "sandcell.call" if self._by_framework else "execute_tool"
        if not self._by_framework:
            attributes |= {"gen_ai.operation.name": operation, "gen_ai.tool.type": "function"}
        title = f"{operation} {attributes['gen_ai.tool.name']}"
        return signals.tracer.start_span(
            title, self._parent, attributes=attributes, start_time=start
        )

    def _span_from_record(self, record: _native.TimedCall) -> trace.Span:
        if record.request is None:
            return self._tool_span(record.tool, record.id, record.time[0])
        name, attributes = requests.describe(*record.request)
        kind, status = trace.SpanKind.CLIENT, record.request[2]
        span = signals.tracer.start_span(
            name, self._parent, kind, attributes, start_time=record.time[0]
        )
        if status is not None and status >= 400:
            fail(span, str(status))
        return span

    def _end(self, span: trace.Span, started: int, record: _native.TimedCall) -> None:
        if record.approval is not None:
            signals.tracer.start_span(
                "sandcell.approval",
                self._parent,
                attributes=_identity(record.tool, record.id)
                | {"sandcell.call.outcome": record.outcome},
                start_time=record.approval[0],
            ).end(record.approval[1])
        if self.with_content and record.request is None:
            span.set_attribute("gen_ai.tool.call.arguments", self._arguments(record))
        if (result := self._results.pop(record.id, None)) and record.outcome == "ok":
            span.set_attribute("gen_ai.tool.call.result", result)
        _conclude(span, record.outcome, record.error)
        span.end(max(started, record.time[1]))

    def _arguments(self, record: _native.TimedCall) -> str:
        """By name, so that a secret is known for one however it was passed."""
        if record.arguments is None:
            return content.TOO_LARGE
        tool = next((it for it in reversed(self._tools) if it.name == record.tool), None)
        try:
            args, kwargs = unpack_arguments(_native.Store.decode(record.arguments))
            return content.of_value(tool.parameters.name(args, kwargs) if tool else kwargs)
        except (TypeError, ValueError):
            return content.UNREADABLE


def _identity(tool: str, id: int) -> dict[str, str]:
    return {"gen_ai.tool.name": content.label(tool), "gen_ai.tool.call.id": f"{id:016x}"}


def _conclude(span: trace.Span, outcome: str, error: str | None) -> None:
    span.set_attribute("sandcell.call.outcome", outcome)
    if outcome in ("error", "refused", "unknown"):
        fail(span, error.partition(":")[0] if error else outcome, error)


class _WatchedCall:
    """Stands in for a call, and ends its span once a use of it has closed it."""

    def __init__(self, call: _native.Call, spans: CallSpans) -> None:
        self._call, self._spans = call, spans
        self.id, self.tool, self.must_bind = call.id, call.tool, call.must_bind
        self.arguments, self.is_quick_to_decode = call.arguments, call.is_quick_to_decode

    def returned(self, value: object) -> None:
        # First, since the run may end as soon as it has the answer.
        if self._spans.with_content:
            self._spans.returned(self.id, content.of_value(value))
        self._call.returned(value)
        self._spans.end_if_closed(self._call)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def method(*args: object) -> Any:
            answer = getattr(self._call, name)(*args)
            self._spans.end_if_closed(self._call)
            return answer

        return method
