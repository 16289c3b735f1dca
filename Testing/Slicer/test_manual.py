"""The examples in the manual that need Slicer."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python slicer\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {page.name: BLOCK.findall(page.read_text("utf-8")) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted({"slicer.md", *(name for name, blocks in PAGES.items() if blocks)}))
def test_the_examples_run(desktop, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    assert PAGES[page]
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), namespace)
    assert desktop.user.messages == []
