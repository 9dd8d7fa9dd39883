"""What a tool takes and gives, in JSON Schema, whatever its source."""

from sandcell._tools import Tool


def for_check(tools: list[Tool], named: list[tuple[int, str, str]]) -> str:
    """The contracts of the tools that a script names, each given by index, alias and mode."""
    return "{}"
