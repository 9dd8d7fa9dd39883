"""Pools whose sessions Ray places on the nodes of a cluster. Tools still run in the driver."""

from sandcell import _extras

with _extras.needed("ray"):
    from sandcell._ray.pools import AsyncRayPool, RayPool

__all__ = ["AsyncRayPool", "RayPool"]
