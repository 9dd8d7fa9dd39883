"""What the blocking and the async code tool share: their options, words and scripts."""

import functools
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, Unpack, cast

from sandcell import _native
from sandcell._agents.codetool.catalogue import catalogue_of
from sandcell._agents.codetool.previews import Previews, is_on_loop
from sandcell._agents.codetool.skills import Skills, load_skills
from sandcell._agents.codetool.totals import Totals
from sandcell._agents.codetool.uploads import Uploads
from sandcell._base.errors import UsageError
from sandcell._base.text import show, storable
from sandcell._core.async_pool import AsyncPool
from sandcell._core.driver import OnOutput, Script
from sandcell._core.files import Image
from sandcell._core.launcher import Launcher
from sandcell._core.options import Options, SessionOptions, takes_session_options
from sandcell._core.pool import Pool
from sandcell._core.result import MAX_CHARS, Result
from sandcell._core.session import Session
from sandcell._core.verify import Verify
from sandcell._tools.tool import Tool, Tools, gather_tools

OnResult: TypeAlias = Callable[[Result], object]

_DEFAULTS: SessionOptions = {"tool_style": "async", "type_check": True, "rollback": "crash"}


class CodeToolOptions(SessionOptions, total=False):
    """The code tool's keyword arguments, for an adapter that passes them on."""

    verify: Verify | None
    on_result: OnResult | None
    max_chars: int
    replies: bool
    previews: bool
    skills: Skills | None


