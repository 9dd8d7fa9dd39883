"""The page of `sandcell ui`, to mount in an ASGI application behind its own login."""

from sandcell._apps.page.application import app

__all__ = ["app"]
