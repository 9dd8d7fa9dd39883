"""Writes the first inputs of the fuzz target `document` into a folder, and a dictionary."""

import random
import re
import sys
from pathlib import Path

from . import building as b
from . import (
    generating,
    test_cross_references,
    test_forms,
    test_rows,
    test_templates,
    test_their_changes,
)
from .reading import unpack
from .test_random_negotiation import document

PARTS = ["document", "numbering", "comments", "commentsExtended", "styles", "footnotes", "header"]


def as_input(content):
    """What is inside the root of each part, with a zero byte between them."""
    parts = (unpack(content).get(f"word/{it}.xml", b"") for it in PARTS)
    return b"\0".join(re.sub(rb"^<\?.*?\?>\s*<[^>]*>|</[^>]*>$", b"", it) for it in parts)


def main(folder):
    rng = random.Random(0)
    modules = [test_cross_references, test_forms, test_rows, test_templates, test_their_changes]
    files = [it for module in modules for it in vars(module).values() if isinstance(it, bytes)]
    files += [document(rng, most=2) for _ in range(20)]
    files += [generating.document(rng, revised=True, most=2) for _ in range(20)]
    inputs = [b.docx("Text"), *map(as_input, files)]
    folder.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(inputs):
        (folder / f"seed-{index}").write_bytes(content)
    tags = {
        re.sub(rb'id="\d+"', b'id="1"', it)
        for it in re.findall(rb"<[^>]{1,90}/>", b"".join(inputs[1:]))
    }
    tags |= {b"<w:%s/>" % it for it in re.findall(rb"<w:(\w+)", b"".join(inputs[1:]))}
    escaped = ("".join(f"\\x{it:02x}" for it in tag) for tag in sorted(tags))
    folder.with_suffix(".dict").write_text("".join(f'"{it}"\n' for it in escaped))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
