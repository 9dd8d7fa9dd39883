"""What a notebook would show reaches the model as an image, as text or as a file."""

import base64
import io

import pytest
from PIL import Image

import sandcell

from .conftest import NO_PACKAGES, encoded, sizes

pytestmark = pytest.mark.one_mode

PNG, JPEG = encoded("PNG"), encoded("JPEG")
SVG = "<svg xmlns='http://www.w3.org/2000/svg'><circle r='1'/></svg>"
WAYS = ["display(it)", "it", "{'parts': [1, (it,)]}", "display({'parts': [it]})"]


def having(method, result):
    return f"class A:\n    def {method}(self, **_): return {result!r}\nit = A()\n"


def test_display_prints_ordinary_values(run):
    result = run(
        "display({'total': 42}, 'text', None)\nloop = []\nloop.append(loop)\ndisplay(loop)"
    )
    assert (result.stdout, result.value) == ("{'total': 42}\ntext\nNone\n[[...]]\n", None)


def test_a_tool_may_be_named_display(pool):
    with pool.session(tools={"display": lambda: "mine"}, type_check=True) as session:
        assert session.run("display()").value == "mine"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "code",
    [
        "from PIL import Image\nit = Image.new('RGB', (4, 3))\n",
        f"it = {PNG!r}\n",
        f"import io\nit = io.BytesIO({PNG!r})\n",
        f"it = dict(type='image', data={JPEG!r}, mimeType='image/jpeg')\n",
        having("_repr_png_", (PNG, {"width": 4})),
        having("_repr_jpeg_", JPEG),
        having(
            "_repr_mimebundle_", {"text/plain": "a", "image/png": base64.b64encode(PNG).decode()}
        ),
        having(
            "_repr_html_", f"<img src='data:image/png;base64,{base64.b64encode(PNG).decode()}'>"
        ),
        f"class A:\n    def _ipython_display_(self): display({PNG!r})\nit = A()\n",
    ],
    ids=["pillow", "bytes", "buffer", "tool", "png", "jpeg", "bundle", "embedded", "own"],
)
def test_an_image_is_shown_once_and_never_spelled_out(run, code, way):
    result = run(code + way)
    assert (sizes(result), result.files, result.stderr) == ([(4, 3)], {}, "")
    assert "\\x" not in result.text


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP"])
@pytest.mark.one_isolation
def test_a_tools_picture_stays_in_the_value_as_it_was(pool, kind):
    picture = {"type": "image", "data": encoded(kind), "mimeType": f"image/{kind.lower()}"}
    with pool.session(tools={"shot": lambda: [picture]}) as session:
        result = session.run("shot()")
    assert (sizes(result), result.value) == ([(4, 3)], [picture])
    assert f"'data': <{kind} image, {len(picture['data']):,} bytes>" in result.text


def test_a_picture_in_a_large_value_is_shown_too(run):
    result = run("{'rows': [*range(9999)], 'shots': [it]}", inputs={"it": PNG})
    assert sizes(result) == [(4, 3)]
    assert "['shots'] [<PNG image, " in result.text


def test_a_photograph_is_turned_upright_and_scaled(run):
    (exif := Image.Exif())[0x0112] = 6
    assert sizes(run("it", inputs={"it": encoded("JPEG", (3136, 20), exif=exif)})) == [(10, 1568)]


def test_a_value_that_was_just_shown_is_not_shown_again(run):
    assert len(sizes(run("display(it, it)\nit", inputs={"it": PNG}))) == 2


@pytest.mark.parametrize(("mode", "levels"), [("I;16", (300, 60_000)), ("F", (0.25, 0.75))])
def test_greys_beyond_a_byte_keep_their_contrast(run, mode, levels):
    code = f"from PIL import Image\nit = Image.new({mode!r}, (2, 1))\nit.putdata({levels})\nit"
    darkest, lightest = Image.open(io.BytesIO(run(code).images[0].data)).getextrema()[0]
    assert lightest - darkest > 250


def test_an_image_that_would_fill_the_memory_is_not_decoded(run):
    Image.new("1", (7000, 7000)).save(file := io.BytesIO(), "PNG")
    result = run("it", inputs={"it": file.getvalue()})
    assert (sizes(result), result.value) == ([], file.getvalue())
    assert "show a smaller copy" in result.stderr


