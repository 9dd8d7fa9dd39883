"""A `CodeAgent` with a `PythonExecutor` of ours. An executor alone would not learn where a run
ends, and could reach neither the prompt nor the model's calls."""

import functools
import inspect
import io
import re
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import PIL.Image
import smolagents
from smolagents.agent_types import AgentType
from smolagents.agents import ActionOutput, populate_template
from smolagents.local_python_executor import CodeOutput, PythonExecutor
from smolagents.memory import ActionStep, FinalAnswerStep, PlanningStep, ToolCall

from sandcell._adapters.blueprint import AnyPool, Blueprint, take_options
from sandcell._adapters.foreign import Foreign, return_type
from sandcell._adapters.run import Run
from sandcell._codetool import CodeTool
from sandcell._errors import Error, UsageError
from sandcell._proposals import proposal_id
from sandcell._result import Result
from sandcell._text import show, storable
from sandcell._tools import Tool

_FINAL = "final_answer"
_FENCE = re.compile(r"\A```python\n|```\s*\Z")
_PICTURE = {"type": "string", "format": "binary"}


class CodeAgent(smolagents.CodeAgent):  # type: ignore[misc]
    """A `smolagents.CodeAgent` whose code runs in a cell. Each run has its own session.

    It takes that class's arguments and `CodeTool`'s. Scripts call the tools without `await`,
    as the framework's prompts teach, unless `tool_style` says otherwise.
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
        self._blueprint = Blueprint(pool, options)  # type: ignore[arg-type]
        self._executor = _Executor()
        self._inputs: set[str] = set()
        super().__init__(model=model, executor=self._executor, **arguments)

    def _prepared(self) -> "_Run":
        return _Run(self._blueprint, {**self.tools, **self.managed_agents}, self.state)

    def initialize_system_prompt(self) -> str:
        run, template = self._prepared(), self.prompt_templates["system_prompt"]
        tools, description, listing = self.tools, run.description, run.code._catalogue.listing
        if "to_code_prompt" in template:
            # Ours say what each tool returns.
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
            # The framework would keep one conversation's inputs for the next.
            while self._inputs:
                self.state.pop(self._inputs.pop(), None)
        self._inputs.update(given.get("additional_args") or ())
        return super().run(*args, **kwargs)

    def _run_stream(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        run, steps = self._prepared(), super()._run_stream(*args, **kwargs)
        run.begin(self.name)
        try:
            while not isinstance(step := self._executor.advance(run, steps), FinalAnswerStep):
                yield step
        except BaseException as error:
            run.end(error)
            raise
        run.answered()
        run.end()
        yield step

    def _step_stream(self, step: ActionStep) -> Iterator[Any]:
        run = self._executor.run
        run.last = None
        run.begin_model_call(self._model_name)
        try:
            for event in super()._step_stream(step):
                if isinstance(event, ToolCall):
                    run.end_model_call(*_tokens(step))
                elif isinstance(event, ActionOutput) and run.last is not None:
                    step.observations = run.last.text
                yield event
        except smolagents.AgentError as error:
            generating = isinstance(error, smolagents.AgentGenerationError)
            run.end_model_call(*_tokens(step), error if generating else None)
            # The host's own mistake is not for the model to put right.
            if isinstance(error.__context__, Error):
                raise error.__context__ from None
            raise
        finally:
            if run.last is not None and run.last.images:
                shown = [PIL.Image.open(io.BytesIO(it.data)) for it in run.last.images]
                step.observations_images = [*(step.observations_images or ()), *shown]

    def _generate_planning_step(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        run = self._executor.run
        with run.model_call(self._model_name):
            for event in super()._generate_planning_step(*args, **kwargs):
                if isinstance(event, PlanningStep):
                    run.end_model_call(*_tokens(event))
                yield event

    def provide_final_answer(self, *args: Any, **kwargs: Any) -> Any:
        run = self._executor.run
        with run.model_call(self._model_name):
            message = super().provide_final_answer(*args, **kwargs)
            run.end_model_call(*_tokens(message))
        return message

    @property
    def _model_name(self) -> object:
        return getattr(self.model, "model_id", None) or type(self.model).__name__


def _tokens(source: Any) -> tuple[int | None, int | None]:
    usage = source.token_usage
    return (None, None) if usage is None else (usage.input_tokens, usage.output_tokens)


class _Executor(PythonExecutor):  # type: ignore[misc]
    """Serves the run that this thread is advancing."""

    def __init__(self) -> None:
        self._thread = threading.local()

    @property
    def run(self) -> "_Run":
        run: _Run | None = getattr(self._thread, "run", None)
        if run is None:
            raise UsageError("this agent works only within run(); stream=True gives each step")
        return run

    def advance(self, run: "_Run", steps: Iterator[Any]) -> Any:
        self._thread.run = run
        try:
            return next(steps)
        finally:
            vars(self._thread).pop("run", None)

    def send_tools(self, tools: dict[str, Any]) -> None:
        """A run takes them from its agent."""

    def send_variables(self, variables: dict[str, Any]) -> None:
        """A run takes them from its agent."""

    def __call__(self, code_action: str) -> CodeOutput:
        return self.run.execute(code_action)


class _AnsweringTool(CodeTool):
    """Verification sees a final answer as the run's reply."""

    answer: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    def _draft(self) -> str | None:
        if self.answer is None:
            return None
        values = [*self.answer[0], *self.answer[1].values()]
        value = values[0] if len(values) == 1 else values
        return storable(value) if isinstance(value, str) else show(value)

    def _arguments(self, code: str, reply: str | None) -> dict[str, Any]:
        self.answer, arguments = None, super()._arguments(code, reply)
        usual = arguments["verify"]

        def verify(candidate: Result) -> object:
            assert self._verify is not None
            candidate._draft = self._draft()
            return usual(candidate) if self.answer is None else self._verify(candidate)

        return arguments | {"verify": usual and verify}

    def _deliver(self, result: Result) -> object:
        if result.error is None:
            result._draft = self._draft()
        return super()._deliver(result)


