"""Programs that scripts start to convert documents."""

import io
import shutil

import docx
import pypdf
import pytest

from sandcell._guest.libraries import office
from tests.support.machine import require

pytestmark = pytest.mark.local


@pytest.fixture
def converting(limited, tmp_path):
    require("soffice")
    document = docx.Document()
    document.add_heading("Quarterly report")
    document.save(tmp_path / "the report.docx")
    session = limited(processes=1, mounts={"data": tmp_path})
    session.run("import subprocess")
    return session


def test_soffice_makes_a_pdf(converting):
    script = """
command = ["soffice", "--headless", "--convert-to", "pdf", "--outdir", "out"]
subprocess.run([*command, "data/the report.docx"], check=True)
open("out/the report.pdf", "rb").read()
"""
    result = converting.run(script)
    (page,) = pypdf.PdfReader(io.BytesIO(result.value)).pages
    assert page.extract_text() == "Quarterly report"
    assert result.stderr == ""


def test_soffice_follows_absolute_paths(converting):
    command = ["soffice", "--convert-to", "txt", "--outdir", "/out", "/data/the report.docx"]
    result = converting.run(f"subprocess.run({command}, check=True)")
    assert b"Quarterly report" in result.files["the report.txt"].read_bytes()


def test_a_part_of_libreoffice_that_is_not_installed_is_named(tmp_path):
    assert "(libreoffice-calc)" in office._missing_part(tmp_path, tmp_path / "a.XLSX")
    (tmp_path / "libsclo.so").touch()
    assert office._missing_part(tmp_path, tmp_path / "a.xlsx") is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--convert-to", "pdf", "data/absent.docx"], "data/absent.docx: No such file"),
        (["--headless", "--accept=pipe,name=test;urp;"], "a cell has no sockets"),
    ],
)
def test_soffice_says_why_it_fails(converting, arguments, message):
    script = "subprocess.run([command, *arguments]).returncode"
    for command in ("libreoffice", shutil.which("soffice")):
        result = converting.run(script, inputs={"command": command, "arguments": arguments})
        assert result.value == 1
        assert message in result.stderr


def test_pandoc_finds_its_templates(limited):
    require("pandoc")
    script = "import subprocess; subprocess.check_output(['pandoc', '-tdocx', '-o-'], input=b'Hi')"
    written = limited(processes=1).run(script).value
    assert docx.Document(io.BytesIO(written)).paragraphs[0].text == "Hi"
