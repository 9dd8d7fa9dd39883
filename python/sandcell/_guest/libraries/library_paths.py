"""Has libraries that open files in native code follow `/data`, `/out` and `/tmp` too.

Without namespaces those paths are not real, and `paths` redirects only Python's own functions.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from ..files import paths
from ..hooks import BuiltinWrapper, replace_function, when_imported

# By module and class, a pattern for the names of the functions that take a file, and the place of
# that argument. A method's first is `self`.
_FUNCTIONS = [
    ("PIL.ImageFont", "FreeTypeFont", "__init__", 1),
    ("cv2", "", "im(read|write)(multi)?", 0),
    ("duckdb", "", "(read|from)_(csv|csv_auto|json|parquet)", 0),
    ("duckdb", "DuckDBPyConnection", "(read|from)_(csv|csv_auto|json|parquet)", 1),
    ("duckdb", "DuckDBPyRelation", "(to|write)_(csv|parquet)", 1),
    ("geopandas", "", "read_(feather|file|parquet)|list_layers", 0),
    ("geopandas", "GeoDataFrame", "to_file", 1),
    ("lxml.etree", "", "parse", 0),
    ("lxml.etree", "_ElementTree", "parse|write|write_c14n", 1),
    ("polars", "", "(read|scan)_(avro|csv|excel|ipc|json|ndjson|parquet)", 0),
    ("polars", "", "read_(ipc|parquet)_(metadata|schema)", 0),
    ("polars", "DataFrame", "write_(avro|csv|ipc|json|ndjson|parquet)", 1),
    ("polars", "LazyFrame", "sink_(csv|ipc|ndjson|parquet)", 1),
    ("pyarrow", "", "(in|out)put_stream|memory_map", 0),
    ("pyarrow.csv", "", "(open|read)_csv", 0),
    ("pyarrow.csv", "", "write_csv", 1),
    ("pyarrow.dataset", "", "dataset", 0),
    ("pyarrow.dataset", "", "write_dataset", 1),
    ("pyarrow.feather", "", "read_(feather|table)", 0),
    ("pyarrow.feather", "", "write_feather", 1),
    ("pyarrow.ipc", "", "(new|open)_(file|stream)", 0),
    ("pyarrow.json", "", "read_json", 0),
    ("pyarrow.orc", "", "read_table", 0),
    ("pyarrow.orc", "ORCFile", "__init__", 1),
    ("pyarrow.orc", "ORCWriter", "__init__", 1),
    ("pyarrow.parquet", "", "read_(metadata|schema|table)", 0),
    ("pyarrow.parquet", "", "write_(table|to_dataset)", 1),
    ("pyarrow.parquet", "ParquetDataset", "__init__", 1),
    ("pyarrow.parquet", "ParquetFile", "__init__", 1),
    ("pyarrow.parquet", "ParquetWriter", "__init__", 1),
    ("pypdfium2", "PdfDocument", "__init__", 1),
    ("scipy.io", "", "mm(info|read|write)", 0),
    ("torch", "", "load", 0),
    ("torch", "", "save", 1),
]
# What these functions call that argument.
_KEYWORDS = {"base_dir", "f", "path", "root_path", "sink", "source", "target", "where"}
_KEYWORDS |= {"file", "file_name", "filename"}


def install() -> None:
    for module, class_name, pattern, place in _FUNCTIONS:
        when_imported(module, functools.partial(_redirect, class_name, pattern, place))
    when_imported("cv2", _redirect_videos)


def _redirect(class_name: str, pattern: str, place: int, module: Any) -> None:
    if not paths.is_redirecting():
        return
    owner = getattr(module, class_name, object) if class_name else module
    for name in [it for it in vars(owner) if re.fullmatch(pattern, it) and owner is not object]:
        replace_function(owner, name, _following(getattr(owner, name), place))


def _following(original: Any, place: int) -> Any:
    @functools.wraps(original)
    def function(*args: object, **kwargs: object) -> object:
        given = [_follow(it) if at == place else it for at, it in enumerate(args)]
        kwargs.update({key: _follow(kwargs[key]) for key in kwargs.keys() & _KEYWORDS})
        return original(*given, **kwargs)

    return function


def _follow(file: object) -> object:
    """Bytes are left alone, since to most of these functions they are a file's content."""
    if type(file) is list:
        return [*map(_follow, file)]
    if isinstance(file, str | os.PathLike) and isinstance(path := os.fspath(file), str):
        return file if (real := paths.follow(path)) == path else real
    return file


class _VideoClass(BuiltinWrapper):
    """OpenCV answers a path that it cannot follow with an empty video, and no error."""

    def __call__(self, *args: object, **kwargs: object) -> object:
        return _following(self.__wrapped__, 0)(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)

    def __instancecheck__(self, value: object) -> bool:
        kind: Any = self.__wrapped__
        return isinstance(value, kind)


def _redirect_videos(cv2: Any) -> None:
    for name in ("VideoCapture", "VideoWriter") if paths.is_redirecting() else ():
        setattr(cv2, name, _VideoClass(getattr(cv2, name)))
