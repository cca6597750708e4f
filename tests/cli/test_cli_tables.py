"""``elmark fit``, ``decode`` and ``show``."""

import html
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark import distributions as dist
from elmark import hmm
from elmark.cli import main

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

STATES = np.tile(np.repeat([0, 1], 25), 6)
SAVED = sorted(Path(__file__).parents[1].glob("saved/release_*/*.elmark"))


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        output = capfd.readouterr()
        assert not status or output.err.count("\n") == 1
        return output.err if status else output.out

    return run


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"animal": np.repeat(["a", "b", "c"], 100), "x": rng.normal(4.0 * STATES)})
    frame["mood"] = np.where(rng.random(300) < 0.1 + 0.8 * STATES, "up", "down")
    frame.to_csv("t.csv", index=False)
    return frame


def uses(output):
    return dict(re.findall(r"^(\S+) +(\S+(?: out)?)  \(", output, re.MULTILINE))


def test_each_kind_of_column_gets_its_proposal(run):
    rng = np.random.default_rng(1)
    days = pd.date_range("2020-01-01", periods=100).astype(str)
    columns = {
        "subject_id": ("groups", np.tile([7, 3, 5], 100)),
        "when": ("left out", days.repeat(3)),
        "tick": ("left out", np.arange(300) // 3 * 0.5),
        "ticket": ("left out", rng.permutation(300) + 1000),
        "comment": ("left out", [f"note {k}" for k in rng.permutation(300)]),
        "version": ("left out", 1),
        "empty": ("left out", np.nan),
        "sex": ("left out", np.tile([1, 2, 1], 100)),
        "lat": ("left out", rng.normal(size=300)),
        "level": ("normal", rng.normal(size=300)),
        "pressure": ("normal", rng.normal(1000, 5, 300).round()),
        "wait": ("gamma", rng.exponential(size=300) * (rng.random(300) < 0.9)),
        "share": ("beta", rng.beta(2, 3, 300)),
        "turn": ("von-mises", rng.vonmises(0, 0.5, 300)),
        "calls": ("poisson", rng.poisson(3 + 4 * STATES)),
        "reads": ("negative-binomial", rng.negative_binomial(2, 0.05, 300)),
        "is_on": ("bernoulli", rng.random(300) < 0.3),
        "colour": ("categorical", rng.choice(["red", "green"], 300)),
        "grade": ("categorical", rng.choice([3, 4, 5], 300)),
    }
    pd.DataFrame({name: values for name, (_, values) in columns.items()}).to_csv(
        "t.csv", index=False
    )
    assert uses(run("fit", "t.csv", "-n", 1)) == {name: use for name, (use, _) in columns.items()}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "german.csv"])
