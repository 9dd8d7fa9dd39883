"""Has Ray choose a node for each session, and keeps a server there while it is wanted."""

import queue
import secrets
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError, RayTaskError
from ray.util.placement_group import (
    PlacementGroup,
    placement_group,
    placement_group_table,
    remove_placement_group,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sandcell._errors import Error, ServerError, UsageError
from sandcell._ray.node import Node

# Long enough for an autoscaler to add a node.
PATIENCE = 300.0
# An actor keeps its node from being scaled down.
LINGER = 60.0


@dataclass
class _Post:
    """A node's server, and how it is being used."""

    actor: Any
    sessions: int = 0
    idle_since: float = 0


class _Ticket:
    """Lives as long as a session's connection."""


class Placement:
    def __init__(self, bundle: dict[str, float], server: tuple[str | None, list[str], str]) -> None:
        self._bundle, self._server, self._secret = bundle, server, secrets.token_urlsafe(32)
        self._lock, self._closed = threading.Lock(), False
        self._posts: dict[str, _Post] = {}
        # A ticket may be dropped on any thread, an event loop's too, where Ray must not be awaited.
        self._freed: queue.SimpleQueue[tuple[PlacementGroup, _Post | None] | None]
        self._freed = queue.SimpleQueue()
        self._tidier: threading.Thread | None = None

    def locate(self) -> tuple[str, str, object]:
        """A server's URL and key, and the ticket that holds the session's reservation."""
        give_up = time.monotonic() + PATIENCE
        while True:
            group, post, ticket = placement_group([self._bundle]), None, _Ticket()
            try:
                while not group.wait(0.5):
                    self._check(give_up)
                if node := placement_group_table(group)["bundles_to_node_id"].get(0):
                    post = self._join(node)
                    if url := self._url(node, post, give_up):
                        return url, self._secret, ticket
                self._check(give_up)
            finally:
                weakref.finalize(ticket, self._freed.put, (group, post)).atexit = False
                self._start_tidying()
                del ticket

    def _check(self, give_up: float) -> None:
        if self._closed:
            raise UsageError("the pool is closed")
        if time.monotonic() > give_up:
            raise ServerError(
                f"Ray found no node with {self._bundle} free in {PATIENCE:g} s; close some "
                "sessions, add nodes, or pass smaller resources="
            )

    def _join(self, node: str) -> _Post:
        with self._lock:
            if node not in self._posts:
                pinned = NodeAffinitySchedulingStrategy(node, soft=False)
                kind: Any = ray.remote(num_cpus=0, scheduling_strategy=pinned)(Node)
                self._posts[node] = _Post(kind.remote(self._secret, *self._server))
            self._posts[node].sessions += 1
            return self._posts[node]

    def _url(self, node: str, post: _Post, give_up: float) -> str | None:
        """Asked for every session, as the answer also shows that the server is alive."""
        try:
            answer = post.actor.url.remote()
            while not ray.wait([answer], timeout=0.5)[0]:
                self._check(give_up)
            return str(ray.get(answer))
        except RayTaskError as error:
            if isinstance(error.cause, Error):
                raise type(error.cause)(f"on the Ray node {node[:8]}: {error.cause}") from None
            raise
        except (RayActorError, ActorUnschedulableError) as error:
            if getattr(error, "actor_init_failed", False):
                raise ServerError(
                    f"the Ray node {node[:8]} cannot start a server; is this version of sandcell "
                    f"installed there?\n{error}"
                ) from None
            with self._lock:
                if self._posts.get(node) is post:
                    del self._posts[node]
            return None

    def _start_tidying(self) -> None:
        with self._lock:
            if self._tidier is None:
                self._tidier = threading.Thread(target=self._tidy, name="sandcell-ray", daemon=True)
                self._tidier.start()

    def _tidy(self) -> None:
        while True:
            with suppress(queue.Empty):
                if (freed := self._freed.get(timeout=LINGER / 4)) is None:
                    return self._retire(everything=True)
                self._release(*freed)
            self._retire(everything=False)

    def _release(self, group: PlacementGroup, post: _Post | None) -> None:
        # After `ray.shutdown`, any call would start a new cluster.
        if ray.is_initialized():
            with suppress(RayError, OSError):
                remove_placement_group(group)
        if post is not None:
            with self._lock:
                post.sessions, post.idle_since = post.sessions - 1, time.monotonic()

    def _retire(self, *, everything: bool) -> None:
        long_ago = time.monotonic() - LINGER
        with self._lock:
            idle = [
                self._posts.pop(node)
                for node, post in list(self._posts.items())
                if everything or (post.sessions == 0 and post.idle_since < long_ago)
            ]
        if idle and ray.is_initialized():
            with suppress(RayError, OSError):
                ray.wait(
                    [it.actor.close.remote() for it in idle], num_returns=len(idle), timeout=10
                )
                for post in idle:
                    ray.kill(post.actor)

    def refuse(self) -> None:
        """End the waits of sessions that have no node yet."""
        self._closed = True

    def close(self) -> None:
        if self._tidier is not None:
            self._freed.put(None)
            self._tidier.join()
