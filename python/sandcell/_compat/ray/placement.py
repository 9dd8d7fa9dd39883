"""Has Ray choose a node for each session, and keeps a server there while it is wanted."""

import queue
import secrets
import threading
import time
import weakref
from collections.abc import Callable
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

from sandcell._base.errors import Error, ServerError, UsageError
from sandcell._compat.ray.node import Node

# How long to wait for a node, which is enough for an autoscaler to add one.
PLACEMENT_SECONDS = 300.0
# How long an unused server lasts. Its actor keeps the node from being scaled down.
IDLE_SECONDS = 60.0


@dataclass(eq=False)
class _NodeServer:
    """A node's server, and when a session last left it."""

    actor: Any
    idle_since: float = 0


class _Reservation:
    """A session's connection holds this. When it is collected, Ray's resources are released."""


class Placement:
    def __init__(self, bundle: dict[str, float], server: tuple[str | None, list[str], str]) -> None:
        self._bundle, self._server_options, self._secret = bundle, server, secrets.token_urlsafe(32)
        self._lock, self._closed = threading.Lock(), False
        self._servers: dict[str, _NodeServer] = {}
        self._reserved: dict[PlacementGroup, _NodeServer | None] = {}
        # A reservation may be collected on an event loop, which must not wait for Ray. So a thread
        # releases them.
        self._freed: queue.SimpleQueue[PlacementGroup | None] = queue.SimpleQueue()
        self._cleaner: threading.Thread | None = None
        self.make_room: Callable[[], object] = lambda: None
        """Called again and again while Ray has no node for a session."""

    def locate(self) -> tuple[str, str, object]:
        """A server's URL and key, and the object that keeps the session's resources reserved."""
        deadline = time.monotonic() + PLACEMENT_SECONDS
        while True:
            self._check(deadline)
            group, url = self._reserve(), None
            try:
                url = self._await_server(group, deadline)
            finally:
                if url is None:
                    self._release(group)
            if url is not None:
                return url, self._secret, self._reservation(group)

    def _reservation(self, group: PlacementGroup) -> _Reservation:
        """This is a separate function because an exception can keep `locate`'s variables alive."""
        reservation = _Reservation()
        weakref.finalize(reservation, self._freed.put, group)
        return reservation

    def _reserve(self) -> PlacementGroup:
        group = placement_group([self._bundle])
        with self._lock:
            self._reserved[group] = None
            if self._cleaner is None:
                self._cleaner = threading.Thread(
                    target=self._clean_up, name="sandcell-ray", daemon=True
                )
                self._cleaner.start()
        return group

    def _await_server(self, group: PlacementGroup, deadline: float) -> str | None:
        """The URL of the server on the node that Ray chose, or `None` if that node has died."""
        self._wait(group.ready(), deadline, self.make_room)
        node = placement_group_table(group)["bundles_to_node_id"].get(0)
        if not node:
            return None
        server = self._server_on(node, group)
        try:
            # Ask for every session, since the answer also shows that the server is alive.
            return str(ray.get(self._wait(server.actor.url.remote(), deadline)))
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
                if self._servers.get(node) is server:
                    del self._servers[node]
            return None

    def _wait(self, answer: Any, deadline: float, meanwhile: Callable[[], object] = tuple) -> Any:
        while not ray.wait([answer], timeout=0.5)[0]:
            self._check(deadline)
            meanwhile()
        self._check(deadline)
        return answer

    def _check(self, deadline: float) -> None:
        if self._closed:
            raise UsageError("the pool is closed")
        if time.monotonic() > deadline:
            raise ServerError(
                f"Ray found no node with {self._bundle} free in {PLACEMENT_SECONDS:g} s; close "
                "some sessions, add nodes, or pass smaller resources="
            )

    def _server_on(self, node: str, group: PlacementGroup) -> _NodeServer:
        with self._lock:
            if node not in self._servers:
                pinned = NodeAffinitySchedulingStrategy(node, soft=False)
                kind: Any = ray.remote(num_cpus=0, scheduling_strategy=pinned)(Node)
                self._servers[node] = _NodeServer(kind.remote(self._secret, *self._server_options))
            server = self._reserved[group] = self._servers[node]
            return server

    def _clean_up(self) -> None:
        while True:
            with suppress(queue.Empty):
                if (group := self._freed.get(timeout=IDLE_SECONDS / 4)) is None:
                    return
                self._release(group)
            self._stop_idle_servers(time.monotonic() - IDLE_SECONDS)

    def _release(self, group: PlacementGroup) -> None:
        with self._lock:
            if server := self._reserved.pop(group, None):
                server.idle_since = time.monotonic()
        # After `ray.shutdown`, any call would start a new cluster.
        if ray.is_initialized():
            with suppress(RayError, OSError):
                remove_placement_group(group)

    def _stop_idle_servers(self, idle_since: float) -> None:
        with self._lock:
            in_use = set(self._reserved.values())
            idle = [
                self._servers.pop(node).actor
                for node, server in list(self._servers.items())
                if server not in in_use and server.idle_since <= idle_since
            ]
        if idle and ray.is_initialized():
            with suppress(RayError, OSError):
                ray.wait([it.close.remote() for it in idle], num_returns=len(idle), timeout=10)
                for actor in idle:
                    ray.kill(actor)

    def stop_placing(self) -> None:
        """Make every wait for a node fail. Sessions that already have a node keep it."""
        self._closed = True

    def close(self) -> None:
        self.stop_placing()
        if self._cleaner is not None:
            self._freed.put(None)
            self._cleaner.join()
        for group in list(self._reserved):
            self._release(group)
        self._stop_idle_servers(time.monotonic())
