"""Each univariate family against SciPy, finite differences, and data that it has drawn."""

import numpy as np
import pytest
from family_fits import (
    CHAIN,
    arrays,
    fit,
    log_densities,
    model_of,
    path_of,
    simulate,
    steps_on,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logit

from elmark import distributions as dist
from elmark._core.errors import RowError
from elmark._core.fitting import Constraint
from elmark._core.sequences import Sequences
from elmark.distributions._part import as_batch
from elmark.hmm.inference._prepared import Prepared

# Each family, a model of two states, and SciPy's distribution for its parameters.
CASES = {
    "t": (
        dist.StudentT(),
        arrays(location=[-2, 3], scale=[1, 2], df=[3, 6]),
        lambda location, scale, df: stats.t(df, location, scale),
    ),
    "log-normal": (
        dist.LogNormal(),
        arrays(meanlog=[-1, 1], sdlog=[0.5, 1]),
        lambda meanlog, sdlog: stats.lognorm(sdlog, scale=np.exp(meanlog)),
    ),
    "gamma": (
        dist.Gamma(),
        arrays(mean=[0.5, 4], shape=[0.8, 3]),
        lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    ),
    "gamma with zeros": (
        dist.Gamma(zero_mass=True),
        arrays(mean=[0.5, 4], shape=[0.8, 3], zero_mass=[0.3, 0.1]),
        None,
    ),
    "beta": (dist.Beta(), arrays(a=[0.5, 8], b=[2, 3]), stats.beta),
    "von Mises": (
        dist.VonMises(),
        arrays(mean=[0.3, 2.9], concentration=[5, 1]),
        lambda mean, concentration: stats.vonmises(concentration, mean),
    ),
    "Bernoulli": (
        dist.Bernoulli(),
        {"probability": np.array([[0.2, 0.9, 0.5], [0.8, 0.3, 0.1]])},
        lambda probability: stats.bernoulli(probability),
    ),
    "negative binomial": (
        dist.NegativeBinomial(),
        arrays(mean=[3, 400], size=[5, 2]),
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
    ),
}
each_family = pytest.mark.parametrize("name", CASES)
in_scipy = pytest.mark.parametrize("name", [name for name in CASES if CASES[name][2]])
continuous = pytest.mark.parametrize(
    "name", ["t", "log-normal", "gamma", "gamma with zeros", "beta", "von Mises"]
)


def drawn(name, n_frames, seed=0, missing=0.0):
    family, truth, _ = CASES[name]
    frames = simulate(family, truth, n_frames, seed)[0].astype(float)
    frames[np.random.default_rng(seed).random(frames.shape) < missing] = np.nan
    return frames


def scipy_logs(frozen, frames):
    logs = (frozen.logpmf if hasattr(frozen, "logpmf") else frozen.logpdf)(frames[:, None])
    return np.where(np.isnan(frames[:, None]), 0, logs).sum(axis=-1)


@in_scipy
@pytest.mark.parametrize("n_states", [1, 7])
def test_densities_are_scipys(backend, name, n_states):
    family, truth, frozen = CASES[name]
    rng = np.random.default_rng(0)
    parameters = {k: rng.uniform(v.min(), v.max(), (n_states, 3)) for k, v in truth.items()}
    frames = drawn(name, 999, missing=0.1).reshape(-1, 3)
    expected = scipy_logs(frozen(**parameters), frames)
    assert_allclose(log_densities(family, parameters, frames), expected, rtol=1e-11, atol=1e-11)
    single = log_densities(family, parameters, frames, np.float32)
    assert single.dtype == np.float32
    assert_allclose(single, expected, rtol=1e-6)


# SciPy's own sums lose digits here, which its tolerance allows for.
@pytest.mark.parametrize(
    ("name", "parameters", "tolerance"),
    [
        ("t", arrays(location=[1e9, 0], scale=[1e-3, 1e100], df=[0.1, 1e12]), 1e-9),
        ("log-normal", arrays(meanlog=[-300, 20, 0], sdlog=[30, 1e-4, 1e-9]), 1e-6),
        ("gamma", arrays(mean=[1e-100, 1e100, 3, 1], shape=[2, 50, 1e6, 0.02]), 1e-8),
        ("beta", arrays(a=[0.02, 1e6, 0.5, 1e6], b=[0.02, 2e6, 1e8, 0.3]), 1e-6),
        (
            "von Mises",
            arrays(mean=[0, 3, -3, 1, 2], concentration=[1e-9, 24.9, 25, 1e4, 1e12]),
            1e-9,
        ),
        ("Bernoulli", arrays(probability=[0, 1e-300, 1 - 1e-16, 1]), 1e-12),
        ("negative binomial", arrays(mean=[1e-3, 1e6, 1e9, 500], size=[1, 0.01, 1e4, 1e5]), 1e-5),
    ],
)
def test_densities_are_scipys_at_extreme_parameters(backend, name, parameters, tolerance):
    family, _, frozen = CASES[name]
    states = np.arange(400) % len(next(iter(parameters.values())))
    frames = family.sample(parameters, states, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        expected = scipy_logs(frozen(**parameters), frames)
    assert_allclose(log_densities(family, parameters, frames), expected, tolerance, tolerance)


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "deviation"),
    [
        ("gamma", arrays(mean=[2.0**40], shape=[2.0**72]), 2.0**40, 16),
        ("beta", arrays(a=[2.0**69], b=[2.0**69]), 0.5, 2.0**-36),
        ("von Mises", arrays(mean=[1], concentration=[2.0**60]), 1, 2.0**-30),
        ("t", arrays(location=[1], scale=[2], df=[1e30]), 1, 2),
    ],
)
def test_densities_keep_their_digits_in_the_normal_limit(name, parameters, mean, deviation):
    frames = mean + deviation * np.array([[-1.0], [0], [0.5]])
    found = log_densities(CASES[name][0], parameters, frames)
    assert_allclose(found, stats.norm(mean, deviation).logpdf(frames), atol=2e-5)


