"""Fails if a relative link in a Markdown file leads nowhere, or out of the folder that is published with it.

usage: check_links.py FOLDER FILE.md...
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

CODE_BLOCK = re.compile(r"^ *(`{3,}).*?^ *\1", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"(`+).+?\1")
HEADING = re.compile(r"^#{1,6} +(.+)", re.MULTILINE)
LINK = re.compile(r"(?:\]\(|^\[[^\]\n]+\]: +)([^)\s]+)", re.MULTILINE)


def prose(page: Path) -> str:
    """The page with its code blocks blanked, so that line numbers still hold."""
    return CODE_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), page.read_text(encoding="utf-8"))


@cache
def anchors(page: Path) -> set[str]:
    """The names that GitHub gives the page's headings. It numbers those that repeat."""
    titles = (re.sub(r"\]\([^)]*\)", "", title).strip().lower() for title in HEADING.findall(prose(page)))
    counts = Counter(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def fault(folder: Path, page: Path, link: str) -> str | None:
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return None
    target = (page.parent / unquote(url.path) if url.path else page).resolve()
    if not target.is_relative_to(folder.resolve()):
        return f"is outside {folder}"
    if not target.exists():
        return "does not exist"
    if url.fragment and target.suffix == ".md" and unquote(url.fragment) not in anchors(target):
        return "names no heading"
    return None


def broken_links(folder: Path, page: Path) -> Iterator[str]:
    text = CODE_SPAN.sub("code", prose(page))
    for link in LINK.finditer(text):
        if reason := fault(folder, page, link[1]):
            line = text.count("\n", 0, link.start()) + 1
            yield f"{page}:{line}: {link[1]} {reason}"


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    folder, *pages = map(Path, sys.argv[1:])
    if messages := [message for page in pages for message in broken_links(folder, page)]:
        sys.exit("\n".join(messages))


if __name__ == "__main__":
    main()
