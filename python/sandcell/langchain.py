"""Code execution for LangChain: `create_agent(..., middleware=[CodeModeMiddleware()])`."""

from sandcell import _extras

with _extras.needed("langchain"):
    from sandcell._adapters.langchain import CodeModeMiddleware

__all__ = ["CodeModeMiddleware"]
