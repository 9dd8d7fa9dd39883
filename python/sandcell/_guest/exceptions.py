"""The exceptions that mean something to the cell's own code."""

# Marks a tool's exception, which says nothing of the cell's own limits.
FROM_HOST = "_from_host"


class Interrupted(KeyboardInterrupt):
    """The host has stopped the run. asyncio lets only this base class and SystemExit through."""

    __module__ = "builtins"


class Mistakes(Exception):
    """What the type check found. The script has not begun."""
