"""Keeps a store's password out of a message that quotes a misplaced argument."""

import os
import re

from sandcell._base.errors import UsageError
from sandcell._records.store import is_url

# The store takes these for addresses too, but they hold no password, and a message needs them.
_HARMLESS = re.compile(
    r"""
    \w+://(\w+@)?[\w.-]+(:\d+)?/\w*                # a user, a host and a database
    | https?://(?!.*password=)[^/@]+(/.*)?         # a web address without a login
    | [\w./:-]+@sha256:[0-9a-f]+                   # an image with its digest
    """,
    re.IGNORECASE | re.VERBOSE,
)


def without_passwords(error: Exception, arguments: list[str]) -> Exception:
    message = str(error)
    for argument in arguments:
        for part in _parts(argument.strip()):
            if is_url(part) and not _HARMLESS.fullmatch(part):
                as_path = os.path.normpath(os.path.expanduser(part))
                for form in (part, repr(part)[1:-1], os.path.normpath(part), as_path):
                    message = message.replace(form, "<hidden address>")
    return error if message == str(error) else UsageError(message)


def _parts(argument: str) -> list[str]:
    """What a message may quote of it. The value comes first, so that its flag stays legible."""
    value = re.sub(r"^(--[\w-]+=|-\w)", "", argument)
    from_each_scheme = [value[it.start() :] for it in re.finditer(r"(?<![\w+])[\w+]+:/", value)]
    return [value, value.partition("=")[2], *from_each_scheme, argument]
