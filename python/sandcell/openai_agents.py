"""Code execution for the OpenAI Agents SDK: `CodeAgent` in place of `Agent`.

`CodeAgent` is an `Agent` that also takes `pool=`, `direct=` and the code tool's arguments. Its
function tools and those of its MCP servers go into scripts. Hosted tools and handoffs stay as they
are, and rules do not apply to them. `tools=` may also hold plain functions and imported tools,
which only scripts get. Prefer those for an MCP server: the SDK passes on neither its result schemas
nor which results are errors.

`is_enabled`, `needs_approval`, guardrails, timeouts and the agent's hooks apply to a script's
calls, which go through the SDK's own executor and appear in its traces. The run's `hooks=` see only
`run_code`. A guardrail's rejection is a `PermissionError`. A tripwire ends the run, whatever the
script catches. A failed tool raises what its `failure_error_function` says.

A reply ends a turn before the provider has been sent the script's result. If the next turn gives
`previous_response_id` to this agent, the result and the reply are sent then; another process first
asks the provider which call is open. If the next turn may start with some other agent, pass
`auto_previous_response_id=True` from the first turn on. With that, `previous_response_id` or
`conversation_id`, a drafted reply is not sent, and the model answers itself.

A small model may call a script's function as if it were a tool, which by default ends the run.
`RunConfig(tool_not_found_behavior="return_error_to_model")` lets it try again.

A tool's `custom_data` arrives in that of the output item. The SDK has no form for a sound, so the
model is only told of one.

With `conversation=`, a script pauses at a tool with `needs_approval` and under an `ask` rule. Its
calls are then the result's `interruptions`. `always_approve` covers only the one call.
"""

from sandcell._base import extras as _extras

with _extras.needed("openai-agents"):
    from sandcell._agents.adapters.openai_agents import CodeAgent

__all__ = ["CodeAgent"]
