"""The first rows of Parquet files and workbooks. A few bytes of one can unpack to gigabytes, so
they are read in a cell, like the code that wrote the file."""

import functools
import json
import threading
from typing import Any

from sandcell._apps.page import tables
from sandcell._base.errors import Error
from sandcell._base.policy import Limits, Policy
from sandcell._core.pool import Pool

SUFFIXES = ("ods", "parquet", "xls", "xlsb", "xlsm", "xlsx")

_POLICY = Policy(limits=Limits(seconds=20, memory="512MiB", value="32MiB"))
_SCRIPT = """
import pathlib, sys
pathlib.Path("file").write_bytes(content)
native = sys.modules["_sandcell._guest._native"]
found = None
if hasattr(native, "sheets"):
    found = "null" if suffix == "parquet" else native.sheets("file", bounds)
    # This reads what is no workbook, or says what is wrong with it.
    found = native.preview("file", suffix, bounds) if found == "null" else found
found
"""
_one_at_a_time = threading.Lock()


def preview(suffix: str, content: bytes) -> dict[str, Any]:
    try:
        with _one_at_a_time:
            return _read(suffix, content)
    # A malicious file could make its reader return anything.
    except (Error, LookupError, RecursionError, TypeError, ValueError, tables.Unreadable) as error:
        return {"note": f"It cannot be previewed: {str(error)[:500]}"}


@functools.lru_cache(8)
def _read(suffix: str, content: bytes) -> dict[str, Any]:
    with Pool() as pool, pool.session(policy=_POLICY) as session:
        inputs = {"content": content, "suffix": suffix, "bounds": tables.BOUNDS}
        answer = session.run(_SCRIPT, inputs=inputs).value
    if answer is None:
        raise tables.Unreadable("the server runs a version of sandcell that has no reader for it")
    found = json.loads(answer)
    if "sheets" in found:
        shown, more = map(tables.of_sheet, found["sheets"][: tables.MAX_SHEETS]), found["more"]
    elif found["problem"]:
        raise tables.Unreadable(found["problem"])
    else:
        shown = map(tables.for_page, found["tables"][: tables.MAX_SHEETS])
        more = found["more_tables"]
    return _with_count(list(shown), int(more))


def _with_count(shown: list[tables.Table], more: int) -> dict[str, Any]:
    count = len(shown) + more
    note = f"These are the first {len(shown)} of its {count} sheets." if count > len(shown) else ""
    return {"tables": shown, "note": note}
