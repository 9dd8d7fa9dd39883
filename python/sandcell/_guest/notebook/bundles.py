"""Shows the best of the forms in which an object offers itself, each under its media type."""

from __future__ import annotations

import binascii
import json
import re
from collections.abc import Mapping
from typing import Any

from .. import notices
from . import display_files, images
from .html_text import text_of

_SVG = "image/svg+xml"
_EMBEDDED = r"""(<img\b[^<>]*?["']|\]\()data:image/(?:png|jpeg|gif|webp);base64,([\w+/=\s]+)"""
_SUFFIXES = {"application/javascript": "js", "application/pdf": "pdf"}
# What makes a page more than its text.
_DRAWN = r"<(?:audio|canvas|embed|iframe|img|object|script|svg|video)\b"
_STYLED = r"<style\b[^>]*>\s*[^<\s]"
_ADVICE = "You cannot see it; for an image that you can, draw with matplotlib or Pillow."


def show(bundle: Mapping[str, Any], again: bool) -> None:
    pictures = [it for kind, it in bundle.items() if kind.startswith("image/") and kind != _SVG]
    if pictures:
        images.show_file(_binary(pictures[0]), again)
    elif _SVG in bundle:
        save("The SVG", _text(bundle[_SVG]), "svg")
    elif "text/markdown" in bundle:
        print(_without_images(_text(bundle["text/markdown"]), again))
    elif "text/html" in bundle:
        _show_html(_text(bundle["text/html"]), again)
    elif kind := next((it for it in ("text/latex", "application/json") if it in bundle), None):
        print(_text(bundle[kind]))
    else:
        _show_others(bundle)


def save(what: str, content: str | bytes, suffix: str) -> None:
    notices.tell(f"{display_files.save(what, content, suffix)} {_ADVICE}")


def _show_others(bundle: Mapping[str, Any]) -> None:
    if "text/plain" in bundle:
        print(_text(bundle["text/plain"]))
    for kind, content in bundle.items():
        if "widget" in kind:
            notices.tell("A widget needs a live notebook, so it is not shown. Print its values.")
        elif kind == "application/pdf":
            save("The PDF", _binary(content), "pdf")
        elif kind != "text/plain":
            suffix = _SUFFIXES.get(kind) or re.sub(r".*\W", "", kind)[:10] or "bin"
            data = content if isinstance(content, bytes) else _text(content)
            save(f"The {kind[:80]}", data, suffix)


def _show_html(html: str, again: bool) -> None:
    is_drawn = re.search(_DRAWN, re.sub(_EMBEDDED, "", html), re.IGNORECASE)
    if text := text_of(_without_images(html, again)):
        print(text)
    if is_drawn or (text and re.search(_STYLED, html, re.IGNORECASE)):
        # A fragment says nothing of its encoding, and a browser believes a byte order mark.
        page = html if "charset" in html[:1000].lower() else f"\ufeff{html}"
        if is_drawn:
            save("The page", page, "html")
        else:
            notices.tell(display_files.save("Its styled form", page, "html"))
    elif not text and not re.search(_EMBEDDED, html):
        notices.tell("The HTML that was displayed has no text.")


def _without_images(text: str, again: bool) -> str:
    def show_image(match: re.Match[str]) -> str:
        images.show_file(_binary(match[2]), again)
        return f"{match[1]}image"

    return re.sub(_EMBEDDED, show_image, text)


def _binary(content: Any) -> bytes:
    """Notebooks store binary content as base64, and libraries give it either way."""
    if isinstance(content, str):
        return binascii.a2b_base64(content.rpartition("base64,")[2])
    return bytes(content)


def _text(content: Any) -> str:
    if isinstance(content, bytes | bytearray):
        return content.decode(errors="replace")
    return (
        content
        if isinstance(content, str)
        else json.dumps(content, ensure_ascii=False, default=str)
    )