def test_a_mass_at_zero_scales_the_gamma_density(backend):
    parameters = arrays(mean=[1, 2, 3, 2], shape=[0.5, 1, 2, 1e6], zero_mass=[0, 0.3, 1, 0.5])
    frames, zeros = np.array([[0], [0.5], [np.nan], [2]]), parameters["zero_mass"][:, 0]
    positive = scipy_logs(CASES["gamma"][2](parameters["mean"], parameters["shape"]), frames[1::2])
    with np.errstate(divide="ignore"):
        others = positive + np.log1p(-zeros)
        expected = [np.log(zeros), others[0], np.zeros(4), others[1]]
    assert_allclose(log_densities(dist.Gamma(True), parameters, frames), expected, 1e-9)


def test_an_outlier_of_any_size_has_a_finite_t_density(backend):
    found = log_densities(dist.StudentT(), arrays(location=[0], scale=[1], df=[1]), np.c_[[1e300]])
    assert_allclose(found, -np.log(np.pi) - 600 * np.log(10))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, np.inf) for name in CASES],
        *[(name, -1) for name in CASES if name not in ("t", "von Mises")],
        *[(name, 0) for name in ("log-normal", "gamma", "beta")],
        ("beta", 1),
        ("von Mises", 90),
        ("Bernoulli", 0.5),
        ("Bernoulli", 2),
        ("negative binomial", 1.5),
    ],
)
def test_a_value_outside_the_support_is_an_error_with_its_place(name, value):
    frames = drawn(name, 100)
    frames[57, -1] = value
    family, truth, _ = CASES[name]
    for run in (
        lambda: fit(family, frames),
        lambda: Prepared(model_of(family), CHAIN | truth).score(Sequences(frames)),
    ):
        with pytest.raises(RowError) as caught:
            run()
        assert (caught.value.row, caught.value.column) == (57, frames.shape[1] - 1)


@each_family
def test_an_invalid_parameter_is_named(name):
    family, truth, _ = CASES[name]
    for parameter, values in truth.items():
        with pytest.raises(ValueError, match=rf"{parameter}\[0, 0\] is nan"):
            Prepared(model_of(family), CHAIN | truth | {parameter: values * np.nan})


@each_family
def test_gradients_agree_with_finite_differences(backend, name):
    family, truth, _ = CASES[name]
    steps = steps_on(family, drawn(name, 500, missing=0.1))
    batch = as_batch(CHAIN | {k: 0.9 * values for k, values in truth.items()})
    gradient = steps.model.emissions.gradient(batch, steps.expect(batch))
    links = {
        Constraint.REAL: (np.positive, np.positive),
        Constraint.POSITIVE: (np.log, np.exp),
        Constraint.PROBABILITY: (logit, expit),
    }
    for parameter, constraint in family.constraints.items():
        link, inverse = links[constraint]
        way = np.random.default_rng(0).normal(size=batch[parameter].shape)
        up, down = (
            steps.score(batch | {parameter: inverse(link(batch[parameter]) + step * way)})
            for step in (1e-5, -1e-5)
        )
        assert (gradient[parameter] * way).sum() == pytest.approx((up - down) / 2e-5, abs=1e-5)


@each_family
def test_a_fit_recovers_the_parameters(name):
    family, truth, _ = CASES[name]
    found = fit(family, drawn(name, 20_000, missing=0.05)).parameters
    order = found[next(iter(truth))][:, 0].argsort()
    for parameter, values in truth.items():
        rtol = 0.25 if parameter in ("df", "size") else 0.08
        assert_allclose(found[parameter][order], values, rtol, 0.02, err_msg=parameter)


