import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def output_of(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    return output_of


def test_earthquakes(run, data_dir, tmp_path):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    output = run("earthquakes.py", data_dir / "earthquakes.csv", "--plot", tmp_path / "regimes.png")
    plt.close("all")
    assert "13.1 19.7 29.7" in output
    assert "regimes of the 3-state model" in output
    assert (tmp_path / "regimes.png").read_bytes().startswith(b"\x89PNG")


def test_pos_tagging(run, data_dir):
    output = run("pos_tagging.py", data_dir / "ewt/train.tsv.gz", data_dir / "ewt/test.tsv.gz")
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) >= 89.5


@pytest.mark.slow
def test_crf_tagging(run, data_dir):
    pytest.importorskip("torch")
    output = run("crf_tagging.py", data_dir / "ewt/train.tsv.gz", data_dir / "ewt/test.tsv.gz")
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) >= 94


def test_cpg_segments(run, data_dir):
    output = run("cpg_segments.py", data_dir / "dna/human_BA000025.fa.gz")
    islands, background = map(float, re.findall(r"observed/expected ([\d.]+)", output)[:2])
    assert islands > 0.6
    assert background < 0.3


def test_recessions(run, data_dir):
    output = run("recessions.py", data_dir / "tables/hamilton_gnp.csv")
    assert "-181.26" in output
    assert "recession from 1974Q1 to 1975Q1" in output
    assert output.count("recession from") == 7


def test_elk(run, data_dir):
    output = run("elk.py", data_dir / "tables/elk.csv")
    assert "-1884.7" in output
    short, long = map(float, re.findall(r"step\.mean\[\d\] +([\d.]+)", output))
    assert 0.297 < short < 0.425  # moveHMM's published intervals
    assert 2.63 < long < 4.31
