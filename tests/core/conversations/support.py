from tests.support import stores

# A variable that no save can hold, so a script that finds it is in the cell that made it.
MARK_CELL = "mark = (it for it in ())"
IS_SAME_CELL = "'mark' in globals()"


def turn(pool, code, name="chat", **options):
    with pool.session(conversation=name, **options) as session:
        return session.run(code, raise_on_error=False)


def query(store, sql):
    return stores.query(store._path, sql)


def stored_bytes(store):
    return query(store, "SELECT coalesce(sum(length(content)), 0) FROM chunks")[0][0]


def saved_runs(store, name="chat"):
    return next((it.runs for it in store.conversations() if it.name == name), 0)
