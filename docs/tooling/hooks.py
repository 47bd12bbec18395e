"""MkDocs hooks. The pages link to files outside docs/, as a repository's viewer needs them to.

Each such file or folder becomes a page of the site, under `repository/`, and the links are turned to it.
"""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+|(?<=<img src=\")[^\"]+")
_LANGUAGES = {".py": "python", ".yaml": "yaml"}
_sources: dict[str, Path] = {}
"""The file or folder behind each page of the site."""


def _place(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"repository/{path.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def _listing(path: Path) -> str:
    return f"```{_LANGUAGES.get(path.suffix, 'text')}\n{path.read_text(encoding='utf-8')}```\n"


def _as_page(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_file():
        return title + _listing(path)
    files = [file for file in sorted(path.rglob("*")) if file.suffix in _LANGUAGES]
    return title + "\n".join(f"## {file.relative_to(path)}\n\n{_listing(file)}" for file in files)


def on_files(files: Files, config: Any) -> Files:
    _sources.clear()
    _sources.update({file.src_uri: DOCS / file.src_uri for file in files.documentation_pages()})
    unread = list(_sources.values())
    while unread:
        page = unread.pop()
        for link in _LINK.findall(page.read_text(encoding="utf-8")):
            target = (page.parent / link).resolve()
            if target.exists() and not target.is_relative_to(DOCS) and _place(target) not in _sources:
                _sources[_place(target)] = target
                unread += [target] * (target.suffix == ".md")
                content, level = _as_page(target), InclusionLevel.NOT_IN_NAV
                files.append(File.generated(config, _place(target), content=content, inclusion=level))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """A link that leads nowhere still does, so that MkDocs reports it."""
    source, here = _sources[page.file.src_uri], Path(page.file.src_uri).parent
    if source.suffix != ".md":
        return markdown
    return _LINK.sub(
        lambda link: os.path.relpath(_place((source.parent / link[0]).resolve()), here), markdown
    )


def on_post_page(output: str, page: Any, **_: Any) -> str:
    if outside := re.search(r"<(?!a\s)\w+\s[^>]*\b(?:src|href)=\"(?:https?:)?//[^\"]*", output):
        raise ValueError(f"{page.file.src_uri} would fetch from outside the site: {outside[0]}")
    return output
