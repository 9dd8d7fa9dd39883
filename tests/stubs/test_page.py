import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "stubs.md"


def test_the_manuals_example_prints_the_stub_that_it_shows(capsys):
    code, shown = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(code, {"__name__": __name__})
    assert capsys.readouterr().out.endswith(f"{shown}```\n")
