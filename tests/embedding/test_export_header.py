import numpy as np
import pytest

import elmark
from elmark import hmm
from elmark._io.export.header import Header

AWKWARD = ['"}; int x; /*', "*/ \\", "why??/", "two\nlines", "é7", "$create", "%s", ""]
PRINT_ARRAY = """
#include <stdio.h>
#include "model.h"
int main(void) { fwrite(model_values, sizeof model_values, 1, stdout); }
"""
PRINT_NAMES = """
#include <stdio.h>
#include "chain.h"
#include "net.h"
#include "chain.h"
int main(void) {
    for (int i = 0; i < chain_n_states; i++)
        printf("%s|%s|%s|", chain_labels[i], chain_feature_names[i], net_labels[i]);
}
"""


def labelled(labels):
    n = len(labels)
    model = hmm.PoissonHMM(n, state_labels=labels)
    model.startprob_, model.transmat_, model.lambdas_ = np.eye(n)[0], np.eye(n), 1 + np.eye(n)
    return model


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_numbers_survive_exactly(run_source, tmp_path, dtype):
    limits = np.finfo(dtype)
    edges = [-np.inf, -0.0, 1, 1e16, limits.max, limits.tiny, limits.smallest_subnormal]
    patterns = np.frombuffer(np.random.default_rng(0).bytes(16000), dtype)
    values = np.concatenate([np.array(edges, dtype), patterns[np.isfinite(patterns)]])
    header = Header("model", "Numbers")
    header.reals("values", values)
    header.write(tmp_path / "model.h")
    assert run_source(PRINT_ARRAY) == values.tobytes()


def test_names_stay_data_and_two_models_share_a_program(run_source, tmp_path, language):
    names = sorted(AWKWARD)
    chain = labelled(names)
    chain.feature_names_in_ = np.array(names, dtype=object)
    chain.export_c(tmp_path / "chain.h", "chain")
    net = elmark.ELMClassifier(4, precision="single").fit(
        np.eye(8).repeat(3, 0), np.repeat(names, 3)
    )
    net.export_c(tmp_path / "net.h", "net")
    expected = "".join(f"{name}|" * 3 for name in names)
    assert run_source(PRINT_NAMES, language=language).decode() == expected


@pytest.mark.parametrize("name", ["", "2nd", "my model", "a\n", "_Reserved", "é", "elmark_hmm", 5])
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="name"):
        labelled(["a", "b"]).export_c(tmp_path / "model.h", name)


def test_a_failed_export_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.h"
    path.write_text("old")
    with pytest.raises(ValueError, match="null character"):
        labelled(["a", "b\0c"]).export_c(path, "model")
    header = Header("model", "Fails while it is written")
    header.reals("values", np.array([1, np.nan]))
    with pytest.raises(ValueError, match="NaN"):
        header.write(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
