import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [*sorted(DOCS.glob("hmm*.md")), DOCS / "inputs.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path, monkeypatch, capsys):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)),
        {"__name__": "docs"},
    )
    plt.close("all")
    assert capsys.readouterr().out
