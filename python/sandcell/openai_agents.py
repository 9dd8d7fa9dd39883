"""Code execution for the OpenAI Agents SDK: `CodeAgent` in place of `Agent`."""

from sandcell._adapters import extra

with extra("openai-agents"):
    from sandcell._adapters.openai_agents import CodeAgent

__all__ = ["CodeAgent"]
