"""Code execution for Pydantic AI: `Agent(..., capabilities=[CodeMode()])`."""

from sandcell import _extras

with _extras.needed("pydantic-ai"):
    from sandcell._adapters.pydantic_ai import CodeMode

__all__ = ["CodeMode"]