def test_a_damaged_image_is_not_sent(run):
    result = run("it", inputs={"it": PNG[:45]})
    assert (sizes(result), result.value) == ([], PNG[:45])
    assert result.stderr.startswith("An image of 45 bytes cannot be shown")


def test_without_pillow_a_png_is_shown_and_any_other_image_is_saved(run):
    result = run(f"{NO_PACKAGES} ⏎ it", inputs={"it": [PNG, JPEG]})
    assert [it.data for it in result.images] == [PNG]
    assert result.files["display-1.jpeg"].read_bytes() == JPEG
    assert "Pillow, which is not installed" in result.stderr


@pytest.mark.parametrize(
    ("method", "given", "text"),
    [
        ("_repr_markdown_", "# Title", "# Title"),
        ("_repr_latex_", "$x^2$", "$x^2$"),
        ("_repr_json_", {"城": 1}, '{"城": 1}'),
        ("_repr_mimebundle_", ({"text/plain": "plain"}, {}), "plain"),
        ("_repr_html_", "<h1>A &amp;\n <b>B</b></h1><ul><li>c<li>d</ul>", "A & B\n- c\n- d"),
        (
            "_repr_html_",
            "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>1<td>2<td>3<tr><td>4<td>5</table>",
            "a |  | b\n1 | 2 | 3\n | 4 | 5",
        ),
    ],
)
def test_markup_comes_as_text(run, method, given, text):
    assert run(having(method, given) + "display(it)").stdout == f"{text}\n"
    result = run("it")
    assert (result.stdout, result.stderr) == ("", f"The value is displayed as:\n{text}\n")
    assert isinstance(result.value, sandcell.Opaque)


@pytest.mark.parametrize(
    ("method", "given", "name"),
    [
        ("_repr_svg_", SVG, "svg"),
        ("_repr_html_", "<div id=map></div><script>draw()</script>", "html"),
        ("_repr_mimebundle_", {"application/vnd.vegalite.v5+json": {"mark": "bar"}}, "json"),
        ("_repr_pdf_", b"%PDF-1.4", "pdf"),
    ],
)
@pytest.mark.every_mode
def test_what_a_model_cannot_see_is_saved_for_the_user(run, method, given, name):
    first, second = run(having(method, given) + "display(it)"), run("import os; os.chdir('..'); it")
    assert [*first.files, *second.files] == [f"display-1.{name}", f"display-2.{name}"]
    assert f"saved as out/display-2.{name} for the user. You cannot see it" in second.text


@pytest.mark.every_mode
def test_a_value_adds_no_file_that_a_verifier_does_not_expect(pool):
    checked = []
    with sandcell.CodeTool(pool, verify=lambda result: checked.append([*result.files])) as tool:
        result = tool.call(having("_repr_svg_", SVG) + "it")
        assert (result.files, checked) == ({}, [])
        assert "The SVG is not saved; if the user should get it, pass it to display" in result.text
        tool.call("display(it)")
    assert checked == [["display-1.svg"]]


def test_a_value_adds_no_file_to_those_of_the_script(run):
    result = run(having("_repr_svg_", SVG) + "open('out/a.svg', 'w').write(it._repr_svg_())\nit")
    assert [*result.files] == ["a.svg"]
    assert "The SVG is not saved" in result.stderr


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("class A:\n    def _repr_png_(self): 1 / 0\nA()", "The A could not be displayed. Zero"),
        (
            having("_repr_mimebundle_", {"application/vnd.jupyter.widget-view+json": {}}) + "it",
            "live",
        ),
        (having("_repr_latex_", "x") + "[A() for _ in range(30)]", "Only 20 parts"),
        ("import webbrowser\nwebbrowser.open('https://example.invalid')", "no browser here"),
    ],
)
def test_the_model_is_told_why_something_is_not_shown(run, code, told):
    result = run(code)
    assert result.error is None
    assert told in result.stderr


@pytest.mark.parametrize(
    "code", ["from unittest.mock import Mock\nMock()", having("_repr_html_", None) + "it, A"]
)
def test_an_object_with_nothing_to_display_keeps_its_repr(run, code):
    assert run(code).text.startswith("Value:\n")


