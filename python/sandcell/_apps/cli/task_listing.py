"""Agents' tasks, as `sandcell runs tasks` prints them."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from sandcell._apps.cli import record_json
from sandcell._apps.display import brief, seconds, table, when
from sandcell._records.entries import ModelCallRecord, RunSummary, TaskRecord
from sandcell._records.store import Store


def listing(tasks: Sequence[TaskRecord]) -> str:
    rows = (
        (
            task.id,
            when(task.started),
            task.status,
            seconds(task.duration),
            str(len(task.model_calls)),
            _tokens(task.model_calls),
            brief(task.name, 40),
        )
        for task in tasks
    )
    return table(["ID", "STARTED", "STATUS", "TIME", "MODEL CALLS", "TOKENS", "NAME"], rows)


def show(store: Store, id: str, as_json: bool) -> str:
    task = store.task(id)
    runs = store.runs(task=task.id, limit=None)[::-1]
    if as_json:
        return record_json.dumps(
            record_json.of_record(task) | {"runs": list(map(record_json.of_record, runs))}
        )
    rows = (
        (seconds((moment - task.started).total_seconds()), *rest)
        for moment, *rest in sorted(_events(task, runs))
    )
    return f"{listing([task])}\n\n{table(['AT', 'WHAT', 'WHICH', 'TIME', 'RESULT'], rows)}"


def _events(
    task: TaskRecord, runs: Sequence[RunSummary]
) -> Iterator[tuple[datetime, str, str, str, str]]:
    for call in task.model_calls:
        result = brief(call.error, 48) if call.error else _tokens([call])
        yield call.started, "model", brief(call.model, 40), seconds(call.duration), result
    for run in runs:
        yield run.started, "run", run.id, seconds(run.duration), run.verdict
    for milestone in task.milestones:
        yield milestone.time, "milestone", brief(milestone.name, 40), "", ""


def _tokens(calls: Sequence[ModelCallRecord]) -> str:
    read = sum(call.input_tokens or 0 for call in calls)
    written = sum(call.output_tokens or 0 for call in calls)
    return f"{read} in, {written} out" if read or written else ""
