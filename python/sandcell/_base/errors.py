"""The exceptions for the host's own trouble. Those for a failed run are beside `Result`."""


class Error(Exception):
    """The base of every exception that sandcell raises."""


class PolicyError(Error, ValueError):
    """The policy is wrong, or names something that is not there. It is also a `ValueError`."""


class IsolationError(Error):
    """The kernel offers no way to confine a cell here."""


class TemplateError(Error):
    """The template could not start: a wrong interpreter, or a preload that failed."""


class ServerError(Error):
    """The server cannot be reached, has refused this client, or has stayed full."""


class PoolFull(Error):
    """The pool is near its bound on memory, and has no room for another session."""


class StoreError(Error):
    """The store could not be opened, read or written."""


class ConversationBusy(StoreError):
    """Another session holds the conversation, and did not close while this one waited.

    It is a `StoreError`.
    """


class UsageError(Error):
    """The API was called in a way that cannot work.

    If the cause is a missing extra, the error is also a `ModuleNotFoundError`.
    """
