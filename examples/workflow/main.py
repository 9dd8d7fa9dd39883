"""A script inside a DBOS workflow, which waits for a person and outlasts its process.

Run it, and it waits for an answer. Kill it if you like. Then answer, with `--approve NAME` or
`--reject NAME`, and run it again if it is not running.
"""

import argparse
from pathlib import Path

from dbos import DBOS, DBOSClient, SetWorkflowID

import sandcell

SCRIPT = Path(__file__).with_name("script.py").read_text()
POLICY = sandcell.Policy(rules={"refund": "ask"})
WORKFLOW = "refunds-week-32"
# Well within the 30 days for which a run may stay paused.
PATIENCE = 7 * 24 * 3600


def late_orders() -> list[dict[str, int]]:
    note("looked up the late orders")
    return [{"order": 7, "cents": 900}, {"order": 9, "cents": 2500}]


def refund(order: int, cents: int) -> None:
    note(f"refunded {cents} cents for order {order}")


def note(effect: str) -> None:
    with (out / "effects.txt").open("a") as file:
        print(effect, file=file)


def earlier_run(conversation: str) -> str | None:
    [own] = (it for it in pool.store.conversations() if it.name == conversation)
    return next((run.id for run in pool.store.runs(session=own.session, limit=1)), None)


@DBOS.step()
def advance(conversation: str, answers: dict[str, bool], by: str | None) -> tuple[list[str], str]:
    """Starts the script or resumes it. Returns the ids of its questions, and what it has come to.

    DBOS runs a step again if its process died, so this asks the store how far the script has got.
    """
    options = {
        "tools": [late_orders, refund],
        "policy": POLICY,
        "approver": lambda _: sandcell.LATER,
    }
    with pool.session(conversation=conversation, **options) as session:
        if session.questions:
            given = {it.id: answers[it.id] for it in session.questions if it.id in answers}
            run = session.resume(given, by=by, raise_on_error=False).id
        else:
            run = earlier_run(conversation) or session.run(SCRIPT, raise_on_error=False).id
        questions = session.questions
    if questions:
        calls = ", ".join(f"{it.tool} {it.arguments}" for it in questions)
        return [it.id for it in questions], f"Waiting for an answer about: {calls}"
    record = pool.store.run(run)
    return [], f"The run is {record.verdict}: {record.error or record.value}"


@DBOS.workflow()
def refunds() -> str:
    questions, state = advance(DBOS.workflow_id, {}, None)
    while questions:
        DBOS.set_event("questions", questions)
        print(state, flush=True)
        answers, by = DBOS.recv(timeout_seconds=PATIENCE) or (
            dict.fromkeys(questions, False),
            "timer",
        )
        questions, state = advance(DBOS.workflow_id, answers, by)
    return state


def work(database: str) -> None:
    DBOS(config={"name": "refunds", "system_database_url": database, "log_level": "WARNING"})
    # This takes up any workflow that an earlier process left unfinished.
    DBOS.launch()
    with SetWorkflowID(WORKFLOW):
        print(DBOS.start_workflow(refunds).get_result())
    DBOS.destroy()


def answer(database: str, is_approved: bool, by: str) -> None:
    client = DBOSClient(system_database_url=database)
    # The answer names the questions, so that it can never count for later ones.
    client.send(WORKFLOW, (dict.fromkeys(client.get_event(WORKFLOW, "questions"), is_approved), by))
    client.destroy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/workflow", help="folder for the databases")
    parser.add_argument("--approve", metavar="NAME", help="say yes to the waiting calls")
    parser.add_argument("--reject", metavar="NAME", help="say no to them")
    options = parser.parse_args()
    out = options.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    database = f"sqlite:///{out / 'workflows.db'}"
    if by := options.reject or options.approve:
        answer(database, not options.reject, by)
    else:
        with sandcell.Pool(store=out / "runs.db") as pool:
            work(database)
