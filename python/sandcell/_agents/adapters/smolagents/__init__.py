"""A `CodeAgent` with a `PythonExecutor` of ours. An executor alone would not learn where a run
ends, and could reach neither the prompt nor the model's calls."""

import inspect
import re
import threading
import weakref
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import smolagents
from smolagents.agents import ActionOutput, populate_template
from smolagents.local_python_executor import CodeOutput, PythonExecutor
from smolagents.memory import ActionStep, FinalAnswerStep, PlanningStep, ToolCall

from sandcell._agents.adapters.config import AdapterConfig, AnyPool, take_options
from sandcell._agents.adapters.smolagents.calls import SmolagentsRun
from sandcell._agents.adapters.smolagents.internals import HookedCodeAgent
from sandcell._agents.adapters.smolagents.kept import KeptVariables
from sandcell._agents.adapters.smolagents.results import pictures_among
from sandcell._base.errors import Error, UsageError

_FENCE = re.compile(r"\A```python\n|```\s*\Z")


class CodeAgent(HookedCodeAgent):
    """A `smolagents.CodeAgent` whose code runs in a cell. A run with `reset=False` has the
    variables of the last.

    It takes that class's arguments, `CodeTool`'s, `inputs` and `on_output`. `policy`, `inputs` and
    `conversation` may be functions of the agent's `state`, which has the run's `additional_args`.
    Scripts call the tools without `await`, as the framework's prompts teach, unless `tool_style`
    says otherwise.
    """

    def __init__(
        self, tools: list[Any], model: Any, *, pool: AnyPool | None = None, **arguments: Any
    ) -> None:
        arguments["tools"] = list(tools)
        options = {"tool_style": "blocking", **take_options(arguments, smolagents.Tool)}
        if options.get("replies"):
            raise UsageError("final_answer(...) is the reply in smolagents; leave out replies=")
        if "executor" in arguments or arguments.get("executor_type", "local") != "local":
            raise UsageError("this agent's code runs in a cell; leave out the executor's arguments")
        if options.get("conversation") is True:
            raise UsageError(
                "smolagents has no id for a conversation; pass a name as conversation=, or a "
                "function that takes one from the agent's state"
            )
        self._config = AdapterConfig(pool, options)
        self._kept = KeptVariables()
        weakref.finalize(self, self._kept.clear)
        self._starting = threading.local()
        self._executor = _Executor()
        self._inputs: set[str] = set()
        super().__init__(model=model, executor=self._executor, **arguments)

    def _new_run(self) -> SmolagentsRun:
        config = getattr(self._starting, "config", self._config)
        return SmolagentsRun(config, {**self.tools, **self.managed_agents}, self.state, self._kept)

    def cleanup(self) -> None:
        self._kept.clear()
        super().cleanup()

    def initialize_system_prompt(self) -> str:
        run, template = self._new_run(), self.prompt_templates["system_prompt"]
        if hasattr(self._starting, "config"):
            # The prompt tells of the uploads. The conversation is then closed until the first
            # step, which a caller who asked for a stream may never take.
            run.open()
            run.code_tool.close()
        tools, description, listing = self.tools, run.description, run.code_tool.stubs
        if "to_code_prompt" in template:
            # Our stubs replace the framework's, since they say what each tool returns.
            tools = {"": SimpleNamespace(to_code_prompt=lambda: _FENCE.sub("", listing))}
            description = description.replace(listing, "").replace(" below ", " above ").strip()
        instructions = filter(None, [self.instructions, description, run.context])
        variables = {
            "tools": tools,
            "managed_agents": self.managed_agents,
            "authorized_imports": "the standard library, and the packages that are installed.",
            "custom_instructions": "\n\n".join(instructions),
            "code_block_opening_tag": self.code_block_tags[0],
            "code_block_closing_tag": self.code_block_tags[1],
        }
        return str(populate_template(template, variables))

    def run(self, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(super().run).bind(*args, **kwargs).arguments
        if given.get("reset", True):
            # The framework would keep one conversation's variables and inputs for the next.
            self._kept.clear()
            while self._inputs:
                self.state.pop(self._inputs.pop(), None)
        additional = given.get("additional_args") or {}
        self._inputs.update(additional)
        self._starting.config = self._config.for_run({**self.state, **additional})
        try:
            return super().run(*args, **kwargs)
        finally:
            vars(self._starting).pop("config", None)

    def _wrap_run(self, steps: Iterator[Any]) -> Iterator[Any]:
        # A stream's steps are taken only after `run` has returned.
        return self._recorded(self._new_run(), steps)

    def _recorded(self, run: SmolagentsRun, steps: Iterator[Any]) -> Iterator[Any]:
        run.begin(self.name)
        try:
            run.take_variables()
            while not isinstance(step := self._executor.advance(run, steps), FinalAnswerStep):
                yield step
        except BaseException as error:
            run.end(error)
            raise
        # A script's `final_answer` is its reply, which marks the task itself.
        if run.last is None or run.last.result.reply is None:
            run.recorder.answered()
        run.end()
        yield step

    def _wrap_action_step(self, events: Iterator[Any], step: ActionStep) -> Iterator[Any]:
        run = self._executor.run
        run.last = None
        run.recorder.begin_model_call(self._model_name)
        try:
            for event in events:
                if isinstance(event, ToolCall):
                    run.recorder.end_model_call(*_tokens(step))
                elif isinstance(event, ActionOutput) and run.last is not None:
                    step.observations = run.last.text
                yield event
        except smolagents.AgentError as error:
            generating = isinstance(error, smolagents.AgentGenerationError)
            run.recorder.end_model_call(*_tokens(step), error if generating else None)
            # An error of sandcell's is the host's mistake, which the model cannot put right.
            if isinstance(error.__context__, Error):
                raise error.__context__ from None
            raise
        finally:
            if run.last is not None and (shown := pictures_among(run.last.media)):
                step.observations_images = [*(step.observations_images or ()), *shown]

    def _wrap_planning_step(self, events: Iterator[Any]) -> Iterator[Any]:
        run = self._executor.run
        with run.recorder.model_call(self._model_name):
            for event in events:
                if isinstance(event, PlanningStep):
                    run.recorder.end_model_call(*_tokens(event))
                yield event

    def provide_final_answer(self, *args: Any, **kwargs: Any) -> Any:
        run = self._executor.run
        with run.recorder.model_call(self._model_name):
            message = super().provide_final_answer(*args, **kwargs)
            run.recorder.end_model_call(*_tokens(message))
        return message

    @property
    def _model_name(self) -> object:
        return getattr(self.model, "model_id", None) or type(self.model).__name__


def _tokens(source: Any) -> tuple[int | None, int | None]:
    usage = source.token_usage
    return (None, None) if usage is None else (usage.input_tokens, usage.output_tokens)


class _Executor(PythonExecutor):  # type: ignore[misc]
    """Runs code in the session of the agent run that this thread is working on."""

    def __init__(self) -> None:
        self._thread = threading.local()

    @property
    def run(self) -> SmolagentsRun:
        run: SmolagentsRun | None = getattr(self._thread, "run", None)
        if run is None:
            raise UsageError("this agent works only within run(); stream=True gives each step")
        return run

    def advance(self, run: SmolagentsRun, steps: Iterator[Any]) -> Any:
        self._thread.run = run
        try:
            return next(steps)
        finally:
            vars(self._thread).pop("run", None)

    def send_tools(self, tools: dict[str, Any]) -> None:
        """Do nothing, since each run reads these from its agent."""

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Do nothing, since each run reads these from its agent."""

    def __call__(self, code_action: str) -> CodeOutput:
        return self.run.execute(code_action)
