"""Code execution for FastMCP: `FastMCP(..., transforms=[CodeMode()])`."""

from sandcell._adapters import extra

with extra("fastmcp"):
    from sandcell._adapters.fastmcp import CodeMode, SandboxProvider

__all__ = ["CodeMode", "SandboxProvider"]
