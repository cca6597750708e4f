import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def test_the_gpu_extras_take_the_wheels_of_cupy_and_not_its_source():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for extra in ("cuda12", "cuda13"):
        assert [Requirement(line).name for line in extras[extra]] == [f"cupy-{extra}x"]
    assert extras["gpu"] == ["elmark[cuda12]"]
