"""The blocking driver of the engine, and what it shares with the async one."""

import keyword
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Literal, Self, TypeAlias

from sandcell import _native
from sandcell._dispatch import Dispatcher
from sandcell._errors import PolicyError, UsageError
from sandcell._policy import Budget, Policy
from sandcell._result import Result
from sandcell._threads import wait_for
from sandcell._tools import Tool, Tools, ToolStyle, check_style, gather_tools

OnOutput: TypeAlias = Callable[[Literal["stdout", "stderr"], str], object]

_DEFAULT_POLICY = Policy()
# The runs that this code is inside of, as a tool or a callback.
enclosing_runs: ContextVar[tuple[Dispatcher, ...]] = ContextVar("sandcell_runs", default=())


class BaseSession:
    """What the two kinds of session have in common."""

    def __init__(
        self,
        tools: Tools | None,
        policy: Policy | None,
        tool_style: ToolStyle,
        budget: Budget | None,
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise PolicyError(f"policy must be a Policy, not {policy!r}; Policy.load reads a file")
        if not isinstance(budget, Budget | None):
            raise PolicyError(f"budget must be a Budget, not {budget!r}")
        self._style = check_style(tool_style)
        self._tools = gather_tools(tools, tool_style)
        self._policy, self._budget = policy or _DEFAULT_POLICY, budget
        self._running: Dispatcher | None = None

    def _make_engine(self, pool: _native.Pool) -> _native.Engine:
        budget = self._budget._native if self._budget else None
        return _native.Engine(pool, self._policy._native, budget, [it.spec for it in self._tools])

    def _check_not_inside(self) -> None:
        if self._running in enclosing_runs.get():
            raise UsageError("a tool cannot run a script in its own session; open another")

    def _start(
        self,
        engine: _native.Engine,
        code: str,
        inputs: Mapping[str, object] | None,
        own: list[Tool],
    ) -> None:
        if not isinstance(code, str):
            raise UsageError(f"the script must be text, not {type(code).__name__}")
        if inputs is not None:
            if not isinstance(inputs, Mapping):
                raise UsageError("inputs must be a dict of values by variable name")
            for name in inputs:
                if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
                    raise UsageError(f"the input {name!r} needs a name that a variable can have")
        try:
            engine.start(code, inputs or None, [tool.spec for tool in own])
        except PolicyError:
            raise
        except UnicodeEncodeError as error:
            raise UsageError(f"the script is not valid Unicode: {error}") from None
        except (TypeError, ValueError) as error:
            raise UsageError(f"the inputs cannot reach the script: {error}") from None


def conclude(outcome: _native.Outcome, tools: list[Tool], raise_on_error: bool) -> Result:
    result = Result(outcome, tools)
    if raise_on_error and result.error:
        raise result.error
    return result


class Session(BaseSession):
    """A series of runs whose variables persist. `Pool.session` makes one."""

    def _open(self, pool: _native.Pool) -> Self:
        self._turn = threading.Lock()
        self._engine = self._make_engine(pool)
        self._engine.prepare()
        return self

    def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, object] | None = None,
        tools: Tools | None = None,
        on_output: OnOutput | None = None,
        raise_on_error: bool = True,
    ) -> Result:
        """Run a script. Runs from several threads take turns.

        `inputs` become variables. `tools` are added for this run alone. `on_output(stream, text)`
        gets what is printed as it comes. A failed run raises a `RunError`, unless
        `raise_on_error` is false. Ctrl-C, or an exception from `on_output`, stops the script.
        """
        self._check_not_inside()
        engine, own = self._engine, gather_tools(tools, self._style)
        available = self._tools + own
        with self._turn:
            engine.prepare()
            self._running = dispatcher = Dispatcher(available, None)
            token = enclosing_runs.set((*enclosing_runs.get(), dispatcher))
            try:
                self._start(engine, code, inputs, own)
                while (event := engine.next()) is not ...:
                    if isinstance(event, _native.Call):
                        dispatcher.start(event)
                    elif isinstance(event, int):
                        dispatcher.cancel(event)
                    elif on_output and isinstance(pending := on_output(*event), Awaitable):
                        wait_for(pending)
                outcome = engine.finish()
            except BaseException:
                engine.abandon()
                raise
            finally:
                enclosing_runs.reset(token)
                self._running = None
                dispatcher.close()
        return conclude(outcome, available, raise_on_error)

    def close(self) -> None:
        """Destroy the cell. The results' files stay readable."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
