"""One conversation of the soak: it saves, pauses, resumes, is branched, and is forgotten."""

from sessions import check, once_there_is_room

import sandcell

POLICY = sandcell.Policy(rules={"pay": "ask"})


def converse(pool, seed):
    """Returns how it ended. A host with no descriptors may fail a turn, but must say why."""
    name, branch, paid = f"chat {seed}", f"branch {seed}", []
    tools = {"pay": lambda cents: paid.append(cents)}

    def turn(conversation, **options):
        options |= {"conversation": conversation, "tools": tools, "policy": POLICY}
        return once_there_is_room(lambda: pool.session(**options))

    try:
        with turn(name) as session:
            session.add_file("cents", str(seed).encode())
            session.run("cents = int(open('uploads/cents').read())")
        with turn(name, approver=lambda _: sandcell.LATER) as session:
            result = session.run("pay(cents); cents += 1", raise_on_error=False)
            if not isinstance(result.error, sandcell.Paused):
                raise result.error or AssertionError(f"{name} did not pause")
        with turn(name) as session:
            result = session.resume({it.id: True for it in session.questions})
        check(f"the payments of {name}", paid, [seed], result)
        # No cell is warm for a branch, so this loads the save.
        pool.store.branch(name, branch)
        with turn(branch) as session:
            result = session.run("cents")
        check(f"the variable of {branch}", result.value, seed + 1, result)
        ending = "ok"
    except sandcell.Error as error:
        if "Too many open files" not in str(error) or paid not in ([], [seed]):
            raise
        ending = "no descriptors"
    for made in {name, branch} & {it.name for it in once_there_is_room(pool.store.conversations)}:
        once_there_is_room(lambda made=made: pool.store.forget(made))
    return "a conversation", ending