@pytest.mark.parametrize("start", ["pass", NO_PACKAGES], ids=["installed", "missing"])
def test_ipythons_names_work(run, start):
    run(f"import PIL.Image, matplotlib; PIL.Image.init() ⏎ {start}")
    code = f"""\
import IPython
from IPython.display import HTML, SVG, Image, Markdown, clear_output, display
IPython.get_ipython().run_line_magic('matplotlib', 'inline')
open('out/a.jpg', 'wb').write(jpeg)
display(Markdown('**a**'), HTML('<p>b</p>'), SVG({SVG!r}), Image('out/a.jpg'))
clear_output(wait=True)
display(1, display_id=True).update(2)
Image(data=png)"""
    result = run(code, inputs={"jpeg": JPEG, "png": encoded("PNG", (5, 5))})
    assert (sizes(result), result.stdout) == ([(4, 3), (5, 5)], "**a**\nb\n1\n2\n")
    assert sorted(result.files) == ["a.jpg", "display-1.svg"]
    assert run("hasattr(IPython, 'embed')").value == (start == "pass")
    assert "No such file or directory: 'missing.png'" in run("Image('missing.png')").text


def test_a_styler_comes_as_a_table_and_a_frame_as_itself(run_data):
    code = "df = pd.DataFrame({'n': [0.5]}, ['a'])\ndisplay(df.style.format('{:.0%}'), df)\ndf"
    result = run_data(code)
    assert (result.stdout, result.stderr) == (" | n\na | 50%\n     n\na  0.5\n", "")
    assert result.files == {}
    assert "yellow" in run_data("df.style.highlight_max()").files["display-1.html"].read_text()


def test_sympy_comes_as_its_own_text(run):
    code = "import sympy\nsympy.init_printing()\nx = sympy.Symbol('x')\ndisplay(x**2)\nx / 2"
    assert run(code).text == "Output:\nx**2\n\nValue:\nx/2"


@pytest.mark.parametrize(
    "chart",
    [
        "import plotly.graph_objects as go\nit = go.Figure(go.Bar(x=['north'], y=[1]))",
        "import altair\nit = altair.Chart(pd.DataFrame({'x': ['north']})).mark_bar().encode(x='x')",
    ],
    ids=["plotly", "altair"],
)
def test_a_chart_for_a_browser_is_saved_as_a_page(run_data, chart):
    run_data(chart)
    for number, way in enumerate(["it.show()", *WAYS], 1):
        result = run_data(way)
        assert [*result.files] == [f"display-{number}.html"], result.text
        assert "north" in result.files[f"display-{number}.html"].read_text()
        assert "draw with matplotlib" in result.stderr


def test_a_page_that_a_script_opens_in_a_browser_is_saved(run):
    code = """import pathlib, tempfile, webbrowser
(page := pathlib.Path(tempfile.mkdtemp(), 'a b.html')).write_text('<p>map')
webbrowser.open(page.as_uri())"""
    assert run(code).files["display-1.html"].read_text() == "<p>map"


def test_a_grid_of_seaborns_is_shown_once_in_each_run(run_data):
    code = "import seaborn\ngrid = seaborn.relplot(x=[1, 2], y=[1, 2])\ngrid"
    assert [len(sizes(run_data(it))) for it in (code, "1", "grid")] == [1, 0, 1]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
@pytest.mark.one_isolation
def test_a_printed_picture_says_how_to_see_it(run, kind):
    picture = {"data": encoded(kind, (300, 300)), "width": 300}
    result = run("print(it)", inputs={"it": picture})
    label = "<an image's bytes; to see the image, pass it to display()>"
    assert result.text == f"Output:\n{{'data': {label}, 'width': 300}}"
    assert result.stdout == f"{picture}\n"


@pytest.mark.every_mode
def test_a_displayed_sound_or_document_is_saved_for_the_user(run):
    sound = {"type": "audio", "mimeType": "audio/mpeg", "data": b"1"}
    result = run(f"import io\ndisplay(io.BytesIO(b'%PDF-1.7'), [{sound}])")
    saved = {name: it.read_bytes() for name, it in result.files.items()}
    assert saved == {"display-1.pdf": b"%PDF-1.7", "attachment-1.mp3": b"1"}
    assert "%PDF" not in result.text
