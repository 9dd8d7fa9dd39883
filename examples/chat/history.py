"""What any chat service keeps for itself: each turn's messages, and the files that it has shown."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._query("CREATE TABLE IF NOT EXISTS files (id PRIMARY KEY, kind, data)")
        self._query(
            "CREATE TABLE IF NOT EXISTS turns"
            " (chat, number, messages, last_run, PRIMARY KEY (chat, number))"
        )

    def messages(self, chat: str) -> list[ModelMessage]:
        turns = self._query("SELECT messages FROM turns WHERE chat = ? ORDER BY number", chat)
        return [it for (turn,) in turns for it in ModelMessagesTypeAdapter.validate_json(turn)]

    def add_turn(self, chat: str, messages: list[ModelMessage], runs: list[str]) -> int:
        """Returns the turn's number. `runs` are the ids of its scripts in sandcell's store."""
        [(number,)] = self._query(
            "INSERT INTO turns SELECT ?1, count(*) + 1, ?2, ?3 FROM turns WHERE chat = ?1"
            " RETURNING number",
            chat,
            ModelMessagesTypeAdapter.dump_json(messages),
            runs[-1] if runs else None,
        )
        return number

    def last_run(self, chat: str, turn: int) -> str | None:
        """The last script that had run by the end of that turn."""
        turns = self._query(
            "SELECT last_run FROM turns WHERE chat = ? AND number <= ? ORDER BY number", chat, turn
        )
        runs = [run for (run,) in turns if run]
        return runs[-1] if runs and len(turns) == turn else None

    def branch(self, chat: str, new: str, turn: int) -> None:
        self._query(
            "INSERT INTO turns SELECT ?, number, messages, last_run FROM turns"
            " WHERE chat = ? AND number <= ?",
            new,
            chat,
            turn,
        )

    def add_file(self, kind: str, data: bytes) -> str:
        self._query("INSERT INTO files VALUES (?, ?, ?)", id := secrets.token_hex(16), kind, data)
        return id

    def file(self, id: str) -> tuple[str, bytes] | None:
        return next(iter(self._query("SELECT kind, data FROM files WHERE id = ?", id)), None)

    def _query(self, statement: str, *values: object) -> list[tuple]:
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            return database.execute(statement, values).fetchall()
