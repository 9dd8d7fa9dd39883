"""The blocking pool, and `run` for a single script."""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from sandcell import _native, _values
from sandcell._errors import UsageError
from sandcell._policy import Budget, Policy
from sandcell._result import Result
from sandcell._session import OnOutput, Rollback, Session
from sandcell._tools import Tools, ToolStyle
from sandcell._verify import Approver, Verify

if TYPE_CHECKING:
    from sandcell._store import Store

Isolation: TypeAlias = Literal["auto", "namespaces", "landlock"]
StrPath: TypeAlias = str | os.PathLike[str]

_native.install_codec(_values.lower, _values.lower_final, _values.lift)

_open_pools: "weakref.WeakSet[_native.Pool]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    # The keeper would clean up anyway, but only after this process had gone.
    for pool in list(_open_pools):
        pool.close()


class Recipe:
    """A pool's options, checked."""

    def __init__(
        self,
        preload: Iterable[str] | None,
        python: StrPath | None,
        isolation: Isolation,
        store: "Store | StrPath | None",
    ) -> None:
        names = () if preload is None else preload
        listed = isinstance(names, Iterable) and not isinstance(names, str)
        self._preload = list(names) if listed else []
        if not listed or not all(isinstance(it, str) for it in self._preload):
            raise UsageError(f"preload must be a list of module names, not {preload!r}")
        self._python, self._isolation = os.fspath(python or sys.executable), str(isolation)
        self.store: _native.Store | None = None
        if store is not None:
            from sandcell._store import Store

            self.store = (store if isinstance(store, Store) else Store(store))._native

    def start(self, *, single_use: bool = False) -> _native.Pool:
        package = os.path.dirname(os.path.abspath(__file__))
        pool = _native.Pool(self._python, package, self._preload, self._isolation, single_use)
        _open_pools.add(pool)
        return pool


class Pool:
    """A warm interpreter and a few cells that are confined and ready before they are asked for.

    It is safe to use from many threads. `preload` names modules to import once, in the template.
    `python` is any CPython 3.11 or later, whose packages scripts can import; the default is this
    one. `isolation="auto"` takes the strongest mode whose whole set-up succeeds. With a `store`,
    or the path of one, every run is recorded there.
    """

    # Whether to do without spare cells, as a host that opens one session can.
    _single_use = False

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: "Store | StrPath | None" = None,
    ) -> None:
        recipe = Recipe(preload, python, isolation, store)
        self._native, self._store = recipe.start(single_use=self._single_use), recipe.store

    @property
    def isolation(self) -> str:
        """How its cells are confined: `"namespaces"` or `"landlock"`."""
        return self._native.isolation()

    def session(
        self,
        *,
        tools: Tools | None = None,
        policy: Policy | None = None,
        tool_style: ToolStyle = "mirror",
        rollback: Rollback = None,
        approver: Approver | None = None,
        budget: Budget | None = None,
    ) -> Session:
        """Open a session on a cell that no other has used.

        `tools` is a list of functions, or a dict of them by name. Scripts await all of them with
        `tool_style="async"`, none with `"blocking"`, and the `async def` ones with `"mirror"`.
        `rollback="crash"` restores the variables to the start of a run whose cell died, and
        `"error"` after any failed run. `approver(call)` says yes or no to calls under `ask` rules.
        Sessions that share a `budget` share the totals of the policy's rules.
        """
        session = Session(tools, policy, tool_style, budget, approver, rollback)
        return session._open(self._native, self._store)

    def close(self) -> None:
        """Kill every cell, and wait until nothing is left."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_shared: Pool | None = None
_shared_lock = threading.Lock()
os.register_at_fork(
    after_in_child=lambda: globals().update(_shared=None, _shared_lock=threading.Lock())
)


def run(
    code: str,
    *,
    inputs: Mapping[str, object] | None = None,
    tools: Tools | None = None,
    policy: Policy | None = None,
    tool_style: ToolStyle = "mirror",
    rollback: Rollback = None,
    approver: Approver | None = None,
    budget: Budget | None = None,
    verify: Verify | None = None,
    reply: str | None = None,
    on_output: OnOutput | None = None,
    raise_on_error: bool = True,
) -> Result:
    """Run one script in a session of its own, on a pool that starts with the first call."""
    global _shared
    with _shared_lock:
        pool = _shared = _shared or Pool()
    with pool.session(
        tools=tools,
        policy=policy,
        tool_style=tool_style,
        rollback=rollback,
        approver=approver,
        budget=budget,
    ) as session:
        return session.run(
            code,
            inputs=inputs,
            verify=verify,
            reply=reply,
            on_output=on_output,
            raise_on_error=raise_on_error,
        )
