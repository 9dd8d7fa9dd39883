"""Code execution for LangChain: `create_agent(..., middleware=[CodeModeMiddleware()])`."""

from sandcell._adapters import extra

with extra("langchain"):
    from sandcell._adapters.langchain import CodeModeMiddleware

__all__ = ["CodeModeMiddleware"]
