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


def test_random_plain_data_keeps_its_shape_and_its_aliases(pool, carry):
    script = """
        import random
        def build(chance):
            made = []
            def thing(depth):
                kind = chance.randrange(9 if depth else 4)
                if kind == 0 and made:
                    return chance.choice(made)
                if kind < 4:
                    return chance.choice([None, 2**70, 0.5, True, "a", b"b", ()])
                items = [thing(depth - 1) for _ in range(chance.choice([1, 3, 6]))]
                if kind == 4:
                    new = chance.choice(["text" * chance.randrange(256, 999), bytearray(2)])
                else:
                    new = [items, tuple(items), dict(enumerate(items)), items][kind - 5]
                if kind == 8 and made and type(holder := chance.choice(made)) is list:
                    holder.append(new)
                made.append(new)
                return new
            return {f"v{n}": thing(chance.randrange(5)) for n in range(12)}
        for seed in range(40):
            globals().update({f"{k}_{seed}": it for k, it in build(random.Random(seed)).items()})
        deep = []
        for _ in range(100):
            deep = [deep]
    """
    check = """
        def describe(thing, seen):
            if type(thing) not in (list, tuple, dict, bytearray, str) or thing in ((), "a"):
                return repr(thing)
            if id(thing) in seen:
                return seen[id(thing)]
            seen[id(thing)] = len(seen)
            if type(thing) in (str, bytearray):
                return type(thing).__name__, len(thing)
            items = thing.values() if type(thing) is dict else thing
            return type(thing).__name__, [describe(it, seen) for it in items]
        repr(describe([it for k, it in globals().items() if k[0] == "v" or k == "deep"], {}))
    """
    with pool.session() as session:
        session.run(textwrap.dedent(script))
        expected = session.run(textwrap.dedent(check)).value
    assert carry(script).run(textwrap.dedent(check)).value == expected
