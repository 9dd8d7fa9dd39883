"""Writes a short services agreement with automatic clause numbers. It needs python-docx."""

from pathlib import Path

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

LIST = 90
LEVELS = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
CLAUSES = [
    (0, "Services"),
    (1, "The Supplier shall provide the services in each order with reasonable skill and care."),
    (0, "Payment"),
    (1, "The Supplier shall invoice monthly in arrears."),
    (1, "The Customer shall:"),
    (2, "pay each invoice within **thirty (30) days** of receipt; and"),
    (2, "pay interest on late amounts at 8% a year."),
    (0, "Termination"),
    (1, "Either party may end this agreement on thirty (30) days\u2019 written notice."),
    (1, "This agreement renews each year unless the Supplier objects."),
    (1, "Ending this agreement does not affect rights that have accrued."),
    (0, "Law"),
    (1, "The law of England governs this agreement."),
]


def write(path: Path) -> None:
    document = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{label}"/>'
        f'<w:pPr><w:ind w:left="{567 * max(1, depth)}" w:hanging="567"/></w:pPr></w:lvl>'
        for depth, (kind, label) in enumerate(LEVELS)
    )
    numbering = document.part.numbering_part.element
    definition = f'<w:abstractNum {nsdecls("w")} w:abstractNumId="{LIST}">{levels}</w:abstractNum>'
    numbering.insert(0, parse_xml(definition))
    list_id = numbering.add_num(LIST).numId

    document.add_heading("Master Services Agreement", 0)
    for depth, text in CLAUSES:
        paragraph = document.add_paragraph(style="Normal" if depth else "Heading 1")
        number = paragraph._p.get_or_add_pPr().get_or_add_numPr()
        number.get_or_add_ilvl().val, number.get_or_add_numId().val = depth, list_id
        for index, part in enumerate(text.split("**")):
            paragraph.add_run(part).bold = index % 2 == 1 or None
    document.save(str(path))
