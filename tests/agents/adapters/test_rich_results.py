"""Whatever a framework's tool can return arrives at the script, the model and the application."""

import io
import operator
import random
import sys
from typing import Annotated

import agents
import fastmcp
import PIL.Image
import pydantic_ai
import pytest
import smolagents
from agents.mcp import MCPServerStdio
from fastmcp.experimental.transforms import code_mode
from fastmcp.tools import ToolResult
from fastmcp.utilities import types as served
from langchain.agents import AgentState
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command
from pydantic_ai import BinaryContent, ToolReturn

import sandcell
from sandcell.fastmcp import SandboxProvider
from sandcell.mcp import MCPTools
from tests.tools.mcp.servers import UNTIDY

from .drivers import EVERY, FastMCP, LangChain, LangChainBlocking, OpenAIAgents, PydanticAI
from .drivers import Smolagents as SmolagentsDriver
from .pictures import BLUE, PDF, RED, color_of, encoded, failure, picture

every = pytest.mark.parametrize("driver", EVERY)
langchain = pytest.mark.parametrize("driver", [LangChain, LangChainBlocking])
# Nothing fetches it, since the models are scripted.
LINK = "https://files.invalid/plan.png"
CAMERA_SERVER = f"""
from mcp import types
from mcp.server import MCPServer

server = MCPServer("camera")

@server.tool()
def shot():
    return ['{{"width": 8}}', types.ImageContent(data="{encoded(RED)}", mime_type="image/png")]

server.run()
"""


def camera(driver, form="PNG"):
    """A tool that returns a picture of a colour, in the framework's own form."""
    kind = f"image/{form.lower()}"
    annotation, make = {
        PydanticAI: (BinaryContent, lambda it: BinaryContent(it, media_type=kind)),
        OpenAIAgents: (
            agents.ToolOutputImage,
            lambda it: agents.ToolOutputImage(image_url=f"data:{kind};base64,{encoded(it)}"),
        ),
        SmolagentsDriver: (PIL.Image.Image, smolagents.AgentImage),
        FastMCP: (served.Image, lambda it: served.Image(data=it, format=form.lower())),
    }.get(driver, (list, lambda it: [{"type": "image", "base64": encoded(it), "mime_type": kind}]))

    def shot(color: str) -> annotation:
        """Takes a picture.

        Args:
            color: Its colour.
        """
        return make(picture(color, form))

    return shot


def returning(value, annotation=None):
    def fetch_it():
        """Gives a result."""
        return value

    if annotation is not None:
        fetch_it.__annotations__["return"] = annotation
    return fetch_it


@every
@pytest.mark.parametrize("form", ["PNG", "JPEG"])
async def test_the_model_sees_the_pictures_that_the_script_ends_with(driver, form, any_pool):
    script = "shots = [await shot(it) for it in ('red', 'green', 'blue')]\n{'best': shots[1:]}"
    results = []
    seen = await driver(any_pool, [camera(driver, form)], on_result=results.append).run(script)
    assert [color_of(it.data) for it in results[0].images] == ["green", "blue"]
    assert [color_of(it) for it in seen.images] == ["green", "blue"]


@every
async def test_a_script_reads_a_picture_and_the_model_is_told_that_it_is_there(driver, any_pool):
    data = {SmolagentsDriver: "it", LangChain: "it[0]['data']", LangChainBlocking: "it[0]['data']"}
    data = data.get(driver, "it['data']")
    script = f"it = await shot('red')\n{data}[1:4].decode()"
    seen = await driver(any_pool, [camera(driver)]).run(script, "await shot('red')")
    assert "'PNG'" in seen.texts[0] and "not shown: 1 from shot" in seen.texts[0]
    assert [color_of(it) for it in seen.images] == ["red"]


@pytest.fixture(scope="module")
def untidy():
    with MCPTools(UNTIDY) as tools:
        yield tools


