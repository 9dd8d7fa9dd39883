"""Code execution for smolagents: this `CodeAgent` in place of theirs."""

from sandcell import _extras

with _extras.needed("smolagents"):
    from sandcell._adapters.smolagents import CodeAgent

__all__ = ["CodeAgent"]
