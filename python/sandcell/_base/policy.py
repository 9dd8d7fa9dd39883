"""Everything a session may touch. This module checks Python types; the core checks the rest."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Number
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NoReturn, Self, TypeAlias

from sandcell import _native as native
from sandcell._base.errors import PolicyError, UsageError

Mode: TypeAlias = Literal["allow", "ask", "stage", "deny"]
Period: TypeAlias = Literal["day", "week", "month"]
StrPath: TypeAlias = str | os.PathLike[str]


class _Value:
    """An immutable object that is compared, hashed and shown by its `_fields`.

    A frozen dataclass would not do: the fields include mappings, which it cannot hash, and
    properties that read from the core.
    """

    _fields: tuple[str, ...] = ()
    _defaults: Mapping[str, object] = MappingProxyType({})

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        values = self._values().values()
        return hash(tuple(frozenset(it) if isinstance(it, Mapping) else it for it in values))

    def __repr__(self) -> str:
        fields = (
            f"{name}={dict(value) if isinstance(value, Mapping) else value!r}"
            for name, value in self._values().items()
            if value not in (None, (), {}, self._defaults.get(name))
        )
        return f"{type(self).__name__}({', '.join(fields)})"


class Limits(_Value):
    """How much a session may use. A size is a number of bytes, or text such as "2GiB".

    A field that is left out has its default, or in `Policy.narrow` the parent's value.
    """

    seconds: float
    """Wall time of a run, less time spent waiting for a person. Default: 60."""
    memory: int
    """Bytes that the session uses beyond the template. Default: 1 GiB."""
    disk: int
    """Bytes that the session writes. Default: 1 GiB."""
    value: int
    """Bytes of one value crossing the boundary, and of all in flight. Default: 256 MiB."""
    output: int
    """Bytes of printed text kept per run; the rest is counted. Default: 10 MiB."""
    calls: int
    """Tool calls and HTTP requests per run. Default: 10,000."""
    concurrency: int
    """Tool calls in flight; more wait their turn. Default: 64."""
    threads: int
    """Threads alive at once, besides the main one. Default: 64."""
    processes: int
    """Processes alive at once, besides the cell. Default: 0."""

    _fields = tuple(__annotations__)  # Those above.
    _given: dict[str, str]

    def __init__(
        self,
        *,
        seconds: float | None = None,
        memory: int | str | None = None,
        disk: int | str | None = None,
        value: int | str | None = None,
        output: int | str | None = None,
        calls: int | None = None,
        concurrency: int | None = None,
        threads: int | None = None,
        processes: int | None = None,
    ) -> None:
        values = (seconds, memory, disk, value, output, calls, concurrency, threads, processes)
        given = {
            name: it if isinstance(it, str) else _number(it, f"limits.{name}")
            for name, it in zip(self._fields, values, strict=True)
            if it is not None
        }
        vars(self).update(native.Policy(None, None, None, None, {}, given).limits(), _given=given)


class Rule(_Value):
    """A tool's mode and ceilings.

    `max` bounds arguments in each call. `max_total` bounds their sums and `max_calls` the number
    of calls, for each tool, over all that share a `Budget`. With `per`, those two start again each
    day, week or month, at midnight in `zone`. `unique` refuses a call whose values of these
    arguments are those of a call that the budget counts, in any period. With `signed`, amounts may
    be negative, and ceilings bound their size.
    """

    mode: Mode
    max: Mapping[str, float | Decimal]
    max_total: Mapping[str, float | Decimal]
    max_calls: int | None
    per: Period | None
    zone: str
    unique: tuple[str, ...]
    signed: bool

    _fields = tuple(__annotations__)  # Those above.
    _defaults = MappingProxyType({"zone": "UTC", "signed": False})
    _native: native.Rule

    def __init__(
        self,
        mode: Mode,
        *,
        max: Mapping[str, float | Decimal] | None = None,
        max_total: Mapping[str, float | Decimal] | None = None,
        max_calls: int | None = None,
        per: Period | None = None,
        zone: str = "UTC",
        unique: Iterable[str] | None = None,
        signed: bool = False,
    ) -> None:
        if max_calls is not None and (type(max_calls) is not int or not 0 <= max_calls < 2**64):
            raise PolicyError(f"max_calls must be a whole number, 0 or more, not {max_calls!r}")
        if not isinstance(zone, str):
            raise _wrong("zone", 'a name such as "Europe/Berlin"', zone)
        if per is None and zone != "UTC":
            raise PolicyError('zone says when a period begins, so it needs a per, such as "day"')
        if not isinstance(signed, bool):
            raise _wrong("signed", "True or False", signed)
        given = (
            _text(mode, "a rule's mode"),
            _ceilings(max, "max"),
            _ceilings(max_total, "max_total"),
            max_calls,
            None if per is None else _text(per, "per"),
            zone,
            [] if unique is None else _texts(unique, "unique", '["invoice"]', "an entry of unique"),
            signed,
        )
        # A policy checks that the fields make sense together.
        checked = native.Policy(None, None, None, None, {"*": native.Rule(given)}, {})
        self._fill(checked.rules()["*"])

    def _fill(self, rule: native.Rule) -> Self:
        mode, each, total, calls, per, zone, unique, signed = rule.data()
        values = mode, _amounts(each), _amounts(total), calls, per, zone, tuple(unique), signed
        vars(self).update(zip(self._fields, values, strict=True), _native=rule)
        return self

    def __eq__(self, other: object) -> bool:
        # A rule that combines others may have totals for more periods than its fields show.
        return isinstance(other, Rule) and self._native == other._native

    __hash__ = _Value.__hash__


class Secret(_Value):
    """Where the host finds a secret. It holds the secret's name, never its value."""

    name: str
    prefix: str

    _fields = ("name", "prefix")

    def __init__(self, *_: NoReturn) -> None:
        raise PolicyError('name an environment variable instead: Secret.env("API_TOKEN")')

    @classmethod
    def env(cls, name: str, *, prefix: str = "") -> Self:
        """The environment variable `name`, read when a session opens and sent after `prefix`."""
        secret = cls.__new__(cls)
        vars(secret).update(name=_text(name, "a variable's name"), prefix=_text(prefix, "prefix"))
        return secret

    def __repr__(self) -> str:
        return f"Secret.env({self.name!r})"


