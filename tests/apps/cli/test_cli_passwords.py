"""A message that quotes a misplaced argument never shows a store's password."""

import pytest

from sandcell._apps.cli import main

SECRET = "s3cr3tw0rd"
ADDRESSES = [
    f"postgresql://ann:{SECRET}@host/db",
    f" Postgres://ann:{SECRET}\\'@host:5432/db\n",
    f"postgresql://ann:{SECRET}/db",
    f"postgresql://ann@host/db?password={SECRET}",
    f"postgresql://ann:{SECRET}@host/db?options=a:b@c",
    f"postgresql:/ann:{SECRET}@host/db",
    f"postgresql+psycopg://ann:{SECRET}@host/db",
    f"postgresql+psycopg:/ann:{SECRET}/db",
    f"jdbc:postgresql://host/db?password={SECRET}",
    f"mysql://ann:{SECRET}@host/db",
    f"ann:{SECRET}@host/db",
    f"a:{SECRET}@host/db",
    f"dbname=db password={SECRET}",
    f"Host=db;Password={SECRET}",
    f"PGPASSWORD={SECRET}",
    f"SANDCELL_STORE=postgresql://ann:{SECRET}@host/db",
    f"C:/stores/postgresql://ann:{SECRET}@host/db",
    f"./stores/postgresql://ann:{SECRET}@host/db",
]
PLACES = [
    "{}",
    "doctor {}",
    "doctor --stor={}",
    "runs --limit {}",
    "runs --limit={}",
    "policy show {}",
    "run {} --no-store",
    "run -c 1 --no-store --tools={}",
    "run -c 1 --no-store --policy {}",
]


@pytest.fixture
def said(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    # These commands are run in this process, whose standard output must stay its own.
    monkeypatch.setattr("sandcell._apps.console.Console.reserve_stdout", lambda _: None)

    def fail(*arguments):
        assert main(arguments) == 2
        return "".join(capfd.readouterr())

    return fail


@pytest.mark.parametrize("place", PLACES)
def test_a_misplaced_address_is_hidden(said, place):
    for address in ADDRESSES:
        assert SECRET not in said(*(word.format(address) for word in place.split())), address


def test_so_is_a_password_given_as_a_flag(said):
    assert SECRET not in said("doctor", f"--password={SECRET}")


def test_the_flag_before_it_is_still_named(said):
    assert "--stor=<hidden address>" in said("doctor", f"--stor={ADDRESSES[0]}")


@pytest.mark.parametrize(
    "argument",
    [
        "postgresql://ann@host:5432/db",
        "https://example.com/@team/mcp?v=1",
        "team/python:3.13@sha256:0a1b",
        "tenant:ann@example.db",
        "C:/Users/ann@example/runs.db",
    ],
)
def test_what_holds_no_password_is_quoted(said, argument):
    assert argument in said("doctor", argument)
