"""Code execution for the OpenAI Agents SDK: `CodeAgent` in place of `Agent`."""

from sandcell import _extras

with _extras.needed("openai-agents"):
    from sandcell._adapters.openai_agents import CodeAgent

__all__ = ["CodeAgent"]
