"""Makes Word files from fragments of XML."""

import io
import re
import zipfile
from itertools import count
from xml.sax.saxutils import escape

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
R = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
MC = "http://schemas.openxmlformats.org/markup-compatibility/2006"
TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml"
ROOTS = {"header": "hdr", "footer": "ftr"}
BOLD, ITALIC = "<w:b/>", "<w:i/>"

_ids = count(1)


def signed(by="Counsel"):
    return f'w:id="{next(_ids)}" w:author="{by}" w:date="2026-01-05T10:00:00Z"'


def run(text, style="", tag="t"):
    marks = {"\t": "<w:tab/>", "\n": "<w:br/>"}
    content = "".join(
        marks.get(it) or f'<w:{tag} xml:space="preserve">{escape(it)}</w:{tag}>'
        for it in re.split("([\t\n])", text)
        if it
    )
    return f"<w:r>{style and f'<w:rPr>{style}</w:rPr>'}{content}</w:r>"


def runs(*parts):
    return "".join(it if it.startswith("<") else run(it) for it in parts)


def paragraph(*parts, properties=""):
    return f"<w:p>{properties and f'<w:pPr>{properties}</w:pPr>'}{runs(*parts)}</w:p>"


def heading(text, level=1):
    return paragraph(text, properties=f'<w:pStyle w:val="Heading{level}"/>')


def numbered(level=0, list_id=1):
    return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'


def item(text, level=0, list_id=1):
    return paragraph(text, properties=numbered(level, list_id))


def inserted(*parts, tag="ins", by="Counsel"):
    return f"<w:{tag} {signed(by)}>{runs(*parts)}</w:{tag}>"


def deleted(text, by="Counsel"):
    return f"<w:del {signed(by)}>{run(text, tag='delText')}</w:del>"


def mark(kind, by="Counsel"):
    return f"<w:rPr><w:{kind} {signed(by)}/></w:rPr>"


def tracked(kind, text, properties="", by="Counsel"):
    """A paragraph that is inserted or deleted whole."""
    content = inserted(text, by=by) if kind == "ins" else deleted(text, by)
    return paragraph(content, properties=properties + mark(kind, by))


def moved(text, by="Counsel"):
    """The old place of a move, and the new one."""
    name = f"move{next(_ids)}"

    def end(tag):
        start = signed(by)
        opening = f'<w:{tag}RangeStart {start} w:name="{name}"/>'
        return f"{opening}{inserted(text, tag=tag, by=by)}<w:{tag}RangeEnd {start.split()[0]}/>"

    return end("moveFrom"), end("moveTo")


def bookmarked(name, *parts):
    id = f'w:id="{next(_ids)}"'
    return f'<w:bookmarkStart {id} w:name="{name}"/>{runs(*parts)}<w:bookmarkEnd {id}/>'


def commented(id, *parts):
    end = f'<w:commentRangeEnd w:id="{id}"/><w:r><w:commentReference w:id="{id}"/></w:r>'
    return f'<w:commentRangeStart w:id="{id}"/>{runs(*parts)}{end}'


def comment(id, text):
    return f'<w:comment w:id="{id}" w:author="Counsel">{paragraph(text)}</w:comment>'


def link(*parts):
    return f'<w:hyperlink w:anchor="top">{runs(*parts)}</w:hyperlink>'