@in_scipy
def test_the_steps_of_one_state_end_where_the_gradient_vanishes(name):
    family, truth, _ = CASES[name]
    frames = family.sample(truth, np.ones(300, int), np.random.default_rng(0))
    steps = steps_on(family, frames, n_states=1)
    batch = as_batch({k: v[:1] for k, v in truth.items()})
    batch |= {"startprob": np.ones((1, 1)), "transmat": np.ones((1, 1, 1))}
    for _ in range(1 if family.has_closed_form else 500):
        batch = steps.maximise(batch, steps.expect(batch))
    for slopes in family.gradient(batch, steps.expect(batch)).values():
        assert_allclose(slopes, 0, atol=1e-6)


def untidy(name):
    """Yield degenerate data."""
    frames = drawn(name, 400, seed=1)
    yield from (frames, frames[:1], frames[:2], frames[:5], frames[:1].repeat(200, 0))
    yield np.where(np.arange(400)[:, None] // 50 % 2, frames, frames[:1])
    yield np.where(np.arange(400)[:, None] == 3, frames, np.nan)
    if name == "beta":
        yield frames.round(1).clip(0.1, 0.9)
    elif name == "negative binomial":
        yield from (np.random.default_rng(0).binomial(10, 0.7, (400, 1)), 0 * frames)
    else:
        yield np.ceil(frames)
    if name == "gamma with zeros":
        yield from (0 * frames, frames + 1)


@each_family
def test_no_step_lowers_the_likelihood_even_on_degenerate_data(name):
    family, truth, _ = CASES[name]
    for case, frames in enumerate(untidy(name)):
        steps, batch, scores = steps_on(family, frames), as_batch(CHAIN | truth), []
        for _ in range(60):
            counts = steps.expect(batch)
            batch = steps.maximise(batch, counts)
            scores.append(counts.log_prob[0])
        assert np.diff(scores).min() > -1e-6, case


@each_family
def test_a_fit_of_degenerate_data_finds_new_data_possible(name):
    for case, frames in enumerate(untidy(name)):
        fitted = fit(CASES[name][0], frames)
        assert all(np.isfinite(values).all() for values in fitted.parameters.values()), case
        assert np.isfinite(fitted.score(Sequences(drawn(name, 100, seed=2)))), case


@continuous
def test_spare_states_do_not_settle_on_rounded_values(name):
    def rounded(seed):
        frames = drawn(name, 600, seed)
        return frames.round(1).clip(0.1, 0.9) if name == "beta" else np.ceil(2 * frames) / 2

    family, step = CASES[name][0], 0.1 if name == "beta" else 0.5
    fitted, frames = fit(family, rounded(0), n_states=4), rounded(1)
    densities = np.exp(fitted.engine.log_likelihoods(Sequences(frames)))
    assert densities[frames[:, 0] != 0].max() * step < 2


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("t", lambda x: 1e9 - 1e3 * x),
        ("t", lambda x: 1e-30 * x),
        *[(name, lambda x: 1e-30 * x) for name in ("log-normal", "gamma", "gamma with zeros")],
        *[(name, lambda x: 1e12 * x) for name in ("log-normal", "gamma", "gamma with zeros")],
        ("beta", lambda x: 1 - x),
        ("von Mises", lambda x: x + 2),
    ],
)
def test_units_do_not_matter(name, change):
    family, frames = CASES[name][0], drawn(name, 1000)
    paths = (path_of(fit(family, x), x) for x in (frames, change(frames)))
    assert_array_equal(*paths)


@each_family
def test_moments_and_tails_are_those_of_the_samples(name):
    family, truth, _ = CASES[name]
    rng = np.random.default_rng(0)
    frames = family.sample(truth, np.ones(20_000, int), rng).astype(float)
    values = np.hstack([np.cos(frames), np.sin(frames)]) if name == "von Mises" else frames
    means, variances = family.moments(truth)
    assert_allclose(values.mean(axis=0), means[1], 0.03, 0.01)
    assert_allclose(values.var(axis=0), variances[1], 0.15)
    below, at, above = (0 if t is None else np.exp(t[:, 1, 0]) for t in family.cdf(truth, frames))
    assert_allclose(below + at + above, 1)
    assert stats.kstest(below + at * rng.random(len(frames)), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("shape", [(3, 1), (1001, 1), (999, 10), (77, 16)])
def test_bytes_are_read_as_their_values(backend, precision, dtype, shape):
    """Poisson counts take unsigned bytes in either precision, and the t takes signed ones."""
    frames = np.random.default_rng(0).integers(256, size=shape).astype(dtype)
    family = dist.Poisson() if dtype is np.uint8 else dist.StudentT()
    parameters = {name: np.full((2, shape[1]), 3.0) for name in family.constraints}
    each = (log_densities(family, parameters, x, precision) for x in (frames, frames.astype(float)))
    assert_array_equal(*each)