class Budget:
    """What has been spent against `max_total`, `max_calls` and `unique`. Sessions given one share
    it. `Budget()` ends with the process, and `store.budget(name)` outlasts it."""

    def __init__(self) -> None:
        self._native = native.Budget()

    def spent(self, tool: str, argument: str | None = None) -> int | Decimal:
        """The sum of a bounded argument over the tool's calls, or without one, their number.

        It covers the present day, week or month if the rule of the tool's latest call had one.
        Calls that are staged or wait for a person count too.
        """
        if not (isinstance(tool, str) and isinstance(argument, str | None)):
            example = 'such as spent("refund", "amount")'
            raise UsageError(f"spent takes the names of a tool and an argument, {example}")
        text = self._native.spent(tool, argument)
        return int(text) if text.isdigit() else Decimal(text)

    @classmethod
    def _wrap(cls, budget: native.Budget) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._native = budget
        return wrapper

    def __repr__(self) -> str:
        name = self._native.name()
        return "<Budget in memory>" if name is None else f"<Budget {name!r} in a store>"


class Policy(_Value):
    """Everything a session may touch. `str(policy)` is the one-page review.

    Args:
        mounts: Folders or files that the cell may read, by the name that it sees.
        network: Entries of the form "[METHODS] HOST[:PORT][/PATH]". A bare host allows GET and
            HEAD.
        credentials: For each host, the headers to add out of the script's sight.
        rules: For each tool's name or glob, a `Rule` or just a mode.
        limits: How much the session may use.
    """

    _fields = ("mounts", "network", "credentials", "rules", "limits")
    _native: native.Policy

    def __init__(
        self,
        *,
        mounts: Mapping[str, StrPath] | None = None,
        network: Iterable[str] | None = None,
        credentials: Mapping[str, Mapping[str, Secret]] | None = None,
        rules: Mapping[str, Rule | Mode] | None = None,
        limits: Limits | None = None,
    ) -> None:
        vars(self)["_native"] = _build(None, mounts, network, credentials, rules, limits)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a TOML file. Relative mounts are relative to the file's folder."""
        return cls._wrap(native.Policy.load(os.path.expanduser(_path(path, "a policy file"))))

    def narrow(
        self,
        *,
        mounts: Mapping[str, StrPath] | None = None,
        network: Iterable[str] | None = None,
        credentials: Mapping[str, Mapping[str, Secret]] | None = None,
        rules: Mapping[str, Rule | Mode] | None = None,
        limits: Limits | None = None,
    ) -> Self:
        """A policy that inherits whatever is left out. Any widening raises `PolicyError`.

        Mounts, network and credentials, where given, replace this policy's. Rules add to this
        policy's, and limits are inherited one by one.
        """
        return self._wrap(_build(self._native, mounts, network, credentials, rules, limits))

    @property
    def mounts(self) -> Mapping[str, Path]:
        """The absolute host path behind each name."""
        return MappingProxyType(self._native.mounts())

    @property
    def network(self) -> tuple[str, ...]:
        """The network entries, in their normal spelling."""
        return tuple(self._native.network())

    @property
    def credentials(self) -> Mapping[str, Mapping[str, Secret]]:
        """The secret behind each header, by host."""
        hosts: dict[str, dict[str, Secret]] = {}
        for host, header, name, prefix in self._native.credentials():
            hosts.setdefault(host, {})[header] = Secret.env(name, prefix=prefix)
        return MappingProxyType(hosts)

    @property
    def rules(self) -> Mapping[str, Rule]:
        """The tool rules by name or glob, inherited ones included."""
        rules = self._native.rules().items()
        return MappingProxyType({key: Rule.__new__(Rule)._fill(data) for key, data in rules})

    @property
    def limits(self) -> Limits:
        """The resource limits."""
        return Limits(**self._native.limits())

    def rule_for(self, tool: str, *, vetted: bool = True) -> Rule:
        """The rule in force for a tool. If none matches, a `vetted` tool is allowed, and any
        other needs approval."""
        data = self._native.rule_for(_text(tool, "a tool's name"), "host" if vetted else "unvetted")
        return Rule.__new__(Rule)._fill(data)

    def __str__(self) -> str:
        return self._native.review(None)

    def _with_mounts(self, mounts: Mapping[str, StrPath]) -> Self:
        policy = self._native
        for name, path in _mounts(mounts).items():
            policy = policy.with_mount(name, path)
        return self._wrap(policy)

    @classmethod
    def _wrap(cls, policy: native.Policy) -> Self:
        wrapper = cls.__new__(cls)
        vars(wrapper)["_native"] = policy
        return wrapper


