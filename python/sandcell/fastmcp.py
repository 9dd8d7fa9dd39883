"""Code execution for FastMCP: `FastMCP(..., transforms=[CodeMode()])`.

Clients see `run_code`, with the stubs of the tools that each may use. A script's calls pass the
server's middleware and authorization, and their results arrive as those of `sandcell.mcp` do.
Mounts and rules are described with the `code` argument. The files that a script writes come back as
links to resources, which last for the latest 100 scripts that wrote any, or 1 GiB.

Every script has a new session, unless there is a `conversation=`, whose calls take turns.
`conversation=True` takes the client's MCP session, or over stdio the process. Over HTTP, revision
2026-07-28 has no session. The server sees no model, so only scripts are recorded.

Pictures and files beside a tool's structured content or error reach the client, and its `meta`
arrives in `meta["sandcell/tools"]`.

To keep FastMCP's own `CodeMode` and its discovery tools, give it
`sandbox_provider=sandcell.fastmcp.SandboxProvider()`. Those scripts reach every tool through
`call_tool`, so the provider has no stubs, and refuses a policy with rules for the server's tools.
"""

from sandcell._base import extras as _extras

with _extras.needed("fastmcp"):
    from sandcell._agents.adapters.fastmcp import CodeMode, SandboxProvider

__all__ = ["CodeMode", "SandboxProvider"]
