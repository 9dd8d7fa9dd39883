"""An upstream tool's sound or file reaches the client when a script ends with it."""

import base64
import json

from sandcell._apps.mcp_server import attachments
from tests.tools.mcp.fickle import Fickle
from tests.tools.mcp.servers import MODERN, over_stdio, run, text


def encoded(start):
    return base64.b64encode(start + bytes(9_000)).decode()


async def test_they_arrive_as_the_upstream_server_sent_them(tmp_path):
    file = {"uri": "reports://latest", "mimeType": "application/pdf", "blob": encoded(b"%PDF-1.7")}
    sound = {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF")}
    sent = [sound, {"type": "resource", "resource": file}]
    with Fickle() as server:
        server.result = {"content": [{"type": "text", "text": "Here."}, *sent]}
        (path := tmp_path / "mcp.json").write_text(json.dumps({"url": f"{server.url}/mcp"}))
        async with over_stdio("--config", path, "--no-store") as client:
            assert len((await run(client, "it = await count()\nlen(it)")).content) == 1
            result = await run(client, "{'all': it, 'again': it[1]}")
            displayed = await run(client, "display(it)")
    sound, document = displayed.content[-2:]
    assert (sound.data, sound.mime_type) == (sent[0]["data"], "audio/wav")
    assert (document.resource.blob, document.resource.mime_type) == (file["blob"], file["mimeType"])
    got = [it.model_dump(mode="json", by_alias=True, exclude_none=True) for it in result.content]
    assert got[1:] == sent
    assert "\\x00" not in text(result)


async def test_odd_fields_are_replaced_and_an_old_client_gets_a_sound_as_a_file():
    sound = {"type": "audio", "data": b"1", "mimeType": "a\ud800", "uri": 5}
    [block], _ = await attachments.of_value(sound, "2024-11-05")
    assert (block.resource.uri, block.resource.mime_type) == (
        "sandcell://value/1",
        "application/octet-stream",
    )


async def test_the_model_is_told_of_those_that_do_not_fit():
    contents = [bytes(33 << 20), *(bytes([n]) for n in range(21))]
    files = [{"type": "resource", "data": it} for it in contents]
    blocks, note = await attachments.of_value(files, MODERN)
    assert (len(blocks), "2 attachments in the value did not fit" in note) == (20, True)
