import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from saved_models import CASES, plain, public_attributes
from sklearn.base import clone

import elmark
from elmark._io.schema import PUBLIC_MODULES

FILES = sorted(Path(__file__).parent.glob("*/*.elmark"))
PICKLES = sorted(Path(__file__).parent.glob("*/*.pickle"))


def assert_holds(found, recorded, tolerance, where):
    """`found` may have gained keys since the record was made."""
    if isinstance(recorded, dict):
        for key, item in recorded.items():
            assert_holds(found[key], item, tolerance, f"{where}.{key}")
    elif isinstance(recorded, list):
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*pair, tolerance, f"{where}[{index}]")
    elif isinstance(recorded, float):
        np.testing.assert_allclose(found, recorded, tolerance, tolerance, err_msg=where)
    else:
        assert found == recorded, where


@pytest.mark.parametrize("path", FILES + PICKLES, ids=lambda path: "-".join(path.parts[-2:]))
def test_files_and_pickles_of_every_release_open_whole(path):
    record = json.loads(path.with_suffix(".json").read_text())
    model = elmark.load(path) if path in FILES else elmark.load_pickle(path)
    assert_holds(public_attributes(model), record["attributes"], 1e-14, "model")
    if hasattr(model, "get_params"):  # settings that were added later need their defaults
        assert repr(clone(model)) == repr(model)
    tolerance = 1e-4 if "single" in path.stem else 1e-7
    assert_holds(plain(CASES[path.stem][1](model)), record["answers"], tolerance, "answers")


@pytest.mark.parametrize("name", CASES)
def test_every_type_comes_back_exactly(name, tmp_path):
    make, ask = CASES[name]
    model = make()
    model.save(tmp_path / "first")
    copies = [elmark.load(tmp_path / "first"), pickle.loads(pickle.dumps(model))]
    copies[0].save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
    expected = public_attributes(model), plain(ask(model))
    for copy in copies:
        np.testing.assert_equal((public_attributes(copy), plain(ask(copy))), expected)


def test_files_and_pickles_hold_stated_fields_and_public_names_alone():
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("elmark") or PUBLIC_MODULES[name] == module
            return super().find_class(module, name)

    for path in FILES:
        model = elmark.load(path)
        assert not Strict(io.BytesIO(pickle.dumps(model))).load().__getstate__()["extra"], path


def test_every_type_has_a_file():
    models = [elmark.load(path) for path in FILES]
    families = [f for m in models if type(m) is elmark.hmm.HMM for f in m.emissions.values()]
    types = {type(item).__name__ for item in models + families}
    assert types == PUBLIC_MODULES.keys() - {"BaseHMM", "ConvergenceMonitor"}