class BaseCodeTool:
    _is_async = False

    @takes_session_options(**_DEFAULTS)
    def __init__(
        self,
        pool: Pool | AsyncPool,
        *,
        verify: Verify | None = None,
        on_result: OnResult | None = None,
        max_chars: int = MAX_CHARS,
        replies: bool = False,
        previews: bool = True,
        skills: Skills | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if not isinstance(getattr(pool, "_launcher", None), Launcher):
            raise UsageError(f"the first argument must be a Pool or an AsyncPool, not {pool!r}")
        for name, function in (("verify", verify), ("on_result", on_result)):
            if not (function is None or callable(function)):
                raise UsageError(f"{name} must be a function that takes a result, not {function!r}")
        if type(max_chars) is not int:
            raise UsageError(f"max_chars must be a whole number, not {max_chars!r}")
        max_chars = max(-sys.maxsize, min(max_chars, sys.maxsize))
        _native.check_max_chars(max_chars)
        options = _DEFAULTS | options
        given = gather_tools(options.get("tools"), options["tool_style"])
        # By name, so that nothing depends on the order in which they came.
        options["tools"] = sorted(given, key=lambda tool: tool.name)
        self._options = Options(**options)
        self._options.spec["max_chars"] = max_chars
        self._launcher = pool._launcher
        self._options.attach_documents(self._launcher.store)
        self._verify, self._on_result = verify, on_result
        self._max_chars, self._replies = max_chars, bool(replies)
        self._has_documents = bool(options.get("documents"))
        policy, is_async = self._options.policy, self._is_async
        self._previews = Previews(self._launcher, policy, is_async=is_async) if previews else None
        self._skills = load_skills(skills)
        self._options.cell_policy = self._skills.mounted_in(self._options.policy._native)
        self._options.shapes = self._shapes = _native.ResultShapes(self._launcher.store, max_chars)
        self._totals = Totals(self._options.policy._native)
        self._uploads = Uploads(self._options.policy._native, bool(previews))
        self._continues = any(options.get(it) is not None for it in ("conversation", "restore"))
        self._session: Any = None
        self._lock, self._closed = threading.Lock(), False
        self.set_extra_tools(None)
        _native.check_receiver(policy._native, pool.store is not None or on_result is not None)

    @property
    def name(self) -> str:
        """The tool's name for a model, which is `"run_code"`."""
        return _native.CODE_TOOL_NAME

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, which also fits OpenAI's strict mode."""
        return _native.code_tool_schema(self._replies)

    @property
    def description(self) -> str:
        """Instructions, the installed packages, and the tools' stubs.

        It is the same across processes, policies, conversations and orders of tools, so a prompt
        cache holds. A denied tool therefore keeps its stub, and `context` says that it is denied.
        The packages named are the preloaded ones and some thirty well-known ones, as far as a cell
        can import them.
        """
        return self._catalogue.native.description(
            self._options.style,
            self._launcher.installed_packages(),
            self._replies,
            self._options.documents,
        )

    @property
    def stubs(self) -> str:
        """The part of `description` that lists the tools, for a prompt with a place for them."""
        return self._catalogue.listing

    @property
    def skills(self) -> Skills:
        """Its skills as it has read them, for the `skills=` of other code tools."""
        return self._skills

    @property
    def context(self) -> str:
        """What is particular to this session: its mounts and uploads with previews of their files,
        its network, rules, limits and documents, and what is left of its totals.

        Read it again after adding a file. Reading it opens the conversation, and an `AsyncCodeTool`
        tells of earlier uploads once it has been entered.
        """
        self._open_for_context()
        return self._catalogue.native.context(
            self._session_facts(),
            self._skills,
            self._shapes,
            self._max_chars,
            None if self._previews is None else self._previews.text(),
            self._about_uploads(),
            self._totals_left(may_wait=not is_on_loop()),
        )

    def _session_facts(self) -> tuple[_native.Policy, bool, _native.DocumentSet]:
        options = self._options
        return options.policy._native, options.approver is not None, options.documents

    def _open_for_context(self) -> None:
        """Earlier uploads and totals are known only once the session is open."""

    def _engine(self) -> _native.Engine | None:
        raise NotImplementedError

    def _about_uploads(self) -> str:
        if (engine := self._engine()) is None or (pool := self._launcher.started) is None:
            return ""
        is_blocking = isinstance(self._session, Session)
        return self._uploads.text(pool, engine, may_wait=is_blocking or not is_on_loop())

    def _budget(self) -> _native.Budget | None:
        """Without one of the caller's, the session has its own, once it is open."""
        if self._options.budget is not None:
            return self._options.budget._native
        return None if self._session is None else cast(Session, self._session)._budget()

    def _has_totals_of_its_own(self) -> bool:
        given = self._options.budget
        # A session that goes on from a save counts beside a budget in memory.
        return given is None or (self._continues and given._native.name() is None)

    def _totals_left(self, *, may_wait: bool) -> str:
        return self._totals.text(self._catalogue.native, self._budget(), may_wait)

    def set_extra_tools(
        self, tools: Tools | None, *, final: Callable[..., object] | None = None
    ) -> None:
        """Give scripts these tools besides the constructor's, in place of the last extra ones.
        The variables stay, and `description` and `context` follow.

        A script ends when it calls the function `final`, to which no rule applies. What it
        returns is the run's reply, as text.
        """
        extra = {tool.name: tool for tool in gather_tools(tools, self._options.style)}
        self._final = None
        if final is not None:
            self._final = _final_tool(final)
            extra[self._final.name] = self._final
        offered = [extra[name] for name in sorted(extra)]
        self._catalogue = catalogue_of(self._options.tools, offered)
        self._extra: list[Tool] = offered + self._catalogue.helpers

    def _open(self, kind: Callable[[Options, Launcher], object]) -> Any:
        with self._lock:
            if self._closed:
                raise UsageError("the code tool is closed")
            self._session = self._session or kind(self._options, self._launcher)
        return self._session

    def _script(
        self,
        code: str,
        reply: str | None,
        inputs: Mapping[str, object] | None,
        on_output: OnOutput | None,
    ) -> Script:
        if isinstance(code, str):
            # A model's JSON may hold half of a surrogate pair.
            code = _native.clean_code(storable(code))
        if isinstance(reply, str):
            reply = _native.clean_reply(storable(reply))
        final = None if self._final is None else self._final.name
        return Script(
            code,
            inputs,
            self._extra,
            self._verify,
            reply,
            on_output,
            raise_on_error=False,
            verification="if_releasing",
            reply_tool=final,
            max_chars=self._max_chars,
        )

    def _deliver(self, result: Result, pictures: list[bytes]) -> object:
        if pictures:
            result.images.extend(map(Image, pictures))
        return None if self._on_result is None else self._on_result(result)


def _final_tool(function: Callable[..., object]) -> Tool:
    """A cell knows the `final` function by the last sentence of its docstring."""
    (given,) = gather_tools([function], "blocking")

    @functools.wraps(function)
    def final(*args: object, **kwargs: object) -> str:
        answer = function(*args, **kwargs)
        return storable(answer) if isinstance(answer, str) else show(answer)

    final.__doc__ = f"{given.parameters.doc} {_native.ENDS_SCRIPT}".lstrip()
    return Tool(given.name, final, "blocking", "own")
