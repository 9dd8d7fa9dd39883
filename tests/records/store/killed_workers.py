"""What a store must hold once the workers of `store_host.py` have been killed."""

from tests.support.hosts import wait_until


def check_record(store, said):
    """Every call that ran, and all that was acknowledged in the lines that they `said`."""
    # PostgreSQL takes a moment to see that a client has gone.
    wait_until(lambda: not store.runs(verdict="running") + store.proposals(status="running"))
    runs = {it.id: store.run(it.id) for it in store.runs(limit=None)}
    sent = {it.args[0] for run in runs.values() for it in run.calls if it.tool == "send"}
    status = {it.id: it.status for it in store.proposals()}
    assert len(set(said)) == len(said)
    for line in said:
        match line.split():
            case ["sent", number]:
                assert int(number) in sent
            case ["ran", run, proposal]:
                assert (runs[run].verdict, proposal in status) == ("accepted", True)
            case ["paid", proposal]:
                assert status[proposal] in ("applied", "unknown")
            case [outcome, proposal]:
                assert outcome == status[proposal] == "applied"
            case _:
                raise AssertionError(f"no worker says {line!r}")
    assert "running" not in {*status.values(), *(run.verdict for run in runs.values())}
