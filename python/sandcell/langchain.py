"""Code execution for LangChain: `create_agent(..., middleware=[CodeModeMiddleware()])`.

Put it last in the list, and make one for each agent. Scripts get the tools that the other
middleware leave. Each of a script's calls is shown to their `after_model` hooks as if the model had
made it, and then goes through their `wrap_tool_call`. So human review, call limits and redaction
hold. What those hooks count is kept for the invocation's scripts, and not written to the thread.

Tools with `return_direct`, and those annotated to return a `Command`, stay ordinary. If another
returns a `Command`, the script gets its message's content, and the script's later calls see the
updated state.

A tool's artifact arrives in the `artifact` of the script's message, and its `Command` reaches the
graph when the script ends. Pictures and files in an error's message go to the model.

With `conversation=`, a script pauses at a tool in `HumanInTheLoopMiddleware`'s `interrupt_on`, and
under an `ask` rule. Its calls are then an interrupt in that middleware's form, which needs a
checkpointer. In a subgraph, answer a script's second and later interrupts by their ids. With
`conversation=True`, an agent that a tool calls gets a conversation for that call.
"""

from sandcell._base import extras as _extras

with _extras.needed("langchain"):
    from sandcell._agents.adapters.langchain import CodeModeMiddleware

__all__ = ["CodeModeMiddleware"]