def with_mcp_tools(driver, pool, untidy):
    # In these two, `tools` is the framework's own argument too.
    is_shared = driver in (OpenAIAgents, SmolagentsDriver)
    options = {"approver": lambda _: True} | ({} if is_shared else {"tools": untidy})
    agent = driver(pool, **options)
    if driver is OpenAIAgents:
        agent.agent = agent.agent.clone(tools=list(untidy))
    elif is_shared:
        agent.arguments["tools"] = list(untidy)
    return agent


@every
@pytest.mark.parametrize("show", ["{}", "display({})"])
async def test_an_mcp_tools_sound_and_pdf_reach_the_model_or_it_is_told(
    driver, any_pool, untidy, show
):
    sound = {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF" + bytes(300))}
    pdf = "application/pdf"
    file = {"uri": "plans://1", "mimeType": pdf, "blob": encoded(PDF)}
    call = f"await odd(result={ {'content': [sound, {'type': 'resource', 'resource': file}]} })"
    seen = await with_mcp_tools(driver, any_pool, untidy).run(show.format(call))
    refused = {OpenAIAgents: "audio/wav", SmolagentsDriver: "application/pdf, audio/wav"}
    if driver in refused:
        assert f"You cannot be shown {refused[driver]} here." in seen.texts[0]
    if driver is PydanticAI:
        assert [it.media_type for it in returned_part(seen).files] == [
            "audio/wav",
            file["mimeType"],
        ]
    elif driver is FastMCP:
        assert [it.type for it in seen.result.content[1:3]] == ["audio", "resource"]
    elif driver is OpenAIAgents:
        assert f"base64,{file['blob']}" in str(seen.result.to_input_list()[2])
    elif driver is not SmolagentsDriver:
        _, *blocks = seen.result["messages"][2].content
        assert [it["base64"] for it in blocks] == [sound["data"], file["blob"]]


@every
async def test_the_model_sees_the_picture_of_an_mcp_tools_error(driver, any_pool, untidy):
    seen = await with_mcp_tools(driver, any_pool, untidy).run(f"await odd(result={failure(RED)})")
    assert "is shown after" in seen.texts[0] and [color_of(it) for it in seen.images] == ["red"]


def returned_part(seen):
    return seen.result.all_messages()[2].parts[0]


@pytest.mark.parametrize(
    "file",
    [
        BinaryContent(PDF, media_type="application/pdf", identifier="plan"),
        BinaryContent(b"RIFF", media_type="audio/wav", vendor_metadata={"voice": "low"}),
        BinaryContent(RED, media_type="image/png", identifier="logo"),
        pydantic_ai.ImageUrl(LINK),
        pydantic_ai.DocumentUrl("https://files.invalid/7"),
        pydantic_ai.UploadedFile("file-7", "openai"),
    ],
    ids=lambda it: it.kind,
)
async def test_pydantic_ais_files_reach_the_model_as_the_tool_made_them(any_pool, file):
    tools = [returning(["a caption", file], list[str | type(file)])]
    seen = await PydanticAI(any_pool, tools).run("await fetch_it()")
    assert returned_part(seen).files == [file] and "a caption" in seen.texts[0]


async def test_a_displayed_file_reaches_the_model_only_if_a_tool_returned_it(any_pool):
    file = BinaryContent(PDF, media_type="application/pdf", identifier="plan")
    script = "it = await fetch_it()\ndisplay(it, it['data'][:-1] + b'!')"
    seen = await PydanticAI(any_pool, [returning(file)]).run(script)
    assert returned_part(seen).files == [file] and "out/display-1.pdf" in seen.texts[0]


async def test_a_file_has_the_keys_of_its_stub_and_of_its_class(any_pool):
    script = "it = await shot('red')\nit['type'], it['mimeType'], it['media_type']"
    seen = await PydanticAI(any_pool, [camera(PydanticAI)]).run(script)
    assert "'image', 'image/png', 'image/png'" in seen.texts[0]
    assert "mimeType" in seen.tools["run_code"]


async def test_a_link_that_a_script_made_up_is_not_passed_on(any_pool):
    script = "it = await fetch_it()\nit['url'] += '?secret'\nit"
    seen = await PydanticAI(any_pool, [returning(pydantic_ai.ImageUrl(LINK))]).run(script)
    assert "?secret" in seen.texts[0] and returned_part(seen).files == []


async def test_all_of_a_tool_return_arrives_even_if_the_script_fails(any_pool):
    screen = BinaryContent(RED, media_type="image/png")

    def click(x: int) -> ToolReturn[str]:
        return ToolReturn(
            "clicked", content=[f"At {x}:", screen], metadata={"x": x}, tools=["zoom"]
        )

    tools = [click, pydantic_ai.Tool(lambda: 1, name="zoom", defer_loading=True)]
    seen = await PydanticAI(any_pool, tools).run(
        "print(await click(1), await click(2))\n1 / 0", "1"
    )
    parts = {it.part_kind: it for it in seen.result.all_messages()[2].parts}
    assert "clicked clicked" in seen.texts[0]
    assert parts["user-prompt"].content == ["At 1:", screen, "At 2:", screen]
    assert parts["tool-return"].metadata == {"click": [{"x": 1}, {"x": 2}]}
    assert parts["tool-availability-delta"].tools_added == ["zoom"]
    (later,) = seen.result.all_messages()[4].parts
    assert later.metadata is None


async def test_scripts_of_one_turn_keep_their_own_metadata(any_pool):
    def note(text: str) -> ToolReturn:
        return ToolReturn(None, metadata=text)

    turn = [("run_code", {"code": f"await note({it!r})"}) for it in "ab"]
    seen = await PydanticAI(any_pool, [note]).run(turn)
    parts = seen.result.all_messages()[2].parts
    assert [it.metadata for it in parts] == [{"note": ["a"]}, {"note": ["b"]}]


async def test_a_loop_cannot_flood_the_model_with_attachments(any_pool):
    tools = [returning(ToolReturn(1, content="Look."))]
    seen = await PydanticAI(any_pool, tools).run("for _ in range(40): await fetch_it()")
    assert seen.result.all_messages()[2].parts[1].content == ["Look."] * 32
    assert "8 more were left out" in seen.texts[0]


async def test_chunks_in_metadata_reach_a_ui(any_pool):
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter
    from pydantic_ai.ui.vercel_ai.response_types import SourceUrlChunk

    source = SourceUrlChunk(source_id="1", url=LINK)
    seen = await PydanticAI(any_pool, [returning(ToolReturn(1, metadata=[source]))]).run(
        "await fetch_it()"
    )
    messages = VercelAIAdapter.dump_messages(seen.result.all_messages())
    assert [it.url for message in messages for it in message.parts if it.type == "source-url"] == [
        LINK
    ]


def shot_with_size() -> ToolResult:
    return ToolResult([served.Image(data=RED, format="png")], {"width": 8}, meta={"took": 3})


@pytest.mark.filterwarnings("ignore:`langchain.mcp` is in beta")
async def test_a_picture_from_the_frameworks_own_mcp_client_reaches_the_model(any_pool):
    from langchain.mcp import as_langchain_tool
    from pydantic_ai.mcp import MCPToolset

    server, script = fastmcp.FastMCP(tools=[shot_with_size]), "await shot_with_size()"
    first = await PydanticAI(any_pool, agent={"toolsets": [MCPToolset(server)]}).run(script)
    async with fastmcp.Client(server) as client:
        tools = [await as_langchain_tool(it, client) for it in await client.list_tools()]
        second = await LangChain(any_pool, tools).run(script)
    assert [color_of(it) for it in first.images + second.images] == ["red", "red"]


@pytest.mark.parametrize(
    ("output", "sent"),
    [
        (
            agents.ToolOutputImage(image_url=LINK, detail="low"),
            {"image_url": LINK, "detail": "low"},
        ),
        ({"type": "image", "file_id": "file-7"}, {"file_id": "file-7"}),
        (
            [agents.ToolOutputFileContent(file_data=encoded(PDF), filename="plan.pdf")],
            {"file_data": encoded(PDF), "filename": "plan.pdf"},
        ),
    ],
)
async def test_openai_agents_links_and_files_reach_the_model(any_pool, output, sent):
    seen = await OpenAIAgents(any_pool, [returning(output)]).run("await fetch_it()")
    _, part = seen.result.new_items[1].raw_item["output"]
    assert part == {"type": part["type"], **sent}


async def test_a_picture_from_the_sdks_own_mcp_client_reaches_the_model(any_pool, tmp_path):
    (program := tmp_path / "server.py").write_text(CAMERA_SERVER)
    command = {"command": sys.executable, "args": [str(program)]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        script = "size, picture = await shot()\nsize['width'] * 100, picture"
        seen = await OpenAIAgents(any_pool, mcp_servers=[server]).run(script)
    assert "800" in seen.texts[0] and seen.images == [RED]


async def test_custom_data_reaches_the_application(any_pool):
    tools = [agents.function_tool(returning(7), custom_data_extractor=lambda it: {"n": it.output})]
    seen = await OpenAIAgents(any_pool, tools).run("await fetch_it() + await fetch_it()")
    assert seen.result.new_items[1].custom_data == {"fetch_it": [{"n": 7}] * 2}


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": encoded(BLUE), "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(BLUE)}"}},
        {"type": "image_url", "image_url": f"data:image/png;base64,{encoded(BLUE)}"},
        {"type": "image", "source_type": "base64", "data": encoded(BLUE), "mime_type": "image/png"},
        {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": encoded(BLUE)},
        },
    ],
)
async def test_a_block_keeps_its_keys_and_the_model_reads_no_base64(any_pool, block):
    results, tools = [], [returning([{"type": "text", "text": "Here."}, block])]
    agent = LangChain(any_pool, tools, on_result=results.append)
    seen = await agent.run("(await fetch_it())[1]", "await fetch_it()", "display(await fetch_it())")
    got = results[0].value
    assert (got.get("bytes", got["data"]), got["mimeType"]) == (BLUE, "image/png")
    assert got.items() >= block.items() and [len(it.images) for it in results] == [1] * 3
    assert [len(it.content) for it in seen.result["messages"][2::2]] == [2] * 3
    assert encoded(BLUE) not in str(seen.texts)


