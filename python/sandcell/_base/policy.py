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

    `MB` and `M` are powers of 1000, and `MiB` is a power of 1024. `seconds` may be at most a year,
    and `value` from 1 KiB to 2 GiB.

    ## Time

    At the deadline the script gets an exception and its child processes are killed. The run fails
    even if the script catches it. A script that has not ended 0.3 s later, such as one in a long
    call to C, is killed.

    The time for which the machine holds the script up does not count. That is while it waits for a
    core that another program has, while the host is suspended, and while the host, with none of the
    script's calls in hand, is late to read what it has sent. So on a busy machine a run can outlast
    `seconds` by the wall clock, but it never gets more CPU time for that. Waiting does count once
    it has come to ten times the limit and a minute, around the start and end of a child process,
    and on a kernel with no seccomp listener. Through a server, `seconds` is plain wall time.

    Time spent in tools counts, and time between runs does not: the cell, its threads and its
    children are stopped then. A `def` tool cannot be interrupted. If it runs on the caller's
    thread, the script is still stopped on time, but `run` returns only when the tool does.

    ## Memory

    The host samples a running cell every 5 ms, or with over eight awake, whenever it has used 2 ms
    of CPU by then. It samples it once more at the end of a run that took a millisecond or longer.

    - The heap, stacks and page tables of all the cell's processes count once touched, so reserving
      is free. Pages that forks share count once.
    - Anonymous shared mappings, such as `mmap.mmap(-1, size)`, count in full, until the last page
      is unmapped.
    - The pages that only a checkpoint holds count too.
    - The template's pages do not count, even if the script overwrites them.
    - Mapped files, and `multiprocessing.shared_memory`, count as disk, if the cell wrote them.
    - Kernel buffers behind pipes and descriptors do not count, but the limit on descriptors bounds
      them.

    An uncaught `MemoryError` is also reported as this limit, and keeps the variables.

    ## Disk

    The working folder, `out/`, `HOME` and `TMPDIR` count together, in allocated blocks, and so do
    deleted files that are still open or mapped. Mounts do not count. In `out/`, holes and each hard
    link count in full, since the host copies them.

    In `namespaces` mode the files live in the cell's own tmpfs, which takes RAM beyond `memory`,
    and the kernel caps their total at 64 KiB past the limit. In `landlock` mode they live beneath
    the host's `TMPDIR`. There the kernel caps each file in the same way, and the total is sampled
    by walking the folder. A deleted file that is mapped but not open then counts only as far as it
    is mapped, and a cell may have 16 of those.

    Each run stats every file in `out/`, even if it wrote none. A file there that the script holds
    open for both reading and writing, such as a database or a mapping, is also read in full.

    A run whose files are within the limit when it ends, as after one write that was too large and
    was cleaned up, may keep its variables. Files in accepted results stay in the host's temporary
    folder for as long as the host refers to them.

    In `landlock` mode a script that is written to cheat can hide up to 16 times the limit in those
    16 files, and can move files about during a walk. Put `TMPDIR` on a volume of its own if that
    matters.

    ## Values, output and calls

    A value weighs the bytes of its strings and buffers, plus 12 for each scalar, 32 for each
    container and 64 for each set. As Python objects in the host it can take several times that. The
    arguments of unanswered calls share the limit with HTTP responses that the cell has not read. A
    cell that does not read its replies has no further calls started.

    A final value or an argument that is too large raises an exception in the script, which it may
    catch. A tool's result or a response that is too large ends the run.

    stdout and stderr share `output`. `on_output` gets everything. Refused calls count towards
    `calls`.

    ## Threads and processes

    These limits are exact. A refused start fails as it would on a full machine, with
    `BlockingIOError` or `RuntimeError`. Uncaught, that is `LimitExceeded`; caught, it leaves a note
    in `result.text`. A failed run's processes are killed. A process counts until it has been waited
    for.

    `subprocess`, `os.system` and `multiprocessing.Process` work once `processes` allows them.
    Children have the cell's confinement, share its limits, and can neither call tools nor make
    requests. `multiprocessing` always forks. A manager takes one more process, and so does shared
    memory.

    `multiprocessing.Pool`, `ProcessPoolExecutor`, joblib and torch's `DataLoader`, and so `n_jobs=`
    and `workers=`, start as many workers as the limit has room for. With no room they do each job
    in the script's own thread, where a job's changes to globals last and a job that outlasts its
    timeout gives a warning and its result. They do so too once polars is imported, since it hangs
    in a fork; in a `Process` whose parent has used polars, its queries raise.

    A start waits for the host, and can fail with `EINTR` if a signal that the script handles
    arrives just then. Where the kernel gives `namespaces` mode no seccomp listener, as under
    gVisor, both limits are sampled and a cell past one is killed.

    ## Fixed limits

    - A script may have 16 MiB, and a value may nest 200 levels deep.
    - A run may return 32 images, of 1 MiB each.
    - A cell may hold 100,000 files and folders. Folders may nest 64 levels deep in `out/`, and in
      `landlock` mode anywhere. Passing either is reported as `disk`.
    - A process may have 1,000 descriptors.
    - When the host must read a process's list of mappings, the list may have 2 MiB, which is about
      15,000 mappings. Passing that is reported as `memory`.
    - The requests under way, with those of earlier runs, may number twice `concurrency`.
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

    Attributes:
        mode: `"allow"`, `"ask"`, `"stage"` or `"deny"`.
        max: The most that each of these arguments may be in one call.
        max_total: The most that each of these arguments may add up to.
        max_calls: The most calls.
        per: With `"day"`, `"week"` or `"month"`, sums and counts start again at midnight. Weeks
            begin on Monday.
        zone: The time zone of that midnight, such as `"Europe/Berlin"`.
        unique: Arguments whose values may occur together in only one call that the budget counts.
        signed: Whether amounts may be negative. Ceilings then bound their size, so 5 and -5 take 10
            from a total.

    Sums and counts are kept for each tool, also under a glob, over all sessions that share a
    `Budget`. Arithmetic is exact and decimal, so ten calls of 0.1 fit in 1. A bounded argument that
    is missing, negative, not finite or not a number is refused.

    `unique` never starts again, so add a date or a week to its arguments if a call may recur. It
    compares validated values, with their defaults: `5` and `5.0` are the same, and so are two dicts
    in different orders, and one instant in two time zones. Text must match exactly, so have the
    tool's type strip it or set its case if that may vary.

    Ceilings apply in all modes, to the validated arguments, in the order in which the script makes
    its calls, and before anyone is asked. A call that runs counts even if it fails or its run is
    rolled back. One that the approver refuses does not. A staged call counts until its run is
    discarded or its proposal is rejected or goes stale. It counts in the period in which it was
    staged.

    When a session opens, a ceiling or `unique` on an argument that the tool lacks is an error, and
    so is a key that is a near miss of a tool's name. Other rules for absent tools are ignored.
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
        network: Entries of the form `[METHODS] HOST[:PORT][/PATH]`. A bare host allows GET and
            HEAD.
        credentials: For each host, the headers to add out of the script's sight.
        rules: For each tool's name or glob, a `Rule` or just a mode.
        limits: How much the session may use.

    A policy is immutable, and a mistake in one raises `PolicyError`.

    ## Mounts

    A mount's path is made absolute, and `~` is expanded, when the policy is built. It must exist
    when a session opens.

    A mount is live: each run sees the host's files as they are, even if another file or folder has
    taken the mount's place, and variables are kept. In `landlock` mode a cell cannot be given new
    paths, so it then reads hard links to the new files, kept in `TMPDIR` and renewed before each
    run, which takes longer the more files there are. Across file systems these are copies, of at
    most `Limits.disk` bytes for all mounts together. If a session cannot follow a change, the next
    result says so.

    A name is letters, digits, `_`, `-` and `.`, with no dot first. These are taken: `out`, `work`,
    `tmp`, `dev`, `proc`, `sys`, `etc`, `usr`, `bin`, `sbin`, `lib`, `lib32`, `lib64`.

    ## Requests

    - Each redirect, up to 10, is checked like a new request.
    - The host connects only to addresses that it has checked. It refuses loopback, private,
      link-local and other special addresses unless an entry names them. For an internal name, list
      its address too: `["wiki.corp", "10.0.0.5"]`.
    - A response is bounded in time, and in size after decompression.
    - The host sets `Host`, `Accept-Encoding` and the framing headers. It refuses headers that
      override the method, host or path, such as `X-HTTP-Method-Override`. It does not read queries
      or bodies, so a server that honours `_method=DELETE` there must be trusted with that method.
    - HTTPS trusts the platform's roots, or `SSL_CERT_FILE` and `SSL_CERT_DIR` where set. It has no
      post-quantum key exchange. Proxy variables are ignored and cookies are not kept.

    Scripts use `fetch`, `urllib`, `urllib3`, `requests` or `httpx`. The last three, and a urllib
    opener with a cookie jar or its own handler of redirects, keep their own cookies and follow
    redirects themselves, unless a redirect leaves its origin and the policy has credentials. Their
    options for proxies and certificates are ignored, and a response arrives whole even if it is
    streamed.

    ## Credentials

    The host reads each variable when a session opens, and adds the header in place of any that the
    script set. The key is one exact host that `network` allows. Without a port, it covers every
    allowed port of that host.

    - A credential is sent only over HTTPS or loopback, and never once a redirect has left the first
      origin.
    - A verbatim echo of the secret in a response or an error becomes `[redacted]`. A redirect to a
      URL that holds the secret is refused. So is a `Range` request to a host with credentials,
      which could read an echo in pieces.
    - An echo that the server has transformed, such as base64, is not caught.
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

        - The given `mounts` replace the parent's; each is one of them, or lies beneath one once
          links are resolved.
        - The given `network` replaces the parent's, within what that allows; credentials that no
          longer apply are dropped.
        - The given `credentials` replace the parent's, and are among them.
        - The given `rules` add to the parent's, which all stay in force (`deny` > `stage` > `ask` >
          `allow`).
        - The given `limits` are inherited field by field, and can only go down.

        A child's total with another period holds beside the parent's: 100 a day under 1,000 a month
        is bound by both. A child cannot add `signed`, or further arguments to `unique`.

        A child inherits ceilings, not what has been spent. Give both sessions one `Budget` to bound
        them together.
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
