"""Code execution for Pydantic AI: `Agent(..., capabilities=[CodeMode()])`."""

from sandcell._adapters import extra

with extra("pydantic-ai"):
    from sandcell._adapters.pydantic_ai import CodeMode

__all__ = ["CodeMode"]