async def test_an_openai_agents_picture_keeps_its_url_however_large(any_pool):
    noise = PIL.Image.frombytes("L", (200, 200), random.Random(0).randbytes(40_000))
    noise.save(png := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{encoded(png.getvalue())}"
    script = "it = await fetch_it()\nlen(it['image_url']), it"
    tools = [returning(agents.ToolOutputImage(image_url=url), agents.ToolOutputImage)]
    seen = await OpenAIAgents(any_pool, tools).run(script)
    assert str(len(url)) in seen.texts[0] and len(seen.texts[0]) < 500
    assert seen.images == [png.getvalue()]


async def test_the_model_is_told_of_links_past_the_limit(any_pool):
    links = [pydantic_ai.ImageUrl(f"{LINK}?{it}") for it in range(40)]
    script = "links = await fetch_it()\nassert links[0]['force_download'] is False\nlinks"
    seen = await PydanticAI(any_pool, [returning(links)]).run(script)
    assert returned_part(seen).files == links[:32] and "8 more were left out" in seen.texts[0]


@langchain
async def test_an_artifact_reaches_only_the_application_and_a_file_the_model(driver, any_pool):
    file = {"type": "file", "base64": encoded(PDF), "mime_type": "application/pdf"}

    @tool(response_format="content_and_artifact")
    def search() -> tuple:
        """Finds documents."""
        return [{"type": "text", "text": '{"found": 1}'}, file], {"score": "private"}

    seen = await driver(any_pool, [search]).run(
        "count, file = await search()\ncount['found'], file"
    )
    message = seen.result["messages"][2]
    assert message.artifact == {"search": [{"score": "private"}]} and "private" not in message.text
    assert message.content[1:] == [file]


async def test_a_block_that_is_neither_text_nor_a_file_reaches_the_script(any_pool):
    @tool(response_format="content_and_artifact")
    def search() -> tuple:
        """Finds documents."""
        return [{"type": "json", "json": {"found": 4711}}], None

    seen = await LangChain(any_pool, [search]).run("(await search())['json']['found']")
    assert "4711" in seen.texts[0]


async def test_a_file_that_the_model_gets_is_not_spelled_out_too(any_pool):
    file = BinaryContent(PDF.ljust(50_000), media_type="application/pdf")
    seen = await PydanticAI(any_pool, [returning(file)]).run("await fetch_it()")
    assert "'data': <50,000 bytes>" in seen.texts[0] and returned_part(seen).files == [file]


async def test_the_picture_of_a_langchain_tools_failure_reaches_the_model(any_pool):
    def click(runtime: ToolRuntime):
        """Clicks."""
        screen = {"type": "image", "base64": encoded(RED), "mime_type": "image/png"}
        content = [{"type": "text", "text": "No such button."}, screen]
        return ToolMessage(content, tool_call_id=runtime.tool_call_id, status="error")

    seen = await LangChain(any_pool, [click]).run("await click()")
    assert "RuntimeError: No such button." in seen.texts[0] and seen.images == [RED]


async def test_a_staged_tools_value_is_the_frameworks_own(any_pool):
    results, policy = [], sandcell.Policy(rules={"shot": "stage"})
    agent = PydanticAI(any_pool, [camera(PydanticAI)], policy=policy, on_result=results.append)
    await agent.run("await shot('red')")
    assert (await results[0].proposals[0].approve(by="finance")).value.data == RED


class Basket(AgentState):
    total: int
    items: Annotated[list[str], operator.add]


@langchain
async def test_commands_update_the_state_in_their_order(driver, any_pool):
    def add(item: str, runtime: ToolRuntime):
        """Puts an item in the basket."""
        total = runtime.state.get("total", 0) + 1
        answer = ToolMessage(f"{total} in all", tool_call_id=runtime.tool_call_id)
        messages = [answer, HumanMessage(f"Added {item}.")]
        return Command(update={"total": total, "items": [item], "messages": messages})

    agent = driver(any_pool, [add], agent={"state_schema": Basket})
    seen = await agent.run("await add('tea'), await add('jam')", "await add('oil')")
    assert (seen.result["total"], seen.result["items"]) == (3, ["tea", "jam", "oil"])
    _, _, answer, *notes = seen.result["messages"][:5]
    assert "'1 in all', '2 in all'" in answer.text and answer.tool_call_id == "c1"
    assert [it.text for it in notes] == ["Added tea.", "Added jam."]


async def test_a_command_hands_over_to_the_parent_graph(any_pool):
    from langgraph.graph import START, StateGraph

    def hand_over():
        """Passes the customer on."""
        return Command(graph=Command.PARENT, goto="billing", update={"total": 7})

    driver = LangChain(any_pool, [hand_over])
    graph = StateGraph(Basket).add_node("clerk", driver.agent).add_edge(START, "clerk")
    driver.agent = graph.add_node("billing", lambda it: {"total": it["total"] * 6}).compile()
    assert (await driver.run("await hand_over()")).result["total"] == 42


@pytest.mark.parametrize(
    "script",
    [
        "final_answer(await shot('blue'))",
        "import PIL.Image\nfinal_answer(PIL.Image.new('RGB', (8, 8), 'blue'))",
        "from matplotlib.figure import Figure\nfinal_answer(Figure(facecolor='blue'))",
    ],
)
async def test_a_picture_as_the_final_answer_is_an_image(any_pool, script):
    seen = await SmolagentsDriver(any_pool, [camera(SmolagentsDriver)]).run(script)
    assert isinstance(seen.answer, smolagents.AgentImage)
    assert seen.answer.to_raw().getpixel((0, 0))[:3] == (0, 0, 255)


async def test_a_scripts_picture_reaches_a_smolagents_tool_that_takes_an_image(any_pool):
    def width(photo: PIL.Image.Image, more: list[PIL.Image.Image]) -> int:
        """Measures pictures side by side.

        Args:
            photo: Any picture.
            more: Others.
        """
        return photo.width + sum(it.width for it in more)

    script = "import PIL.Image\nown = PIL.Image.new('L', (7, 2))\n"
    script += "final_answer(await width(own, [own, await shot('red')]))"
    agent = SmolagentsDriver(any_pool, [width, camera(SmolagentsDriver)])
    assert (await agent.run(script)).answer == 22


async def test_a_scripts_bytes_are_not_opened_as_a_picture_that_is_a_program(any_pool):
    def kind(photo: PIL.Image.Image) -> str:
        """Names a picture's format.

        Args:
            photo: Any picture.
        """
        return photo.format

    script = """
import io, PIL.Image
said = []
for name in ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "PPM", "EPS"):
    PIL.Image.new("RGB", (2, 2)).save(file := io.BytesIO(), name)
    try:
        said.append(await kind(file.getvalue()))
    except ValueError as error:
        said.append(str(error))
final_answer(said)
"""
    *usual, other = (await SmolagentsDriver(any_pool, [kind]).run(script)).answer
    assert usual == ["PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "PPM"]
    assert other.startswith("these bytes are no picture that the host may open")


async def test_smolagents_pictures_and_sounds_cross_inside_other_values(any_pool, tmp_path):
    class Recording(smolagents.AgentAudio):
        def __init__(self, value):
            """The framework's own needs PyTorch."""

        def to_string(self):
            return str(tmp_path / "note.wav")

    (tmp_path / "note.wav").write_bytes(b"RIFF")
    sound, scan = Recording(""), PIL.Image.new("CMYK", (8, 8), (0, 255, 255, 0))
    tools = [returning({"pages": [scan], "note": sound}, dict)]
    scripts = (
        "it = await fetch_it()\nit['pages'], len(it['note']['data'])",
        "final_answer([it['note']])",
    )
    seen = await SmolagentsDriver(any_pool, tools).run(*scripts)
    assert seen.answer[0] is sound and len(seen.images) == 1


@pytest.mark.parametrize("ending", ["it", "it['width']", "it['mcp_content'][0]['data']"])
async def test_fastmcp_sends_a_picture_beside_data_once_and_its_meta(any_pool, ending):
    seen = await FastMCP(any_pool, [shot_with_size]).run(f"it = await shot_with_size()\n{ending}")
    assert [color_of(it) for it in seen.images] == ["red"] and not seen.result.is_error
    assert seen.result.meta["sandcell/tools"] == {"shot_with_size": [{"took": 3}]}


async def test_fastmcp_passes_on_sounds_files_and_the_picture_of_a_failure(any_pool):
    def record():
        return [served.Audio(data=b"RIFF", format="wav"), served.File(data=PDF, format="pdf")]

    def click() -> ToolResult:
        return ToolResult(["No such button.", served.Image(data=RED, format="png")], is_error=True)

    agent = FastMCP(any_pool, [record, click])
    seen = await agent.run("await record()")
    assert [it.type for it in seen.result.content] == ["text", "audio", "resource"]
    seen = await agent.run("await click()")
    assert "No such button." in seen.texts[0] and seen.images == [RED]


@pytest.mark.parametrize("own", [False, True], ids=["transform", "provider"])
async def test_a_client_of_fastmcp_reads_a_scripts_files(any_pool, own):
    server, name = FastMCP(any_pool).server, "run_code"
    if own:
        transform = code_mode.CodeMode(sandbox_provider=SandboxProvider(any_pool))
        server, name = fastmcp.FastMCP(transforms=[transform]), "execute"
    script = "open('out/på tur.csv', 'w').write('a,b')\nopen('out/x.bin', 'wb').write(b'\\xff')"
    async with fastmcp.Client(server) as client:
        _, *links = (await client.call_tool(name, {"code": script})).content
        files = {it.name: (await client.read_resource(it.uri))[0] for it in links}
        assert (files["på tur.csv"].text, files["x.bin"].blob) == ("a,b", encoded(b"\xff"))
        assert await client.list_resources() == []
        with pytest.raises(Exception, match="not found"):
            await client.read_resource(f"sandcell://{'0' * 32}/out/x.bin")
