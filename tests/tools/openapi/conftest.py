"""An API on loopback that records what it is sent."""

import json
from types import SimpleNamespace

import pytest

from sandcell.openapi import OpenAPITools
from tests.support import loopback


class Handler(loopback.Handler):
    def serve(self, body):
        seen = SimpleNamespace(
            method=self.command, target=self.path, headers=self.headers, body=body
        )
        self.server.seen.append(seen)
        answer = self.server.answers.pop(0) if self.server.answers else (200, {}, {"ok": True})
        status, headers, body = answer(seen) if callable(answer) else answer
        if not isinstance(body, bytes):
            headers, body = (
                {"Content-Type": "application/json"} | headers,
                json.dumps(body).encode(),
            )
        self.reply(body, status, **headers)


def serving():
    return loopback.serving(Handler, answers=[])


@pytest.fixture
def api():
    with serving() as server:
        yield server


@pytest.fixture
def elsewhere():
    with serving() as server:
        yield server


@pytest.fixture
def load(api):
    def load(paths, components=None, **options):
        spec = {"openapi": "3.1.0", "paths": paths, "components": components or {}}
        return OpenAPITools(spec, **{"base_url": f"{api.url}/v1/"} | options)

    return load


@pytest.fixture
def attempt(any_pool):
    """What a script gets from a call: its value, or its exception's name and message."""

    def attempt(tools, call, **inputs):
        code = f"try:\n    return await {call}\nexcept Exception as e:\n"
        code += "    return f'{type(e).__name__}: {e}'"
        with any_pool.session(tools=tools, approver=lambda _: True) as session:
            return session.run(code, inputs=inputs).value

    return attempt
