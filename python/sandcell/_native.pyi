from pathlib import Path
from typing import Any, Self, TypeAlias, final

__all__ = ["Budget", "Policy"]

_RuleData: TypeAlias = tuple[str, dict[str, str], dict[str, str], int | None]
_CredentialData: TypeAlias = tuple[str, str, str, str]

@final
class Policy:
    def __new__(
        cls,
        parent: Policy | None,
        mounts: dict[str, str] | None,
        network: list[str] | None,
        credentials: list[_CredentialData] | None,
        rules: dict[str, _RuleData],
        limits: dict[str, str],
    ) -> Self: ...
    @staticmethod
    def load(path: str) -> Policy: ...
    def with_mount(self, name: str, path: str) -> Policy: ...
    def mounts(self) -> dict[str, Path]: ...
    def network(self) -> list[str]: ...
    def credentials(self) -> list[_CredentialData]: ...
    def rules(self) -> dict[str, _RuleData]: ...
    def limits(self) -> dict[str, Any]: ...

@final
class Budget:
    def __new__(cls) -> Self: ...
