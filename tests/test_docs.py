"""The documentation's snippets run, and its links resolve."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import autograd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_markdown(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        return "\n".join("".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "markdown")
    return text


def extract_script(text):
    """Concatenate the python blocks of `text`, preserving line numbers so that tracebacks match the page."""
    script = ""
    for block in CODE_BLOCK.finditer(text):
        if block[1] == "python":
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
    return script


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read_markdown(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def find_broken_links(page):
    prose = re.sub(r"`[^`]*`", "", CODE_BLOCK.sub("", read_markdown(page)))
    for link in re.findall(r"(?:\]\(|\b(?:src|href)=\")([^\s)\"]+)", prose):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if not parts.scheme and not (
            target.exists() and (not parts.fragment or parts.fragment in find_anchors(target))
        ):
            yield link


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_script(read_markdown(page))], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    # A script file, so that a page's definitions can be pickled and sent to other processes.
    script = tmp_path / "page.py"
    script.write_text(extract_script(read_markdown(page)), encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(Path(autograd.__file__).parents[1]))
    monkeypatch.setenv("MPLBACKEND", "agg")
    command = [sys.executable, "-X", "utf8", "-W", "error", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("examples/*.ipynb"))], ids=lambda page: page.name)
def test_links_resolve(page):
    assert list(find_broken_links(page)) == []


def test_extract_script_keeps_only_python_blocks_and_their_line_numbers():
    assert extract_script("Text\n```python\na\n```\n```py\nb\n```\n```python\nc\n```\n") == "\n\na\n\n\n\n\n\nc\n"


def test_find_broken_links_reports_missing_files_and_anchors(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        '# A `b`\n[1](page.md#a-b) [2](#c) [3](missing.md) <img src="missing.svg"> `f[0](x)` [4](https://example.com)',
        encoding="utf-8",
    )
    assert list(find_broken_links(page)) == ["#c", "missing.md", "missing.svg"]
