"""What the page shows of a file: an image, tables or text. The file is untrusted."""

from typing import Any

from sandcell import _native, _values
from sandcell._apps.page import binary_tables, tables

_MAX_TEXT = 200_000
# The kinds of image that every browser shows.
_IMAGES = ("png", "jpeg", "gif", "webp")
_READERS = {
    "csv": tables.of_csv,
    "tsv": tables.of_csv,
    "json": tables.of_json,
    "jsonl": tables.of_json_lines,
    "ndjson": tables.of_json_lines,
}


def image_type(name: str, content: bytes) -> str | None:
    if _suffix(name) == "svg":
        return "image/svg+xml"
    kind = _values.image_type(content)
    return f"image/{kind}" if kind in _IMAGES else None


def of(name: str, content: bytes | None) -> dict[str, Any]:
    """A file's preview, with any of the keys `image`, `tables`, `text` and `note`."""
    suffix = _suffix(name)
    if content is None:
        return {"note": "The store has only its size and hash: it was too large, or not recorded."}
    if not content:
        return {"note": "It is empty."}
    if image_type(name, content):
        return {"image": True}
    if suffix in binary_tables.SUFFIXES:
        return binary_tables.preview(suffix, content)

    text, encoding = _native.decode_text(content)
    is_guess = encoding and not encoding.startswith("utf")
    notes = [f"It is not UTF-8, and is read as {encoding}."] if is_guess else []
    if "\0" in text and suffix not in _READERS:
        return {"note": "There is no preview for this kind of file."}
    try:
        if suffix in _READERS and (table := _READERS[suffix](text)):
            return {"tables": [table], "note": " ".join(notes)}
    except tables.Unreadable as error:
        notes.append(f"It is shown as text, since it cannot be read as a table: {error}.")
    if len(text) > _MAX_TEXT:
        notes.append(f"These are the first {_MAX_TEXT:,} of its {len(text):,} characters.")
    return {"text": text[:_MAX_TEXT], "note": " ".join(notes)}


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()
