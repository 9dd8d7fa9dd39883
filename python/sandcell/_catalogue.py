"""A set of tools as a model meets it: as stubs, or past a size, as groups that it can search."""

from sandcell import _native
from sandcell._tools import Tool


class Catalogue:
    def __init__(self, tools: list[Tool]) -> None:
        """`tools` are sorted by name."""
        self.tools = tools
        self.aliases = _native.aliases([tool.name for tool in tools])
        self.listing = "\n".join(
            f"def {alias}{tool.parameters}" for alias, tool in zip(self.aliases, tools, strict=True)
        )
        self.helpers: list[Tool] = []
