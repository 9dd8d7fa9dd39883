"""The page of `sandcell ui`, to mount in an ASGI application behind its own login.

`sandcell ui --help` describes the page itself.

`user` is called for every request, and may be `async`. Each decision is recorded under the name
that it gives. Anything but a name refuses the request, and without `user` everyone is refused.
Whoever it names can read the whole store and decide every proposal.

Tools run on a worker thread, and `async` ones on your application's loop. Several workers may serve
one store. Approvals that an ended worker left waiting are applied once a reviewer has the page
open.

The command's guards against other sites, markup and files all hold. Your application answers for
HTTPS, the login, and the names of its hosts. Over plain HTTP, a proxy in front of it must pass
`Host` on, since `X-Forwarded-Host` is not trusted. A link or a sign-in that arrives from another
site shows one button, to open the page.
"""

from sandcell._apps.page.application import app

__all__ = ["app"]
