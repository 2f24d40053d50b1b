"""Every example in the manual runs, and every link within the repository leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "notebooks/README.md"]


def tokens(page):
    return MarkdownIt("js-default").parse(page.read_text("utf-8"))


def script(page):
    """The page's Python blocks as one program, each on the lines that it has in the page."""
    source = ""
    for token in tokens(page):
        if token.type == "fence" and token.info.strip() == "python":
            source += "\n" * (token.map[0] + 1 - source.count("\n")) + token.content
    return source


def run(page, folder):
    """Run the examples in a process of their own, as they may change global settings."""
    program = folder / f"{page.name}.py"
    program.write_text(script(page), "utf-8")
    environment = {**os.environ, "MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    command = [sys.executable, program]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=300
    )


def anchors(page):
    """The names that code hosts give to the page's headings."""
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, tag in enumerate(parsed) if tag.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    inline = (child for token in tokens(page) for child in token.children or [])
    for link in filter(None, (tag.attrGet("href") or tag.attrGet("src") for tag in inline)):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        to_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (to_heading and unquote(url.fragment) not in anchors(target)):
            yield link


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.once
@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=name)
def test_examples_run(page, tmp_path):
    result = run(page, tmp_path)
    assert result.returncode == 0, result.stderr
    assert "EagerWarning" not in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n"
        "[good](#a-title) [gone](page.md#other) ![lost](lost.png) `f[0](code)`\n"
        "```python\nx = 1\n```\n"
        "```sh\nnot python\n```\n"
        "```python\nx / 0\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#other", "lost.png"]
    errors = run(page, tmp_path).stderr
    assert "line 10" in errors and "ZeroDivisionError" in errors
