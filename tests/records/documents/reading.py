"""Readers that share nothing with sandcell's: one on ElementTree, pandoc and LibreOffice."""

import io
import json
import subprocess
import zipfile
from collections import Counter
from xml.etree import ElementTree

from openxml_audit import FileFormat, OpenXmlValidator

from tests.support.machine import require

US = "sandcell"
REVISIONS = {"ins", "del", "moveFrom", "moveTo", "rPrChange", "pPrChange", "customXmlDelRangeStart"}
CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "\u2011"}


def unpack(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def tree(content, part="word/document.xml"):
    """With namespaces dropped from its names."""
    root = ElementTree.fromstring(unpack(content)[part])
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
        node.attrib = {key.rpartition("}")[2]: value for key, value in node.attrib.items()}
    return root


def is_gone(revision, accept):
    """`accept` says whether ours are accepted, or is the set of the authors who are rejected."""
    if revision.tag == "tr":
        return any(is_gone(it, accept) for it in revision.iterfind("trPr/*"))
    if is_rejected(revision, accept):
        return revision.tag in ("ins", "moveTo")
    return revision.tag in ("del", "moveFrom")


def is_rejected(revision, accept):
    return revision.get("author") in (accept if isinstance(accept, set) else [] if accept else [US])


def formatting(properties, accept):
    """The children of an `rPr` or a `pPr` that are in force."""
    change = None if properties is None else properties.find(f"{properties.tag}Change")
    if change is not None and is_rejected(change, accept):
        properties = change[0]
    return [it for it in ([] if properties is None else properties) if "Change" not in it.tag]


def characters(node, accept, style=""):
    """Each with the formatting of its run."""
    for child in node:
        if child.tag == "r":
            own = formatting(child.find("rPr"), accept)
            yield from characters(child, accept, " ".join(it.tag for it in own))
        elif child.tag in ("t", "delText"):
            yield from ((it, style) for it in child.text or "")
        elif child.tag in CHARACTERS and child.get("type") not in ("page", "column"):
            yield CHARACTERS[child.tag], style
        elif child.tag not in ("pPr", "txbxContent") and not is_gone(child, accept):
            yield from characters(child, accept, style)


def paragraphs(container, accept):
    """The characters and the properties of each, as Word leaves them."""
    carried, last = [], None
    for child in [*container, None]:
        if child is not None and child.tag == "p":
            carried += characters(child, accept)
            last = child
            if any(is_gone(it, accept) for it in child.iterfind("pPr/rPr/*")):
                continue
        elif child is not None and child.find(".//p") is None:
            continue
        # A mark can go if a paragraph follows, or if nothing is left to join a table.
        if last is not None and (child is last or child is None or carried):
            yield carried, properties(last, accept)
        carried, last = [], None
        if child is not None and child.tag != "p" and not is_gone(child, accept):
            yield from paragraphs(child, accept)


def properties(paragraph, accept):
    own = formatting(paragraph.find("pPr"), accept)
    kept = [it for it in own if it.tag not in ("rPr", "sectPr")]
    return [(it.tag, it.attrib) for each in kept for it in each.iter()]


def texts(content, accept=True, part="word/document.xml"):
    found = paragraphs(tree(content, part), accept)
    return ["".join(character for character, _ in each) for each, _ in found]


def marked(content):
    """Our revisions of text, as `-old` and `+new`."""
    ours = [
        it for it in tree(content).iter() if it.get("author") == US and it.find("r") is not None
    ]
    signs = {"ins": "+", "del": "-"}
    return [signs[it.tag] + "".join(each for each, _ in characters(it, True)) for it in ours]


def check_structure(content, part="word/document.xml"):
    """The rules for which Word calls a file corrupt."""
    root = tree(content, part)
    ids = Counter(it.get("id") for it in root.iter() if it.tag in REVISIONS)
    assert [id for id, times in ids.items() if times > 1] == []
    within_deletion = {it for each in root.iter("del") for it in each.iter()}
    for node in root.iter():
        children = [it.tag for it in node]
        if node.tag in ("t", "instrText", "delText", "delInstrText"):
            assert (node in within_deletion) == node.tag.startswith("del")
        elif node.tag in ("ins", "del") and node.get("author") == US:
            assert set(children) <= {"r", "del"} and node.get("date")
        elif node.tag in ("p", "r"):
            assert f"{node.tag}Pr" not in children[1:] and "p" not in children
            assert node.tag == "p" or not {"r", "ins", "del"} & set(children)
        elif node.tag == "tc":
            assert children[-1] != "tbl"
    for accept in (True, False):
        gone = {it for each in root.iter() if is_gone(each, accept) for it in each.iter()}
        kinds = Counter(it.get("fldCharType") for it in root.iter("fldChar") if it not in gone)
        assert kinds["begin"] == kinds["end"]


def schema_errors(path):
    """What the schemas of Microsoft's Open XML SDK do not allow."""
    validator = OpenXmlValidator(FileFormat.MICROSOFT_365, semantic_validation=False)
    errors = validator.validate(path).errors
    found = [f"{it.path}: {it.description}" for it in errors if it.error_type.value == "schema"]
    # The validator wants more than a revision in a `trPr`, which is all that Word often writes.
    return [it for it in found if not it.endswith("trPr[1]: Required sequence content is missing")]


MACRO = """<script:module xmlns:script="http://openoffice.org/2000/script" script:name="Module1"
script:language="StarBasic">
Sub Settle(folder, count)
  Dim options(0) As New com.sun.star.beans.PropertyValue
  dispatcher = createUnoService("com.sun.star.frame.DispatchHelper")
  For index = 0 To CInt(count) - 1
    For Each verb In Array("Accept", "Reject")
      stem = folder + "/" + CStr(index)
      file = StarDesktop.loadComponentFromURL(stem + ".docx", "_blank", 0, Array())
      command = ".uno:" + verb + "AllTrackedChanges"
      dispatcher.executeDispatch(file.CurrentController.Frame, command, "", 0, Array())
      options(0).Name = "FilterName"
      options(0).Value = "MS Word 2007 XML"
      file.storeToURL(stem + verb + ".docx", options())
      file.close(True)
    Next
  Next
End Sub
</script:module>"""


def libreoffice(folder, *contents):
    """For each file, what LibreOffice saves after accepting all, and after rejecting all."""
    require("soffice")
    for index, content in enumerate(contents):
        (folder / f"{index}.docx").write_bytes(content)
    command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    subprocess.run([*command, "--terminate_after_init"], capture_output=True, check=True)
    (folder / "profile/user/basic/Standard/Module1.xba").write_text(MACRO)
    macro = f'macro:///Standard.Module1.Settle("{folder.as_uri()}","{len(contents)}")'
    subprocess.run([*command, macro], capture_output=True, check=True, timeout=120)
    verbs = ("Accept", "Reject")
    return [
        [(folder / f"{at}{it}.docx").read_bytes() for it in verbs] for at in range(len(contents))
    ]


def pandoc(content, changes):
    """The body's characters without white space, of which pandoc keeps its own idea."""
    require("pandoc")
    command = ["pandoc", "--from=docx", "--to=json", f"--track-changes={changes}"]
    done = subprocess.run(command, input=content, capture_output=True, check=True)

    def words(node):
        if isinstance(node, dict):
            return node["c"] if node.get("t") == "Str" else words(node.get("c"))
        return "".join(map(words, node)) if isinstance(node, list) else ""

    return "".join(words(json.loads(done.stdout)["blocks"]).split())
