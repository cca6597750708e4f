import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Embedding has a test of its own, with a compiler, and the chord page needs the user's files.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text() and page.stem not in ("embedding", "chords")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path, monkeypatch):
    plt = pytest.importorskip("matplotlib.pyplot")
    if page.stem == "scaling":
        pytest.importorskip("h5py"), pytest.importorskip("distributed")
    for module in re.findall(r"^import (pandas|torch)\b", page.read_text(), re.MULTILINE):
        pytest.importorskip(module)
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "docs"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    plt.close("all")
    assert names.keys() & {"align", "elmark", "hmm", "hpelm", "trellis"}


def test_the_api_reference_is_current_with_torch():
    pytest.importorskip("matplotlib"), pytest.importorskip("torch")
    writer = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "run docs/write_api.py"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
