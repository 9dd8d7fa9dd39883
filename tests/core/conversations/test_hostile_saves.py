"""A script can take over its cell's save, and send any frames. Each flood is bounded."""

import pytest

import sandcell
from sandcell import Limits, Policy

pytestmark = [pytest.mark.one_isolation, pytest.mark.sqlite]

TAKE_OVER = """
import os, struct, sys
saving = next(m for name, m in sys.modules.items() if name.endswith("_guest.saving"))
CHUNK = 256 << 10

def send(channel, head, body=b""):
    with open(channel.fileno(), "wb", closefd=False) as stream:
        stream.write(struct.pack("<II", len(head), len(body)) + head + body)

def forged(channel, runner, folder, order):
    chunk = lambda body: send(channel, b"\\5\\1", body)
    known = lambda digest: send(channel, b"\\5\\2" + digest)
    {}

saving._save_or_load = forged
"""


def snapshot_of(pool, forgery):
    with pool.session(policy=Policy(limits=Limits(memory="32 MiB"))) as session:
        session.run(TAKE_OVER.format(forgery))
        return session.snapshot()


def test_honest_frames_sent_by_hand_make_a_snapshot(pool):
    forgery = "chunk(bytes(CHUNK)); chunk(b'the end'); channel.end_part(); return [0]"
    assert bytes(snapshot_of(pool, forgery)).endswith(bytes(256 << 10) + b"the end")


@pytest.mark.parametrize(
    "forgery",
    [
        # Naming a chunk must not give a cell one that it never had, such as another user's.
        "known(bytes(32)); channel.end_part(); return [0]",
        "chunk(b'short'); chunk(b'short'); channel.end_part(); return [0]",
        "chunk(bytes(CHUNK + 1)); channel.end_part(); return [0]",
        "channel.end_part(); return [0, 0]",
        "return [7]",
        "any(chunk(bytes(CHUNK)) for _ in range(200)); channel.end_part(); return [0]",
        "any(chunk(bytes(CHUNK)) for _ in range(600)); return []",
    ],
)
def test_a_forged_or_oversized_save_is_refused(pool, forgery):
    with pytest.raises(sandcell.UsageError, match="the cell broke the protocol"):
        snapshot_of(pool, forgery)
