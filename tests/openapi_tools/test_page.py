"""What docs/openapi.md shows works."""

import re
from pathlib import Path

SHOP = """
openapi: 3.1.0
servers: [{url: "URL"}]
paths:
  /orders:
    get: {operationId: list_orders, parameters: [{name: status, in: query}]}
"""


def test_the_program_runs(api, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "openapi.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_TOKEN", "token")
    Path("shop.yaml").write_text(SHOP.replace("URL", api.url))
    api.answers.append((200, {}, [{}] * 37))
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert "37" in capsys.readouterr().out
    assert api.seen[0].headers["authorization"] == "Bearer token"
