"""Arguments in little room, and their amounts."""

import datetime
import random
import re
from decimal import Decimal

import pytest

import sandcell
from sandcell._apps import amounts
from sandcell._apps.page import summaries

NUMBER = re.compile(r"\d(?:[\d.,]*\d)?")


def test_shortening_never_leaves_a_part_of_a_number():
    rng = random.Random(7)
    for _ in range(3000):
        words = ["pay", "45000", "4,500.25", "1.5", "x9", "=", "'", "(", "7"]
        text = "; ".join(rng.choices(words, k=8))
        short = summaries.shortened(text, rng.randrange(1, 40))
        assert text.startswith(short.removesuffix("…"))
        found = NUMBER.findall(short)
        assert found == NUMBER.findall(text)[: len(found)]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("INV-1", "INV-1"),
        ("INV-1 ", "'INV-1 '"),
        ("", "''"),
        ("1 High St\nLeeds", "1 High St\nLeeds"),
        ("a\n\n\n\nb", r"'a\n\n\n\nb'"),
    ],
)
def test_a_cell_quotes_text_that_would_mislead_as_it_is(value, text):
    assert summaries.cell(value) == {"text": text}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (datetime.date(2027, 2, 1), "2027-02-01"),
        (datetime.datetime(2027, 2, 1, 9, 30, tzinfo=datetime.UTC), "2027-02-01 09:30:00+00:00"),
        (datetime.time(9, 30), "09:30:00"),
    ],
)
def test_a_cell_shows_dates_and_times_as_people_write_them(value, text):
    assert summaries.cell(value) == {"text": text}


def test_a_line_has_the_numbers_that_follow_long_arguments():
    arguments = {f"text{n}": "x" * 500 for n in range(9)} | {"amount": Decimal("1E+3"), "n": 0.1}
    assert summaries.line(arguments).endswith("…, amount=1000, n=0.1")


@pytest.mark.parametrize(
    ("rule", "total"),
    [
        ({}, "2 proposals to pay"),
        ({"max_calls": 9}, "2 proposals to pay"),
        ({"max": {"amount": 0.5}}, "2 proposals to pay: amount 0.3 in all"),
        (
            {"max_total": {"amount": 1}, "per": "day", "signed": True},
            "2 proposals to pay: amount 0.3 in all",
        ),
        (
            {"max": {"amount": 1}, "max_total": {"calls": 10**4, "amount": 2}, "max_calls": 9},
            "2 proposals to pay: amount 0.3 in all, calls 1,200 in all",
        ),
    ],
)
def test_the_arguments_that_a_rule_bounds_are_summed_exactly(any_pool, rule, total):
    def pay(order: int, amount: float, calls: int = 600):
        pass

    policy = sandcell.Policy(rules={"pay": sandcell.Rule("stage", **rule)})
    with any_pool.session(tools=[pay], policy=policy) as session:
        assert amounts.totals(session.run("pay(1, 0.1); pay(2, 0.2)").proposals) == [total]
