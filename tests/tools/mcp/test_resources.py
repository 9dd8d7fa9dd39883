"""The bounds on the files that `sandcell mcp` keeps for a client."""

import pytest
from mcp import MCPError

from sandcell._agents.adapters.mcp_content import KeptFiles
from sandcell._apps.mcp_server.files import contents


@pytest.fixture
def written(any_pool):
    with any_pool.session() as session:
        yield lambda name, size: session.run(f"open('out/{name}', 'w').truncate({size})").files


def test_the_oldest_files_are_let_go_past_the_size_or_the_count(written):
    files = KeptFiles(25)
    for name in "abc":
        files.add(written(name, 10), "a")
    assert [it.name for it in files.listing()] == ["b", "c"]
    for number in range(101):
        files.add(written(number, 0), "a")
    assert [it.name for it in files.listing()] == [str(it) for it in range(1, 101)]


def test_a_file_too_large_for_a_message_is_refused(written):
    with pytest.raises(MCPError, match="larger than 32 MiB"):
        contents("sandcell://a/out/big", written("big", (32 << 20) + 1)["big"])
