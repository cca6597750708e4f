import copy
import pickle

import numpy as np
import pytest
from family_fits import (
    CHAIN,
    arrays,
    fit,
    log_densities,
    model_of,
    path_of,
    prefixed,
    product,
    simulate,
    steps_on,
)
from numpy.testing import assert_allclose

from elmark import distributions as dist
from elmark._core.errors import RowError
from elmark._core.sequences import Sequences
from elmark._io import model_file
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._part import as_batch, join, take
from elmark.hmm.inference._prepared import Prepared

MIXED = product(
    count=dist.Poisson(), place=(Gaussian(covariance_type="full"), 2), word=dist.Categorical()
)
TRUTH = prefixed("count", arrays(lambdas=[2, 6])) | {
    "place.means": np.array([[0.0, 1], [2, -1]]),
    "place.covars": np.array([[[1, 0.5], [0.5, 2]], [[0.5, 0], [0, 1]]]),
    "word.emissionprob": np.array([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]),
}


def mixed_frames(n_frames):
    frames, states = simulate(MIXED, TRUTH, n_frames)
    frames[np.random.default_rng(1).random(frames.shape) < 0.1] = np.nan
    return frames, states


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_log_likelihoods_are_the_sum_of_the_factors(backend, order, dtype, tolerance):
    frames = np.asarray(mixed_frames(700)[0], order=order)
    each = (
        log_densities(part, MIXED.own(i, TRUTH), frames[:, columns])
        for i, (part, columns) in enumerate(zip(MIXED.parts, MIXED.columns, strict=True))
    )
    assert_allclose(log_densities(MIXED, TRUTH, frames, dtype), sum(each), atol=tolerance)


def test_a_product_of_columns_takes_the_steps_of_one_family_for_all(backend):
    """The move is so far that the moments are taken again, about better centres."""
    frames = np.random.default_rng(0).normal(size=(500, 2)) + np.array([0, 1e7])
    means, covars = np.array([[-1, 0], [1, 1e3]]), np.array([[1, 1e14], [1, 1e14]])
    whole = as_batch(CHAIN | {"means": means, "covars": covars}, 3)
    whole["means"] *= np.array([1, 2, 3])[:, None, None]
    split = {k: whole[k] for k in CHAIN} | {
        f"{name}.{k}": whole[k][..., j : j + 1].copy()
        for j, name in enumerate("ab")
        for k in ("means", "covars")
    }
    results = []
    for family, batch in (Gaussian(), whole), (product(a=Gaussian(), b=Gaussian()), split):
        steps = steps_on(family, frames)
        counts = steps.expect(batch)
        assert counts.centres is not None
        results.append(steps.maximise(batch, counts))
    for k in ("means", "covars"):
        assert_allclose(np.dstack([results[1][f"{name}.{k}"] for name in "ab"]), results[0][k])


def test_each_model_of_a_batch_is_counted_as_if_alone():
    steps = steps_on(MIXED, mixed_frames(300)[0])
    other = TRUTH | {name: values[::-1].copy() for name, values in TRUTH.items()}
    batch = join([as_batch(CHAIN | TRUTH), as_batch(CHAIN | other)])
    assert_allclose(steps.expect(batch).first[1], steps.expect(take(batch, [1])).first[0])


def test_a_fit_recovers_the_parameters():
    frames, states = mixed_frames(5000)
    fitted = fit(MIXED, frames)
    order = fitted.parameters["count.lambdas"][:, 0].argsort()
    for name, values in TRUTH.items():
        assert_allclose(fitted.parameters[name][order], values, atol=0.15, err_msg=name)
    assert np.mean(path_of(fitted, frames) == order[states]) > 0.98


def test_an_error_has_the_row_and_the_column():
    frames = mixed_frames(100)[0]
    frames[61, 3] = 7
    with pytest.raises(RowError, match=r"X\[61, 3\] is 7, but symbols") as caught:
        Prepared(model_of(MIXED), CHAIN | TRUTH).score(Sequences(frames))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.row, error.column) == (61, 3)


@pytest.mark.parametrize("name", sorted(set(dist.__all__) - {"Distribution"}))
def test_a_public_family_is_a_value_with_a_schema(name, tmp_path):
    family = getattr(dist, name)()
    assert isinstance(family, dist.Distribution)
    assert eval(repr(family), vars(dist)) == family == copy.deepcopy(family)
    assert b"distributions._" not in pickle.dumps(family)
    model_file.save({"x": family}, tmp_path / "model")
    assert model_file.load(tmp_path / "model") == {"x": family}
