import subprocess
import sys

import pytest

import elmark
from elmark.cli import main


def test_demo_reports_the_fit(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert "-66925.2776" in output
    assert "-66678.0713" in output
    segments = [line.split() for line in output.splitlines() if "-rich" in line]
    assert [int(row[1]) for row in segments] == [176, 22499, 31224, 33186, 38365, 46493, 48502]
    by_gc_share = sorted(segments, key=lambda row: float(row[3].rstrip("%")))
    assert [row[2] for row in by_gc_share] == ["AT-rich"] * 4 + ["GC-rich"] * 3
    assert elmark.backend() in output


def test_no_command_gives_the_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "usage: elmark" in capsys.readouterr().err


def test_the_package_runs_as_a_module():
    output = subprocess.check_output([sys.executable, "-m", "elmark", "--version"], text=True)
    assert output == f"elmark {elmark.__version__}\n"
