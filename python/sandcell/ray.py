"""Pools whose sessions Ray places on the nodes of a cluster. Tools still run in the driver.

Install the same version of sandcell on the driver and on every node. Sessions that mostly wait for
a model need fewer `resources`, and custom resources choose nodes.

Each session is a placement group, so Ray queues sessions when the cluster is full, and its
autoscaler sees the demand. A session that finds no node in five minutes raises `ServerError`. Ray
only counts what is reserved; the policy's `Limits` are what holds a cell.

A node that gets a session runs one server for the pool, as an actor, which stops after a minute
with no session. The driver connects to it directly, on a free port of the node's address, with a
key made for that pool. That traffic is not encrypted, so keep the cluster on a private network. The
driver must be able to reach the nodes, which rules out most uses of Ray Client.

When a node dies, its runs fail with `CellLost`, and their sessions go on in fresh cells elsewhere.
A conversation goes on from its last save, so it loses at most its last scripts. `map` runs such an
item again, up to three more times, only if it had made no tool call and no HTTP request. A script
that crashes its own cell is not run again.
"""

from sandcell._base import extras as _extras

with _extras.needed("ray"):
    from sandcell._compat.ray.pools import AsyncRayPool, RayPool

__all__ = ["AsyncRayPool", "RayPool"]
