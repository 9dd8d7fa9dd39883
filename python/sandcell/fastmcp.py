"""Code execution for FastMCP: `FastMCP(..., transforms=[CodeMode()])`."""

from sandcell import _extras

with _extras.needed("fastmcp"):
    from sandcell._adapters.fastmcp import CodeMode, SandboxProvider

__all__ = ["CodeMode", "SandboxProvider"]
