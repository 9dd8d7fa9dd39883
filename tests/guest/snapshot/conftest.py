import contextlib
import textwrap

import pytest


@pytest.fixture
def carry(pool):
    """`carry(script, …)` runs the scripts, and gives a new session that has been restored twice.

    The second time shows that what was loaded can be saved again.
    """
    with contextlib.ExitStack() as stack:

        def carry(*scripts, pool=pool, skipped=(), **options):
            session = stack.enter_context(pool.session(**options))
            for script in scripts:
                session.run(textwrap.dedent(script))
            for expected in (set(skipped), set()):
                snapshot = session.snapshot()
                assert set(snapshot.skipped) - set(skipped) == set(), snapshot.skipped
                assert set(snapshot.skipped) >= expected
                session = stack.enter_context(pool.session(restore=snapshot, **options))
                session.run("pass")
            return session

        yield carry
