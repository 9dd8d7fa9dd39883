"""Code execution for Pydantic AI: `Agent(..., capabilities=[CodeMode()])`.

It wraps every toolset, MCP servers included. A script's call goes through the agent's tool manager,
so `RunContext`, validators, `prepare`, hooks, `sequential` and `tool_calls_limit` apply.

- `direct=` takes any tool selector: names, metadata, or a function of `(ctx, tool_def)`. Output
  tools, external tools and those with `defer_loading` always stay ordinary.
- A tool's exception goes to the script, and does not end the run. `ModelRetry` counts against the
  tool's retries if the script then fails.
- Of a `ToolReturn` the script gets `return_value`. If its `metadata` has chunks for a UI adapter,
  the `metadata` of `run_code` is a list: the dict by tool, and then those chunks.
- A `HandleDeferredToolCalls` capability answers approvals within the script, and its refusal is
  final. Its time counts against `Limits.seconds`, unlike an approver's.
- `Limits.concurrency` bounds a script's overlapping calls, in place of the agent's own limit.
- A reply passes the output validators.

A `ToolReturn`'s `content` and `tools` reach the model as they would without a script, and its
`metadata` arrives in that of `run_code`.

With `conversation=`, a script pauses at a tool with `requires_approval`, at one that raises
`ApprovalRequired`, and under an `ask` rule. Its calls are then the `approvals` of a
`DeferredToolRequests` output, and `answered_by` goes to the audit log. The event stream announces
the waiting call as `run_code`, and an approval of that answers nothing. A UI adapter's client
therefore never sees the script's calls, so with one, put the tools that need approval in `direct=`.
"""

from sandcell._base import extras as _extras

with _extras.needed("pydantic-ai"):
    from sandcell._agents.adapters.pydantic_ai import CodeMode

__all__ = ["CodeMode"]
