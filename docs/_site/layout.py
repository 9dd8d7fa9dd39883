"""Lays the site out as the repository is, so that one link works in both places."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"\]\(([^):#]+)[)#]")


def on_files(files: Files, config) -> Files:
    def from_root(path: str) -> File:
        return File(path, str(ROOT), config.site_dir, config.use_directory_urls)

    for file in [it for it in files if it.src_dir == config.docs_dir]:
        files.remove(file)
        if not file.inclusion.is_excluded():
            files.append(from_root(f"docs/{file.src_uri}"))
    for page in [*ROOT.glob("*.md"), ROOT / "examples/README.md"]:
        files.append(from_root(page.relative_to(ROOT).as_posix()))

    # A source file that a page links to is served as text, so that a browser shows it.
    for page in files.documentation_pages():
        for link in LINK.findall(page.content_string):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(page.src_uri), link))
            if not files.get_file_from_path(path) and (ROOT / path).is_file():
                source = from_root(path)
                # MkDocs, and many web servers, would leave out a folder such as .github.
                source.dest_uri = f"{path.removeprefix('.')}.txt"
                source.inclusion = InclusionLevel.INCLUDED
                files.append(source)
    return files
