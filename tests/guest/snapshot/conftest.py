import contextlib
import textwrap

import pytest

from . import parts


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
                saved = parts.save(session)
                assert set(saved.skipped) == expected, saved.skipped
                session = stack.enter_context(pool.session(**options))
                assert parts.load(session, saved.parts) == {}
            return session

        yield carry
