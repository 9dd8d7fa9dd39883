"""Fills in the variables of a server's settings, in the spellings that MCP clients have."""

import os
import re
from pathlib import Path

from sandcell._base.errors import UsageError
from sandcell._tools.credentials import Credentials
from sandcell._tools.imported import read_text
from sandcell._tools.mcp import warn

# The first two are narrow, since an argument may be code, such as `serve({file: "a.db"})`.
_VARIABLE = re.compile(
    r"""
      \$?\{file:(?P<file>[\w~./\\][^{}'",]*)\}
    | \{env:(?P<env>[A-Za-z_][A-Za-z0-9_]*)\}
    | \$\{(?:env:)?(?P<braced>[^{}:]*)(?::-(?P<default>[^{}]*))?\}
    | (?P<foreign>\$\{[^{}]*\}|\$\{\{[^{}]*\}\})
    | \$(?P<bare>[A-Za-z_][A-Za-z0-9_]*)
    """,
    re.VERBOSE,
)
_BARE_ARGUMENT = re.compile(r"(?:[^\s=]*=)?\$([A-Z_][A-Z0-9_]*)(?:/\S*)?")


class Variables:
    def __init__(self, folder: Path, credentials: Credentials, server: str) -> None:
        """`folder` holds the file of settings. What is filled in is noted in `credentials`."""
        self._folder, self._credentials, self._server = folder, credentials, server
        # An editor keeps the file in a hidden folder of the workspace.
        workspace = folder.parent if folder.name in (".vscode", ".cursor", ".roo") else folder
        self._known = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, text: str, *, bare: bool = True) -> str:
        """Without `bare`, the text may be code. `$NAME` then stays as it is, since it may be meant
        for a shell, and so does an `{env:NAME}` or a `{file:PATH}` that names nothing."""

        def fill(found: re.Match[str]) -> str:
            try:
                return self._fill(found, bare)
            except UsageError as error:
                if bare or found[0].startswith("$"):
                    raise
                warn(f"{found[0]} is passed on as it is: {error}")
                return found[0]

        return _VARIABLE.sub(fill, text)

    def _fill(self, found: re.Match[str], bare: bool) -> str:
        if found["foreign"]:
            raise UsageError(
                f"{self._server} uses {found[0]}, which only an editor can fill in; "
                "name an environment variable instead, as in ${API_TOKEN}"
            )
        if found["file"]:
            return self._file(found["file"])
        if found["bare"] and not (bare and _is_variable(found)):
            return found[0]
        name = found["env"] or found["bare"] or found["braced"]
        value = self._known.get(name, os.environ.get(name))
        if found["default"] is not None and not value:
            return found["default"]
        if value is None:
            raise UsageError(
                f"{self._server} needs the environment variable {name}, which is not set"
            )
        return self._credentials.read({name: value}, self._server)[name]

    def _file(self, name: str) -> str:
        try:
            value = read_text(self._folder / os.path.expanduser(name)).strip()
        except UsageError as error:
            raise UsageError(f"{self._server} needs a file: {error}") from None
        # A value is put in a file of its own to keep it secret.
        self._credentials.suspect(value)
        return value


def bare_name(argument: str) -> str | None:
    """The name in an argument such as `$TOKEN` or `--key=$TOKEN`, which is not filled in."""
    found = _BARE_ARGUMENT.fullmatch(argument)
    return found[1] if found else None


def _is_variable(found: re.Match[str]) -> bool:
    """Tells `$TOKEN` from a dollar sign in a password or a query, such as `pa$sword`."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    stands_alone = before[-1:] in ("", " ") and after[:1] in ("", " ")
    # A shell sets `_`, which no settings mean.
    is_set = found["bare"] in os.environ and found["bare"] != "_"
    return is_set or (stands_alone and found["bare"].isupper())