def field_mark(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def field(instruction, *parts):
    head = field_mark("begin") + run(instruction, tag="instrText") + field_mark("separate")
    return head + runs(*parts) + field_mark("end")


def control(*parts, properties=""):
    content = f"<w:sdtContent>{runs(*parts)}</w:sdtContent>"
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr>{content}</w:sdt>"


def form_field(settings, *result):
    """A check box or a list of an older template."""
    data = f'<w:ffData><w:name w:val="Old"/><w:enabled/>{settings}</w:ffData>'
    code = run(" FORMCHECKBOX " if "checkBox" in settings else " FORMDROPDOWN ", tag="instrText")
    result = field_mark("separate") + runs(*result) if result else ""
    begin = f'<w:r><w:fldChar w:fldCharType="begin">{data}</w:fldChar></w:r>'
    return begin + code + result + field_mark("end")


def check_box(default=0):
    return form_field(f'<w:checkBox><w:sizeAuto/><w:default w:val="{default}"/></w:checkBox>')


def drop_down(*entries):
    listed = "".join(f'<w:listEntry w:val="{it}"/>' for it in entries)
    return form_field(f"<w:ddList>{listed}</w:ddList>")


def bound(content, name="title", properties=""):
    """A content control that shows one of the document's core properties."""
    binding = (
        "<w:dataBinding w:prefixMappings=\"xmlns:ns0='http://purl.org/dc/elements/1.1/' "
        f"xmlns:ns1='{PACKAGE}/metadata/core-properties'\" "
        f'w:xpath="/ns1:coreProperties[1]/ns0:{name}[1]" '
        'w:storeItemID="{6C3C8BC8-F283-45AE-878A-BAB7291924A1}"/>'
    )
    return control(content, properties=f'<w:alias w:val="{name}"/>{properties}{binding}<w:text/>')


def struck(*parts, by="Counsel"):
    """Any runs, such as those of a field, as a tracked deletion."""
    content = re.sub(r"w:t\b", "w:delText", runs(*parts)).replace("instrText", "delInstrText")
    return f"<w:del {signed(by)}>{content}</w:del>"


def note(number):
    return f'<w:r><w:footnoteReference w:id="{number}"/></w:r>'


def text_box(text):
    content = text if text.startswith(("<w:p>", "<w:tbl>")) else paragraph(text)
    box = f"<w:pict><w:txbxContent>{content}</w:txbxContent></w:pict>"
    forms = f'<mc:Choice Requires="w">{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>'
    return f"<w:r><mc:AlternateContent>{forms}</mc:AlternateContent></w:r>"


def row(cells, properties=""):
    def cell(content):
        return f"<w:tc>{content if content.startswith('<') else paragraph(content)}</w:tc>"

    properties = properties and f"<w:trPr>{properties}</w:trPr>"
    return f"<w:tr>{properties}{''.join(map(cell, cells))}</w:tr>"


def tracked_row(kind, cells, by="Counsel"):
    return row([tracked(kind, it, by=by) for it in cells], f"<w:{kind} {signed(by)}/>")


def table(*rows):
    """Each row is a list of cells, or its XML."""
    width = max((len(it) for it in rows if not isinstance(it, str)), default=1)
    grid = '<w:gridCol w:w="2000"/>' * width
    content = "".join(it if isinstance(it, str) else row(it) for it in rows)
    return f"<w:tbl><w:tblPr/><w:tblGrid>{grid}</w:tblGrid>{content}</w:tbl>"


def level(depth, kind, pattern, more="", start=1):
    return (
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{kind}"/>{more}'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
    )


def definition(number, *levels):
    return f'<w:abstractNum w:abstractNumId="{number}">{"".join(levels)}</w:abstractNum>'


def instance(number, of, overrides=""):
    return f'<w:num w:numId="{number}"><w:abstractNumId w:val="{of}"/>{overrides}</w:num>'


LEGAL = definition(
    1,
    level(0, "decimal", "%1."),
    level(1, "decimal", "%1.%2"),
    level(2, "lowerLetter", "(%3)"),
    level(3, "lowerRoman", "(%4)"),
)


def parts(*blocks, main="word/document.xml", **others):
    """Each keyword is a kind of part, such as `footnotes`, with what is inside its root."""

    def part(root, content):
        namespaces = f'xmlns:w="{W}" xmlns:r="{R}" xmlns:mc="{MC}"'
        return f'<?xml version="1.0" encoding="UTF-8"?><w:{root} {namespaces}>{content}</w:{root}>'

    def links(targets):
        each = (f'<Relationship Id="{k}" Type="{R}/{k}" Target="{v}"/>' for k, v in targets.items())
        return f'<Relationships xmlns="{PACKAGE}/relationships">{"".join(each)}</Relationships>'

    others = {"numbering": LEGAL + instance(1, 1)} | others
    folder, _, name = main.rpartition("/")
    types = {main: "document.main"} | {f"{folder}/{kind}.xml": kind for kind in others}
    body = "".join(it if it.startswith("<") else paragraph(it) for it in blocks)
    return {
        "[Content_Types].xml": f'<Types xmlns="{PACKAGE}/content-types"><Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        + "".join(
            f'<Override PartName="/{k}" ContentType="{TYPE}.{v}+xml"/>' for k, v in types.items()
        )
        + "</Types>",
        "_rels/.rels": links({"officeDocument": main}),
        f"{folder}/_rels/{name}.rels": links({kind: f"{kind}.xml" for kind in others}),
        main: part("document", f"<w:body>{body}<w:sectPr/></w:body>"),
        **{f"{folder}/{k}.xml": part(ROOTS.get(k, k), v) for k, v in others.items()},
    }


def pack(contents):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return packed.getvalue()


def docx(*blocks, **others):
    return pack(parts(*blocks, **others))
