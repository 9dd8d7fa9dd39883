"""Logins to servers that need OAuth. The SDK runs the flow, and keeps and refreshes the tokens."""

import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from sandcell._base.errors import UsageError
from sandcell._base.paths import data_folder
from sandcell._tools.mcp import warn
from sandcell._tools.mcp.settings import OAuth, Settings


class LoginNeeded(UsageError):
    """A server refused to list its tools, and a login may change that."""


class UnreadableLogins(UsageError):
    """The file of tokens is damaged, or closed to this user."""


def folder() -> Path:
    """Where the tokens are. The SDK makes it and its one file for the user alone."""
    return Path(data_folder(), "logins")


def command(server: Settings, scopes: Sequence[str] = ()) -> str:
    """What a person runs to log in. It leaves out the URL, which may be a credential."""
    words = ["URL"]
    if server.file is not None:
        words = [*filter(None, [server.name]), "--config", str(server.file)]
    # The server chose the scopes. After `=` and within quotes, each stays one value of the flag.
    words += [f"--scope={it}" for it in scopes]
    return f"`sandcell mcp login {shlex.join(words)}`"


async def stored(server: Settings) -> UserAuth | None:
    """The user's login to this server, if there is one. It never opens a browser."""
    # Asking the SDK's store would create it, which a user without logins has no need of.
    if server.oauth is None or not os.path.isdir(folder()):
        return None
    try:
        tokens = await _auth(server, None).get_tokens()
    except OAuthError as error:
        # The SDK takes fewer forms of URL than a server without a login may have.
        if error.reason == "invalid_url":
            return None
        raise UnreadableLogins(
            f"cannot read the logins in {folder()}: {error}. If they are damaged, delete that "
            "folder and log in again"
        ) from None
    # A client's secret goes only to the issuer that the person saw when logging in.
    return None if tokens is None else _auth(server, tokens.authorization_server.issuer)


async def if_readable(server: Settings) -> UserAuth | None:
    """Like `stored`, but unreadable logins count as none, since most servers need none."""
    try:
        return await stored(server)
    except UnreadableLogins as error:
        warn(f"Connecting to {server} without a login: {error}")
        return None


async def log_in(
    server: Settings, show: Callable[[str, str], Awaitable[None]], more_scopes: Sequence[str]
) -> None:
    """Wait for a person to log in. `show(issuer, url)` must get the URL to their browser."""
    if server.oauth is None:
        raise UsageError(
            f"{server} takes no login: it has no url, has an Authorization header, "
            'or has "oauth": false'
        )
    # This says what to do about damaged logins, before a person has gone to any trouble.
    await stored(server)
    # Given the server's own form of asking for more scopes, the SDK keeps those that a login has.
    lack = {"error": "insufficient_scope", "scope": " ".join(more_scopes)}
    challenge = Challenge(server_url=server.url, params=lack) if more_scopes else None
    try:
        issuer = (await _auth(server, None).discover()).authorization_server.issuer
        await authorize_in_browser(
            _auth(server, issuer), challenge, open_url=lambda url: show(issuer, url)
        )
    except PreRegistrationRequiredError as error:
        raise UsageError(
            f"cannot log in to {server}: {error.issuer} registers no new clients. Register one "
            "there with the redirect URI http://localhost:PORT/callback, and add "
            '"oauth": {"clientId": ..., "clientSecret": ..., "callbackPort": PORT} to the settings'
        ) from None
    except OAuthError as error:
        why = server.credentials.redact(str(error))
        raise UsageError(f"cannot log in to {server}: {why}") from None


async def log_out(server: Settings) -> bool:
    """Delete the tokens, and have their issuer revoke them if it can. False if there were none."""
    if (auth := await stored(server)) is None:
        return False
    try:
        await auth.delete_tokens()
    except OAuthError as error:
        raise UsageError(f"cannot log out of {server}: {error}") from None
    return True


def _auth(server: Settings, issuer: str | None) -> UserAuth:
    oauth, client = server.oauth or OAuth(), None
    if oauth.client_id and issuer:
        client = RegisteredClient(
            issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret
        )
    try:
        settings = ServerSettings(
            client=client,
            scopes=oauth.scopes,
            redirect_uri=oauth.redirect_uri,
            allow_fixed_redirect_uri=oauth.redirect_uri is not None,
        )
    except ValueError as error:
        raise UsageError(f'"oauth" of {server} cannot be used: {error}') from None
    # A key that lay beside the file would protect no more than the file's mode does.
    store = FileOAuthStore(folder(), encryption_key=None)
    app = OAuthApp("sandcell", store=store, server_settings={server.url: settings})
    return app.auth(server.url, user_id="local")
