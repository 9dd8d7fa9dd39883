"""Code execution for smolagents: this `CodeAgent` in place of theirs."""

from sandcell._adapters import extra

with extra("smolagents"):
    from sandcell._adapters.smolagents import CodeAgent

__all__ = ["CodeAgent"]
