"""A whole policy, which the engine holds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Self

from sandcell import _native as native
from sandcell._base.paths import StrPath
from sandcell._base.policy.checks import as_items, as_path, as_text, as_texts, wrong_type
from sandcell._base.policy.limits import Limits
from sandcell._base.policy.rule import Mode, Rule
from sandcell._base.policy.secret import Secret
from sandcell._base.policy.value import Value


class Policy(Value):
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
        return cls._wrap(native.Policy.load(os.path.expanduser(as_path(path, "a policy file"))))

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
        data = self._native.rule_for(
            as_text(tool, "a tool's name"), "host" if vetted else "unvetted"
        )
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
        raise wrong_type("limits", "a Limits, such as Limits(seconds=30)", limits)
    return native.Policy(
        parent,
        None if mounts is None else _mounts(mounts),
        None if network is None else _network(network),
        None if credentials is None else _credentials(credentials),
        {} if rules is None else _rules(rules),
        {} if limits is None else limits._given,
    )


def _mounts(mounts: object) -> dict[str, str]:
    items = as_items(mounts, "mounts", '{"data": "./exports"}')
    return {name: as_path(path, f"mount {name!r}") for name, path in items}


def _network(network: object) -> list[str]:
    return as_texts(network, "network", '["api.example.com"]', "a network entry")


def _credentials(credentials: object) -> list[native._CredentialData]:
    example = '{"Authorization": Secret.env("API_TOKEN")}'
    found = []
    for host, headers in as_items(credentials, "credentials", f'{{"api.example.com": {example}}}'):
        for header, secret in as_items(headers, "a host's credentials", example):
            if not isinstance(secret, Secret):
                raise wrong_type(
                    "a credential", 'a Secret, such as Secret.env("API_TOKEN")', secret
                )
            found.append((host, header, secret.name, secret.prefix))
    return found


def _rules(rules: object) -> dict[str, native.Rule]:
    items = as_items(rules, "rules", '{"delete_*": "deny"}')
    for key, rule in items:
        if not isinstance(rule, Rule | str):
            raise wrong_type(f"rule {key!r}", 'a Rule, or a mode such as "deny"', rule)
    return {key: (it if isinstance(it, Rule) else Rule(it))._native for key, it in items}