def _build(
    parent: native.Policy | None,
    mounts: object,
    network: object,
    credentials: object,
    rules: object,
    limits: object,
) -> native.Policy:
    if limits is not None and not isinstance(limits, Limits):
        raise _wrong("limits", "a Limits, such as Limits(seconds=30)", limits)
    return native.Policy(
        parent,
        None if mounts is None else _mounts(mounts),
        None if network is None else _network(network),
        None if credentials is None else _credentials(credentials),
        {} if rules is None else _rules(rules),
        {} if limits is None else limits._given,
    )


def _mounts(mounts: object) -> dict[str, str]:
    items = _items(mounts, "mounts", '{"data": "./exports"}')
    return {name: _path(path, f"mount {name!r}") for name, path in items}


def _network(network: object) -> list[str]:
    return _texts(network, "network", '["api.example.com"]', "a network entry")


def _texts(given: object, what: str, example: str, each: str) -> list[str]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise _wrong(what, f"a list such as {example}", given)
    return [_text(entry, each) for entry in given]


def _credentials(credentials: object) -> list[native._CredentialData]:
    example = '{"Authorization": Secret.env("API_TOKEN")}'
    found = []
    for host, headers in _items(credentials, "credentials", f'{{"api.example.com": {example}}}'):
        for header, secret in _items(headers, "a host's credentials", example):
            if not isinstance(secret, Secret):
                raise _wrong("a credential", 'a Secret, such as Secret.env("API_TOKEN")', secret)
            found.append((host, header, secret.name, secret.prefix))
    return found


def _rules(rules: object) -> dict[str, native.Rule]:
    items = _items(rules, "rules", '{"delete_*": "deny"}')
    for key, rule in items:
        if not isinstance(rule, Rule | str):
            raise _wrong(f"rule {key!r}", 'a Rule, or a mode such as "deny"', rule)
    return {key: (it if isinstance(it, Rule) else Rule(it))._native for key, it in items}


def _ceilings(ceilings: object, kind: str) -> dict[str, str]:
    items = [] if ceilings is None else _items(ceilings, kind, '{"amount": 100}')
    return {argument: _number(most, f"{kind} for {argument!r}") for argument, most in items}


def _amounts(ceilings: dict[str, str]) -> Mapping[str, float | Decimal]:
    return MappingProxyType({argument: _amount(text) for argument, text in ceilings.items()})


def _amount(text: str) -> float | Decimal:
    if text.isdigit():
        return int(text)
    if repr(float(text)) == text:
        return float(text)
    return Decimal(text)


def _items(mapping: object, what: str, example: str) -> list[tuple[str, Any]]:
    if not isinstance(mapping, Mapping):
        raise _wrong(what, f"a dict such as {example}", mapping)
    return [(_text(key, f"a key of {what}"), value) for key, value in mapping.items()]


def _number(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, Number):
        raise _wrong(what, "a number", value)
    # This lets a whole float, such as 2e9, stand for an integer.
    return str(value).removesuffix(".0")


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise _wrong(what, "a str", value)
    return value


def _path(value: object, what: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _wrong(what, "a path", value)
    return os.fsdecode(value)


def _wrong(what: str, expected: str, value: object) -> PolicyError:
    # Only the type is named, because the value may be a secret.
    return PolicyError(f"{what} must be {expected}, not {type(value).__name__}")
