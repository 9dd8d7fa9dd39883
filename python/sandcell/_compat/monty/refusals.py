"""What Monty has and `sandcell.monty` has not, each with what to use instead."""

from sandcell._base.errors import UsageError

_MOUNTS = "use sandcell.Pool with Policy(mounts=...), and write results to out/"
_SNAPSHOTS = "use feed_run, which answers calls from external_lookup"
_DUMPS = "use sandcell.Pool, whose sessions have snapshot(), restore= and conversation="
_OBJECTS = "pass plain data in inputs, and functions in external_lookup"
_OS = "scripts have CPython's own clock, randomness and working folder"
_LOCAL = "use AsyncMonty, whose cells run on this machine"
_TIME = "use the limit max_feed_duration_secs, which counts wall time"

_ADVICE = {
    "binary_path": "leave it out; sandcell.Pool(python=...) chooses another interpreter",
    "execution_clock": "leave it out; time limits count wall time",
    "assert_message_annotations": "leave it out, and give each assert a message",
    "os_policy": _OS,
    "external_modules": "install the module, or pass its functions in external_lookup",
    "max_turn_duration_secs": _TIME,
    "max_total_sleep_secs": _TIME,
    "max_recursion_depth": "call sys.setrecursionlimit in the script",
    "gc_interval": "call gc.set_threshold in the script",
    "mount": _MOUNTS,
    "os": _MOUNTS,
    "cwd": "call os.chdir in the script",
}

METHODS = {
    "feed_start": _SNAPSHOTS,
    "load_snapshot": _SNAPSHOTS,
    "dump": _DUMPS,
    "load_session": _DUMPS,
    "get_session_id": _DUMPS,
    "session_id": _DUMPS,
    "install_dependencies": "install them in the host's environment, where scripts find them",
    "worker_pid": "leave the `with` block to end the session's process",
}

NAMES = {
    name: advice
    for advice, names in {
        _MOUNTS: "MountDir MontyFileHandle OSAccess AbstractOS AbstractFile MemoryFile CallbackFile"
        " OsFunction OsHandler StatResult ScanEntry NOT_HANDLED",
        _SNAPSHOTS: "MontyComplete FunctionSnapshot NameLookupSnapshot FutureSnapshot SyncSnapshot"
        " AsyncFunctionSnapshot AsyncNameLookupSnapshot AsyncFutureSnapshot AsyncSnapshot"
        " SourceRange ExternalResult ExternalSettledResult ExternalReturnValue ExternalException"
        " ExternalExceptionData ExternalFuture ExcType",
        _OBJECTS: "ClassInstance ClassType ExternalModule",
        "values come back as plain data, or as sandcell.Opaque": "MontyClassProxy"
        " MontyClassTypeProxy MontyStdTypeProxy MontyNamedTuple",
        _OS: "OSPolicy RandomSeed TimeZone TimeCaller",
        _LOCAL: "AsyncMontyRemote AsyncMontyWebsocket MontyConnectError MontyDisconnectError"
        " MontyRefusedError MontyShutdown",
        "use str; the type check has one format": "TypeCheckFormat",
        "use sandcell.Pool, whose results list each call with its timing": "instrument_telemetry",
    }.items()
    for name in names.split()
}


def explain(name: str, advice: str) -> str:
    return f"sandcell.monty does not support {name}: {advice}"


def refuse(**options: object) -> None:
    """Raise for the first option that is in use."""
    for name, value in options.items():
        if value not in (None, False, [], {}):
            raise UsageError(explain(name, _ADVICE[name]))
