"""`sandcell run --conversation` and `sandcell conversations`, as a user types them."""

import sandcell

from .test_cli_store import cli, document, folder  # noqa: F401


def test_a_conversation_goes_on_is_listed_and_is_forgotten():
    assert "no conversations in" in cli("conversations").stderr
    cli("run", "--conversation", "q3", "-c", "x = 41")
    assert cli("run", "--conversation", "q3", "-c", "x + 1").stdout == "42\n"
    header, row = cli("conversations").stdout.splitlines()
    assert header.split() == ["NAME", "UPDATED", "RUNS", "BYTES", "OPEN"]
    [listed] = document("conversations")
    assert (listed["name"], listed["runs"], listed["is_open"]) == ("q3", 2, False)
    assert row.split()[0::3] == ["q3", "2"] and row.split()[4] == f"{listed['size']:,}"
    assert document("conversations", "forget", "q3") == {"forgotten": 1}
    assert "NameError" in cli("run", "--conversation", "q3", "-c", "x", status=1).stderr


def test_one_wrong_or_open_name_forgets_nothing():
    with sandcell.Pool(store="runs.db") as pool:
        with pool.session(conversation="closed") as session:
            session.run("1")
        with pool.session(conversation="open") as session:
            session.run("1")
            for name, why in [("typo", "no conversation 'typo'"), ("open", "'open' is open")]:
                forget = "conversations", "forget", "closed", name, "--store", "runs.db"
                assert why in cli(*forget, status=2).stderr
        assert len(pool.store.conversations()) == 2


def test_a_conversation_needs_a_store():
    said = cli("run", "--conversation", "q3", "--no-store", "-c", "1", status=2).stderr
    assert "leave out --no-store" in said
