"""The manual's links, and its Python as it is written. A page's blocks run as one program."""

import re
import sys

import pytest

from rig import ROOT

PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md", ROOT / "client/python/README.md"]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_PYTHON_3_11 = re.compile(r"^from (deepagents|langmem|pydantic_ai)\b", re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text())],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_snippets_run(page, daemon, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    model.script.append(
        ("memory", {"command": "create", "path": "/memories/a.md", "file_text": ""})
    )
    text, names = page.read_text(), {"__name__": __name__}
    for block in BLOCK.finditer(text):
        if sys.version_info < (3, 11) and NEEDS_PYTHON_3_11.search(block[1]):
            continue
        # So that a traceback names the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), names)
    assert not any(result.get("is_error") for result in model.results())


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    dead, listed = [], set()
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {file}#{anchor}")
            if page == ROOT / "README.md":
                listed.add(target)
    assert dead == []
    assert set(ROOT.glob("docs/*.md")) <= listed
