"""The store's tasks and runs, as the page needs them."""

import time
from typing import Any, TypeAlias

from sandcell import _native
from sandcell._apps.display import tool_style
from sandcell._apps.page import exchanges, previews, values
from sandcell._base.errors import StoreError
from sandcell._records.store import Store

Record: TypeAlias = dict[str, Any]

_MAX_SOURCES = 1000


class Views:
    def __init__(self, store: Store) -> None:
        self._store, self._queries = store._native, _native.Views(store._native)
        self.pulse, self.tools = self._queries.pulse, self._queries.tools_called

    def history(self, words: str, outcome: str | None, tool: str | None, key: int | None) -> Record:
        return _now() | self._queries.history(words, outcome, tool, key)

    def timeline(self, is_task: bool, id: str) -> Record:
        return self._queries.timeline(is_task, id) | _now()

    def run(self, id: str) -> Record:
        run = self._queries.run_alone(id)
        for name in ("inputs", "value"):
            run[name] = values.recorded(run[name], run.pop(f"{name}_size"))
        for kind in ("file", "figure"):
            for position, file in enumerate(run[f"{kind}s"]):
                file.update(name=_name(file), path=f"{kind}/{run['id']}/{position}")
        return _now() | run | {"tool_style": tool_style(run["policy"])}

    def sources(self, id: str) -> Record:
        run = self._store.run(id)
        return {
            "files": run["sources"][:_MAX_SOURCES],
            "more": len(run["sources"][_MAX_SOURCES:]),
            "notes": run["source_notes"],
            "python": run["python"],
            "packages": sorted(run["packages"].items()),
            "verifier": run["verifier"],
        }

    def call(self, run: str, position: int) -> Record:
        it = self._queries.call_at(run, position)
        sent, got = (it["arguments"], it["arguments_size"]), (it["result"], it["result_size"])
        request = it["is_request"] and exchanges.request(*sent)
        response = it["is_request"] and exchanges.response(*got)
        return it | {
            "arguments": request or values.call(it["tool"], *sent),
            "result": response or values.recorded(*got),
        }

    def preview(self, kind: str, run: str, position: int) -> Record:
        file = self._queries.file_at(kind == "figure", run, position)
        name, content = _name(file), file["content"]
        about = {"name": name, "size": file["size"], "sha256": file["sha256"]}
        return about | {"kept": content is not None} | previews.of(name, content)

    def content(self, kind: str, run: str, position: int) -> tuple[str, bytes]:
        file = self._queries.file_at(kind == "figure", run, position)
        if file["content"] is None:
            raise StoreError(f"the store has only the size and hash of {_name(file)!r}")
        return _name(file), file["content"]


def _name(file: Record) -> str:
    path: bytes = file["path"]
    return path.decode(errors="backslashreplace")


def _now() -> Record:
    return {"now": time.time_ns() // 1000}