class _Run(Run):
    kind, validate, lifetime = _AnsweringTool, True, "Variables last until your final answer."
    last: Result | None = None

    def __init__(self, blueprint: Blueprint, tools: dict[str, Any], state: dict[str, Any]) -> None:
        super().__init__(blueprint)
        self._final, self._tools = tools.pop(_FINAL), tools
        self._inputs, self._has_inputs = dict(state), False
        asked = sorted(self._final.inputs.items(), key=lambda it: bool(it[1].get("nullable")))
        self._asks = {
            key: None if it.get("nullable") else inspect.Parameter.empty for key, it in asked
        }

        def final_answer(*args: Any, **kwargs: Any) -> None:
            self.code.answer = self.code.answer or (args, kwargs)

        final_answer.__doc__ = f"{self._final.description} It ends the script."
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        vars(final_answer)["__signature__"] = inspect.Signature(
            [inspect.Parameter(name, kind, default=default) for name, default in self._asks.items()]
        )
        self.own_tools = [Tool(_FINAL, final_answer, "blocking", "own")]
        self.offer(_foreign(name, tool) for name, tool in tools.items())

    def invoker(self) -> Callable[[str, dict[str, Any]], Any]:
        return self._invoke

    def script_tool(self, foreign: Foreign) -> Any:
        """The framework converts no arguments, so an annotated tool is taken as a plain function
        would be, and can get a date or a table."""
        tool, function = self._tools[foreign.name], foreign.function
        kinds = [tool.output_type, *(it.get("type") for it in tool.inputs.values())]
        annotated = set(tool.inputs) <= getattr(function, "__annotations__", {}).keys()
        if function is None or not annotated or foreign.output_schema or "image" in kinds:
            return super().script_tool(foreign)

        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> object:
            given = inspect.signature(function).bind(*args, **kwargs)
            return self._invoke(foreign.name, given.arguments)

        inputs = (f"{key}: {it['description']}" for key, it in tool.inputs.items())
        plain.__name__, plain.__doc__ = foreign.name, "\n".join([tool.description, "", *inputs])
        return plain

    def _invoke(self, name: str, arguments: dict[str, Any]) -> object:
        if self.code.answer is not None and proposal_id() is None:
            # A bare `except:` can catch the end of a script.
            raise RuntimeError("the final answer has been given")
        tool = self._tools[name]
        for key, value in arguments.items():
            if tool.inputs[key].get("type") == "image" and isinstance(value, bytes):
                arguments[key] = PIL.Image.open(io.BytesIO(value))
        return _data(tool(**arguments))

    def execute(self, code: str) -> CodeOutput:
        inputs = None if self._has_inputs else {k: _data(v) for k, v in self._inputs.items()}
        with self.scope():
            self.last = result = self.code._call(code, inputs=inputs)
        self._has_inputs = result.error is None or (self._has_inputs and result.state != "lost")
        if result.error is not None:
            raise RuntimeError(result.text)
        if self.code.answer is None:
            return CodeOutput(result.value, result.stdout, False)
        args, kwargs = self.code.answer
        answer = self._final(**dict(zip(self._asks, args, strict=False)), **kwargs)
        return CodeOutput(answer, result.stdout, True)


def _data(value: object) -> object:
    value = value.to_raw() if isinstance(value, AgentType) else value
    if isinstance(value, PIL.Image.Image):
        value.save(png := io.BytesIO(), "PNG")
        return png.getvalue()
    return value


def _foreign(name: str, tool: Any) -> Foreign:
    schema = {
        "properties": {key: _schema(it) for key, it in tool.inputs.items()},
        "required": [key for key, it in tool.inputs.items() if not it.get("nullable")],
    }
    function = inspect.unwrap(tool.forward) if hasattr(tool, "forward") else None
    returns = bytes if tool.output_type == "image" else return_type(function)
    # Their `output_type` is only a hint, on which the type check must not insist.
    output = getattr(tool, "output_schema", None)
    return Foreign(name, tool.description, schema, output, function, returns)


def _schema(it: dict[str, Any]) -> dict[str, Any]:
    if it.get("type") == "image":
        return it | _PICTURE
    kinds = it.get("type", "any")
    # `object` is also their word for a type that they do not know.
    unknown = {"any", "audio", "image", "object"} & {
        *([kinds] if isinstance(kinds, str) else kinds)
    }
    return {key: value for key, value in it.items() if not (unknown and key == "type")}
