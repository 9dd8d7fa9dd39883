"""The parts change only with their own variables, since the host stores only what has changed."""

import random

import pytest

from . import parts

pytestmark = pytest.mark.one_mode

DATA = """
import numpy as np, pandas as pd
from dataclasses import dataclass
@dataclass
class Row:
    number: int
best, small = None, pd.DataFrame({"a": [0.5]})
rows = [{"n": n, "name": f"row {n}", "row": Row(n)} for n in range(9000)]
frame = pd.DataFrame({"a": np.arange(50_000.0), "s": [f"s{n}" for n in range(50_000)]})
names = {f"name {n}" for n in range(9000)}
array = np.arange(50_000).reshape(-1, 2)
"""


def new_bytes(before, after):
    return sum(len(it) for it in after.parts if it not in before.parts)


def test_unchanged_variables_give_the_same_parts(data_pool):
    with data_pool.session() as session, data_pool.session() as restored:
        session.run(DATA)
        first = parts.save(session)
        session.run("best = rows[5]; del small; top = rows[:3]; frame.describe(); row = Row(1)")
        second = parts.save(session)
        assert sum(map(len, first.parts)) > 1_500_000
        assert new_bytes(first, second) < 8000
        parts.load(restored, second.parts)
        assert new_bytes(second, parts.save(restored)) < 8000


def test_small_variables_share_parts_and_a_change_touches_one(session):
    session.run("for n in range(3000): globals()[f'v{n}'] = [str(n) * 50]")
    first = parts.save(session)
    session.run("v7 = 'changed'")
    second = parts.save(session)
    assert 5 < len(first.parts) < 400
    # One bundle, and the index.
    assert len(set(second.parts) - set(first.parts)) == 2


def test_a_newer_or_damaged_format_is_refused(pool, session):
    session.run("large = bytes(100_000)")
    *rest, index = parts.save(session).parts
    for damaged, message in [
        ([*rest, index.replace(b"variables 1", b"variables 2")], "newer release of sandcell"),
        (rest, "their index is missing"),
        ([*rest, index[:-5]], "the saved variables are damaged"),
        ([*rest[1:], index], "a part is missing"),
    ]:
        with pool.session() as restored, pytest.raises(Exception, match=message):
            parts.load(restored, damaged)


GRAPHS = """
import random
class Node:
    pass
class Fragile:
    def __reduce__(self): return int, ("not a number",)

def build(seed):
    chance = random.Random(seed)
    kinds = chance.choices([list, dict, Node, bytearray, set], k=chance.randint(1, 40))
    nodes = [kind() for kind in kinds]
    nodes += [tuple(chance.sample(nodes, 1)) for _ in range(5)]
    for node in nodes:
        for n in range(chance.choice([0, 0, 1, 1, 2, 3])):
            other = chance.choice([*nodes, n, "text" * n])
            if type(node) is list:
                node += [other, *range(chance.choice([0, 300]))]
            elif type(node) is dict:
                node[n] = other
            elif type(node) is Node:
                setattr(node, f"a{n}", other)
            elif type(node) is set:
                node.add(n)
    for n in range(8):
        if chance.random() < 0.3:
            spoiler = chance.choice([Fragile(), (it for it in ())])
            globals()[f"bad_{seed}_{n}"] = [*chance.choices(nodes, k=3), spoiler, *range(300)]
        globals()[f"good_{seed}_{n}"] = chance.choice(nodes)

def outline():
    "Each object that the good variables reach, with its children as the numbers of objects."
    reached = [[it for name, it in sorted(globals().items()) if name.startswith("good_")]]
    numbers, lines = {}, []
    for thing in reached:
        inner = vars(thing) if type(thing) is Node else thing
        line = [type(thing).__name__]
        for child in inner.values() if type(inner) is dict else inner:
            if type(child) not in (int, str) and id(child) not in numbers:
                numbers[id(child)] = len(reached)
                reached.append(child)
            line.append([numbers[id(child)]] if id(child) in numbers else child)
        lines.append(line)
    return lines
"""


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_keep_their_shape_among_variables_that_fail(pool, session, seed):
    seeds = random.Random(seed).sample(range(10_000), 40)
    before = session.run(f"{GRAPHS}\nfor seed in {seeds}: build(seed)\noutline()").value
    bad = set(session.run("[it for it in globals() if it.startswith('bad_')]").value)
    saved = parts.save(session)
    with pool.session() as restored:
        lost = parts.load(restored, saved.parts)
        assert restored.run("outline()").value == before
    assert lost and saved.skipped and lost.keys() | saved.skipped.keys() == bad
