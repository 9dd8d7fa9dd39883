"""The name of a secret that the host sends for a script."""

from __future__ import annotations

from typing import NoReturn, Self

from sandcell._base.errors import PolicyError
from sandcell._base.policy.checks import as_text
from sandcell._base.policy.value import Value


class Secret(Value):
    """Where the host finds a secret. It holds the secret's name, never its value.

    Attributes:
        name: The environment variable.
        prefix: What is sent before its value.
    """

    name: str
    prefix: str

    _fields = ("name", "prefix")

    def __init__(self, *_: NoReturn) -> None:
        raise PolicyError('name an environment variable instead: Secret.env("API_TOKEN")')

    @classmethod
    def env(cls, name: str, *, prefix: str = "") -> Self:
        """The environment variable `name`, read when a session opens and sent after `prefix`."""
        secret = cls.__new__(cls)
        vars(secret).update(
            name=as_text(name, "a variable's name"), prefix=as_text(prefix, "prefix")
        )
        return secret

    def __repr__(self) -> str:
        return f"Secret.env({self.name!r})"
