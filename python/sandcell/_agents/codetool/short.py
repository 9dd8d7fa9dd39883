"""The code tool for clients that cut a long description."""

from collections.abc import Callable

from sandcell._agents.codetool.async_tool import AsyncCodeTool
from sandcell._base.errors import UsageError
from sandcell._base.text import storable
from sandcell._tools.tool import Tool, Tools

_MAX_PAGE = 1 << 31


class ShortCodeTool(AsyncCodeTool):
    """Its scripts always have the helpers that give what `short_description` leaves out."""

    def short_description(self, missing: list[str]) -> str:
        """It stands for `description` and `context` together, and may block as they do.
        `missing` says why each server that should have given tools has not."""
        native, session = self._catalogue.native, self._session_facts()
        packages = self._launcher.installed_packages()
        return native.short_description(
            self.context, session, self._skills, list(map(storable, missing)), packages
        )

    def set_extra_tools(
        self, tools: Tools | None, *, final: Callable[..., object] | None = None
    ) -> None:
        super().set_extra_tools(tools, final=final)
        catalogue = self._catalogue

        def describe_session(page: int = 1) -> str:
            number = min(max(page, 0), _MAX_PAGE)
            try:
                return catalogue.native.page_of_rest(self.description, self.context, number)
            except UsageError as error:
                raise ValueError(str(error)) from None

        self._extra = [it for it in self._extra if it not in catalogue.helpers]
        functions = [*catalogue.finders, describe_session]
        for (name, doc), function in zip(catalogue.native.short_helpers(), functions, strict=True):
            function.__doc__ = doc
            self._extra.append(Tool(name, function, "async", "own"))