def test_no_option_is_needed(run, table, name):
    table.to_parquet("t.parquet")
    table.to_csv("german.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    emissions = {"x": dist.Normal(), "mood": dist.Categorical()}
    expected = hmm.HMM(2, emissions, groups="animal", random_state=0).fit(table)
    output = run("fit", name)
    assert re.search(r"^2 .*lowest BIC", output, re.MULTILINE)
    assert repr(expected.summary(table)) in output


@pytest.mark.parametrize(
    ("name", "options", "expected", "score"),
    [
        ("earthquakes.csv", "-n 3", {"count": dist.Poisson()}, -328.5275),
        (
            "speed.csv",
            "-n 2 -c rt,corr",
            {"rt": dist.Normal(), "corr": dist.Categorical()},
            -296.1078,
        ),
        (
            "tables/elk.csv",
            "-n 2 --covariates dist_water",
            {"step": dist.Gamma(zero_mass=True), "angle": dist.VonMises()},
            -1884.7466,
        ),
    ],
)
def test_published_tables_give_the_fits_of_python(run, data_dir, name, options, expected, score):
    run("fit", data_dir / name, *options.split(), "-o", "model")
    model, frame = elmark.load("model"), pd.read_csv(data_dir / name)
    assert model.emissions == expected
    assert model.score(frame) == pytest.approx(score, abs=1e-3)
    assert_allclose(hmm.HMM(**model.get_params()).fit(frame).transmat_, model.transmat_, 1e-9)


def test_the_report_stands_alone_and_its_python_gives_the_fit(run, table, capfd):
    pytest.importorskip("matplotlib")
    name = "<script>$\\frac$ & 'co'"
    table.rename(columns={"x": name}).assign(load=np.sin(np.arange(300))).to_csv(
        "t.csv", index=False
    )
    output = run("fit", "t.csv", "-n", "1-2", "--covariates", "load", "--report", "r.html")
    page = Path("r.html").read_text()
    assert "<script" not in page
    assert html.escape(name) in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert page.count("<img") == 2 + 2 + 2 + 1
    exec(html.unescape(re.search("<code>(.*)</code>", page, re.DOTALL)[1]), {})
    assert capfd.readouterr().out in output


def test_decode_adds_the_states_in_the_order_of_the_rows(run, table):
    run("fit", "t.csv", "-n", 2, "-o", "model")
    mixed = table.iloc[np.arange(300).reshape(3, 100).T.ravel()]
    mixed.to_csv("mixed.csv", index=False)
    model, result = (
        elmark.load("model"),
        pd.read_csv(io.StringIO(run("decode", "model", "mixed.csv"))),
    )
    assert list(result) == [*table, "state", "p_0", "p_1"]
    assert_array_equal(result["state"], model.predict(mixed))
    assert_allclose(result[["p_0", "p_1"]], model.predict_proba(mixed), atol=1e-9)
    run("decode", "model", "mixed.csv", "-o", "out.parquet")
    assert_array_equal(pd.read_parquet("out.parquet")["x"], mixed["x"])


def test_decode_keeps_text_as_text_and_every_column(run, table):
    hmm.GaussianHMM(2, random_state=0).fit(table[["x"]]).save("model")
    notes = ["=1+1", "@home", "-a", 'say "ż", then go']
    frame = pd.DataFrame({"=note": notes, "x": [-0.5, 0, 4, 4], "state": ["007", "1", "2", "3"]})
    frame.to_csv("new.csv", index=False)
    run("decode", "model", "new.csv", "-o", "out.csv")
    result = pd.read_csv("out.csv", dtype={"state": str})
    assert result["'=note"].tolist() == ["'=1+1", "'@home", "'-a", notes[3]]
    assert result[["x", "state"]].equals(frame[["x", "state"]])
    assert result["hmm_state"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_show_describes_any_model(run, path):
    first, *rest = run("show", path).splitlines()
    assert first == type(elmark.load(path)).__name__
    assert 1 < len(rest) < 200


@pytest.mark.parametrize(
    ("cell", "command", "message"),
    [
        ("oops", "fit t.csv", "t.csv: line 9, column 'x': 'oops'"),
        ("oops", "decode model t.csv", "t.csv: line 9, column 'x': 'oops'"),
        ("inf", "fit t.csv", "t.csv: line 9: column 'x' is inf"),
        ("1", "fit t.csv -c x:gamma", "t.csv: line 3: column 'x' is -0.13"),
        ("", "fit t.csv --covariates x", "t.csv: line 9: column 'x'"),
        ("1", "fit t.csv -c y", "t.csv has no column 'y'"),
        ("1", "fit t.csv -c x:cauchy", "no family 'cauchy'"),
        ("1", "fit t.csv -c x -g x", "'x' has two roles"),
        ("1", "fit none.csv", "none.csv: No such file"),
        ("1", "fit t.csv -o ./t.csv", "not overwritten"),
        ("1", "fit t.csv --report link", "not overwritten"),
        ("1", "fit t.csv -o no/model", "folder does not exist"),
        ("1", "decode model t.csv -o t.csv", "not overwritten"),
        ("1", "decode model t.csv -o model", "not overwritten"),
        ("1", "decode t.csv model", "t.csv is not an elmark model file"),
        ("1", "show t.csv", "t.csv is not an elmark model file"),
    ],
)
def test_an_error_is_one_line_that_says_where(run, table, cell, command, message):
    hmm.HMM(2, {"x": dist.Normal()}, random_state=0).fit(table).save("model")
    table.astype(object).assign(x=table["x"].astype(object).where(table.index != 7, cell)).to_csv(
        "t.csv", index=False
    )
    os.link("t.csv", "link")
    before = Path("t.csv").read_bytes()
    assert message in run(*command.split(), status=1)
    assert Path("t.csv").read_bytes() == before


def test_help_loads_no_library_for_models():
    program = "import sys, elmark.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"scipy", "sklearn", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("spelling", ["Up", "up.", "\uff55p"])
def test_a_second_spelling_is_not_taken_for_another_category(run, table, spelling):
    table.loc[200, "mood"] = spelling
    table.to_csv("t.csv", index=False)
    assert re.search("line 202, column 'mood'.*looks like 'up'", run("fit", "t.csv", status=1))
    assert uses(run("fit", "t.csv", "-n", 2, "-c", "mood:categorical"))["mood"] == "categorical"


def test_groups_may_be_written_with_a_decimal_point(run, table):
    table.assign(animal=np.repeat([1.0, 2.0, 3.0], 100)).to_csv("t.csv", index=False)
    assert uses(run("fit", "t.csv", "-n", 2))["animal"] == "groups"
