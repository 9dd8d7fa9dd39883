"""Code execution for smolagents: this `CodeAgent` in place of theirs.

`CodeAgent` is the framework's, with a `PythonExecutor` that runs in a cell. It also takes `pool=`
and the code tool's arguments, and plain functions among its tools. Any installed package can be
imported. Tools and managed agents are called without `await`; with `tool_style="async"` they can
overlap. `additional_args` become variables. PIL images reach a script as PNG bytes. A picture or a
figure that it passes to a tool or to `final_answer` is an image there.

With no store, `run(reset=False)` has the last run's variables and files, from a snapshot that the
agent keeps in memory. If that would lose something, such as a connection, the agent keeps the cell
until `agent.cleanup()` or a reset. Unlike the framework's own executor, a reset clears the
variables, so one user's cannot reach the next. It leaves a `conversation=` as it is.

The totals of rules start again with each run, also with `reset=False`. To count over several runs,
pass a `budget=` or a `conversation=`.

`final_answer(value)` ends the script, even inside `except Exception`. The answer is released only
if the run is accepted, and `verify` sees it as text in `result.reply`. A saved agent does not carry
its sandbox: load it with this class's `from_folder`, and pass the arguments again.

The framework has no id for `conversation=True` to take.

A managed agent of smolagents gets its `additional_args` from its manager's script, so never choose
its policy by them.
"""

from sandcell._base import extras as _extras

with _extras.needed("smolagents"):
    from sandcell._agents.adapters.smolagents import CodeAgent

__all__ = ["CodeAgent"]
