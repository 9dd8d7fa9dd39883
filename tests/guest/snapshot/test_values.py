"""What comes back from a snapshot."""

import textwrap

import pytest

from .cases import PLAIN, WITH_LIBRARIES

pytestmark = pytest.mark.one_mode


@pytest.mark.parametrize("case", PLAIN)
def test_plain_python_comes_back(carry, case):
    script, check = PLAIN[case]
    carry(script).run(textwrap.dedent(check))


@pytest.mark.parametrize("case", WITH_LIBRARIES)
def test_libraries_objects_come_back(carry, data_pool, case):
    script, check = WITH_LIBRARIES[case]
    carry(script, pool=data_pool).run(textwrap.dedent(check))


def test_a_figure_that_was_shown_can_still_be_changed(carry, data_pool):
    script = "import matplotlib.pyplot as plt; _, axes = plt.subplots(); axes.plot([1, 2])"
    session = carry(script, "plt.bar([1], [2]); plt.title('bars')", pool=data_pool)
    assert not session.run("1").images
    assert len(session.run("axes.set_title('lines');").images) == 1


def test_pyplot_still_means_the_last_figure(carry, data_pool):
    script = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.title('Sales'); plt.show()"
    session = carry(script, pool=data_pool)
    assert b"Sales" in session.run("plt.savefig('out/a.svg'); open('out/a.svg', 'rb').read()").value


def test_sets_keep_their_order_through_later_changes(pool, carry):
    script = """
        import random
        def change(sets, seed):
            chance = random.Random(seed)
            for it in sets:
                for _ in range(chance.choice([3, 20, 300])):
                    item = chance.choice([str, int, lambda n: (n, "a")])(chance.randrange(99))
                    chance.choice([it.add, it.add, it.discard, lambda _: it and it.pop()])(item)
        sets = [set() for _ in range(100)]
        change(sets, 1)
        frozen = [frozenset(it) - {"1"} for it in sets]
        class Thing: pass
        things = {Thing() for _ in range(50)}
    """
    check = "assert all(it in things for it in [*things]) and len(things) == 50\n"
    check += "change(sets, 2); [[*it] for it in sets + frozen]"
    with pool.session() as session:
        session.run(textwrap.dedent(script))
        assert carry(script).run(check).value == session.run(check).value
