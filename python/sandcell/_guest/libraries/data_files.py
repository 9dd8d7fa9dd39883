"""Lets libraries open the files in a read-only mount in the way that scripts usually ask them to.

Unless told otherwise, SQLite and DuckDB want to write to or beside a database even to read it.
"""

from __future__ import annotations

import functools
import os
from typing import Any

from .. import notices
from ..files import paths
from ..hooks import when_imported

_SQLITE_MAGIC = b"SQLite format 3\0"
# The byte of an SQLite file's header that is 2 if the database has a write-ahead log.
_SQLITE_FORMAT = 18
_BESIDE = ("wal", "shm")
_NO_LOG = (
    "The database {!r} is mounted without its write-ahead log. If a program has it open, its "
    "latest rows and tables may be missing here. Tell the user, who can mount its folder instead."
)
_NO_NLTK_DATA = (
    "NLTK's data {!r} is not installed, and nltk.download works only if the policy allows its "
    "host. The application can mount the data as nltk_data. These need none: wordpunct_tokenize, "
    "word_tokenize(text, preserve_line=True), PunktSentenceTokenizer(), PorterStemmer, FreqDist."
)


def install() -> None:
    when_imported("_sqlite3", _read_sqlite)
    when_imported("duckdb", _read_duckdb)
    when_imported("nltk.data", _find_nltk_data)


def _read_only_file(name: object) -> str | None:
    """The real path of the file that `name` names, if it exists and a cell cannot write to it."""
    if not isinstance(name, str | bytes | os.PathLike) or not os.path.isfile(name):
        return None
    real = os.path.realpath(os.fsdecode(name))
    # `access` knows of read-only mounts, but not of Landlock. Opening the file to find out would,
    # on closing it, drop the locks of every connection to it.
    return None if os.access(real, os.W_OK) and paths.may_be_writable(real) else real


def _follow(database: object) -> object:
    """The real name of a database in /data, /out or /tmp, which may be given as a `file:` URI."""
    name = os.fspath(database) if isinstance(database, os.PathLike) else database
    if not isinstance(name, str):
        return database
    scheme = next(it for it in ("file://", "file:", "") if name.startswith(it))
    return scheme + paths.follow(name.removeprefix(scheme))


def _read_sqlite(module: Any) -> None:
    original = module.connect

    @functools.wraps(original)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        database = _follow(database)
        file = _unindexed_log(database, kwargs.get("uri", False))
        if file is None:
            return original(database, *args, **kwargs)
        from urllib.parse import quote

        # The index of the log is normally a file that all connections share. With no locks and
        # in exclusive mode, SQLite keeps it in memory. That needs a log to exist.
        alone = paths.mount_of_file(file)
        how = "vfs=unix-none" if not alone and os.path.exists(f"{file}-wal") else "immutable=1"
        if alone:
            notices.tell(_NO_LOG.format(alone))
        uri = f"file:{quote(os.fsencode(file))}?mode=ro&{how}"
        connection = original(uri, *args, **{**kwargs, "uri": True})
        connection.execute("pragma locking_mode=exclusive").close()
        return connection

    module.connect = connect


def _unindexed_log(database: object, is_uri: bool) -> str | None:
    """The database's path, if SQLite would have to make its log's index and cannot."""
    if is_uri and isinstance(database, str) and database.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        database = unquote(urlsplit(database).path)
    file = _read_only_file(database)
    if file is None:
        return None
    # Without namespaces, a cell sees the names beside a mounted file, but cannot open them.
    if not paths.mount_of_file(file) and all(os.path.exists(f"{file}-{it}") for it in _BESIDE):
        return None
    try:
        with open(file, "rb") as content:
            header = content.read(_SQLITE_FORMAT + 1)
    except OSError:
        return None
    return file if header.startswith(_SQLITE_MAGIC) and header[_SQLITE_FORMAT:] == b"\2" else None


def _read_duckdb(duckdb: Any) -> None:
    original = duckdb.connect

    @functools.wraps(original)
    def connect(database: Any = ":memory:", read_only: bool = False, *args: Any, **kw: Any) -> Any:
        database = _follow(database)
        # DuckDB opens a CSV or Parquet file as a database in memory, which cannot be read-only.
        if not read_only and (file := _read_only_file(database)):
            with open(file, "rb") as content:
                header = content.read(len(_SQLITE_MAGIC))
            read_only = header[8:12] == b"DUCK" or header == _SQLITE_MAGIC
        return original(database, read_only, *args, **kw)

    duckdb.connect = connect


def _find_nltk_data(data: Any) -> None:
    """A mount named nltk_data takes the place of the downloads that a cell may not make."""
    original = data.find

    @functools.wraps(original)
    def find(resource_name: str, *args: object, **kwargs: object) -> object:
        # NLTK opens only what lies beneath its folders, so it needs the mount's real path.
        if (mount := paths.follow("/nltk_data")) not in data.path:
            data.path.append(mount)
        try:
            return original(resource_name, *args, **kwargs)
        except LookupError:
            raise LookupError(_NO_NLTK_DATA.format(resource_name)) from None

    data.find = find
