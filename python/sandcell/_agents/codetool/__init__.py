"""The one tool that an agent gets."""

from sandcell._agents.codetool.async_tool import AsyncCodeTool
from sandcell._agents.codetool.base import CodeToolOptions
from sandcell._agents.codetool.tool import CodeTool

__all__ = ["AsyncCodeTool", "CodeTool", "CodeToolOptions"]
