"""One small model of each type, and what is asked of it.

``python tests/saved/saved_models.py`` adds the missing files and pickles, and their answers, to the
folder of the installed release. A file that is there is never written again.
"""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.base import clone

import elmark
from elmark import chords, hmm, vhmm

_random = np.random.RandomState(0)  # its stream is the same in every NumPy
STATES = np.repeat([0, 1, 0, 1, 1, 0], 10)
LABELS = np.array(["dur", "molł"])[STATES]
REALS = _random.normal(3.0 * STATES[:, None], size=(60, 2))
INPUTS = _random.normal(size=(60, 2))
SYMBOLS = (2 * STATES + _random.randint(2, size=60))[:, None]
SWITCHES = _random.randint(2, size=60)
COUNTS = _random.poisson(2 + 6 * STATES[:, None], (60, 2))
TRIALS = np.array([_random.multinomial(8, [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]][s]) for s in STATES])
TARGETS = np.sin(REALS) + INPUTS / 10
ONE_HOT = np.eye(2)[STATES]
CHROMA = np.repeat(_random.exponential(size=(4, 24)) ** 3, 40, axis=0)
CHORDS = [(0.0, 2.0, "C:maj"), (2.0, 4.0, "A:min"), (4.0, 5.5, "G:7"), (5.5, 7.0, "N")]


def hmm_case(kind, X, inputs=None, states=None, attributes=(), **settings):
    def make():
        model = kind(2, random_state=0, n_iter=20, **settings)
        vars(model).update(attributes)
        return model.fit(X, [25, 35], inputs=inputs, states=states)

    def ask(model):
        answers = {
            "score": model.score(X, inputs=inputs),
            "path": model.predict(X[:12], inputs=None if inputs is None else inputs[:12]),
            "posteriors": model.predict_proba(X, inputs=inputs)[::12],
            "bic": model.bic(X, inputs=inputs),
            "history": list(model.monitor_.history),
            "converged": model.monitor_.converged,
        }
        model.set_params(init_params="", n_iter=1, n_init=1)
        if "min_covar" in model.get_params():
            model.min_covar = 0  # the same floors in every release
        model.fit(X[:45], inputs=None if inputs is None else inputs[:45])
        return answers | {"score after one more step": model.score(X, inputs=inputs)}

    return make, ask


def elm_case(targets, *flags, precision="double", kind=elmark.ELM):
    def make():
        model = kind(2, 2, precision=precision, random_state=0, norm=0.01)
        for func in ("lin", "sigm", "tanh", "rbf_l1", "rbf_l2", "rbf_linf", np.sin):
            model.add_neurons(2, func)
        model.train(REALS, targets, *flags)
        return model

    def ask(model):
        outputs = model.predict(REALS)
        return {"outputs": outputs[::12], "error": model.error(targets, outputs)}

    return make, ask


def estimator_case(model, y, *methods):
    def ask(loaded):
        answers = {name: getattr(loaded, name)(REALS)[::12] for name in ("predict", *methods)}
        if isinstance(loaded, elmark.ELMRegressor):
            answers["after another batch"] = loaded.partial_fit(INPUTS, y).predict(REALS)[::12]
        return answers

    return lambda: model.fit(REALS, y), ask


def iohmm_case():
    xs = [("wait", 1)[switch] for switch in SWITCHES]
    return (
        lambda: elmark.IOHMM.init(["wait", 1], [("a", 0), None], ["dur", "molł"], random_state=0),
        lambda model: {
            "score": model.score(xs, LABELS),
            "path": repr(model.viterbi(xs[:6], LABELS[:6])[0]),
        },
    )


def chords_case():
    return (
        lambda: chords.train([CHROMA], [CHORDS], hidden_layer_sizes=(3,), n_epochs=4),
        lambda model: {
            name: chords.format_lab(chords.recognize_chroma(CHROMA, vocabulary=name, model=model))
            for name in ("majmin", "sevenths")
        },
    )


def preset_case():
    def make():
        model = hmm.GaussianHMM(2, "diag", state_labels=["dur", "molł"])
        model.startprob_, model.transmat_ = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
        model.means_, model.covars_ = [[0, 0], [3, 3]], [[1, 2], [1, 1]]
        return model

    return make, lambda model: {"score": model.score(REALS), "path": model.predict(REALS[:12])}


def table_case():
    table = {"y": REALS[:, 0], "n": COUNTS[:, 0], "key": LABELS, "u": INPUTS[:, 0], "g": SWITCHES}

    def make():
        dist = elmark.distributions
        hamilton = dist.Normal(["u"], lags=1, about_mean=True, shared=["lags"])
        families = {"y": hamilton, "n": dist.Poisson(), "key": dist.Categorical()}
        settings = {"transition_covariates": ["u"], "groups": "g", "start": "stationary"}
        return hmm.HMM(2, families, random_state=0, **settings).fit(table)

    return make, lambda model: {
        "bic": model.bic(table),
        "posteriors": model.predict_proba(table)[::12],
        "forecast": model.forecast(table, n_steps=2, future_inputs={"u": [0, 1]}).mean,
    }


def durations_case(kind):
    model = hmm.GaussianHMM(2, durations=kind, random_state=0)
    return lambda: clone(model).fit(REALS), lambda model: {"decode": model.decode(REALS)}


def families_case():
    dist, x = elmark.distributions, REALS[:, 0]
    columns = {
        "bernoulli": (dist.Bernoulli(), SWITCHES),
        "beta": (dist.Beta(), 1 / (1 + np.exp(-x))),
        "gamma": (dist.Gamma(zero_mass=True), x.clip(0)),
        "log-normal": (dist.LogNormal(), np.exp(REALS[:, 1])),
        "negative binomial": (dist.NegativeBinomial(), COUNTS[:, 0]),
        "student": (dist.StudentT(), x),
        "von mises": (dist.VonMises(), np.arctan2(x, REALS[:, 1])),
    }
    families, table = ({name: pair[k] for name, pair in columns.items()} for k in (0, 1))
    model = hmm.HMM(2, families, durations="negative-binomial", n_iter=5, random_state=0)
    return lambda: clone(model).fit(table), lambda model: {"decode": model.decode(table)}


def unfitted_case(kind, *arguments, **settings):
    return lambda: kind(*arguments, **settings), lambda model: {}


def network(**settings):
    return elmark.NeuralNet(4, max_iter=20, random_state=0, **settings)


def classifier(**settings):
    return elmark.ELMClassifier(6, random_state=0, **settings)


_SPARSE = {"transmat_": scipy.sparse.csr_array([[0.9, 0.1], [0, 1.0]]), "startprob_": [1, 0]}
CASES = {
    "categorical": hmm_case(hmm.CategoricalHMM, SYMBOLS, emissionprob_prior=2),
    "categorical_table": hmm_case(hmm.CategoricalHMM, SYMBOLS, SWITCHES, transitions="table"),
    **{
        f"gaussian_{kind}": hmm_case(hmm.GaussianHMM, REALS, covariance_type=kind)
        for kind in ("diag", "full", "spherical", "tied")
    },
    "gaussian_labelled": hmm_case(hmm.GaussianHMM, REALS, states=LABELS),
    "gaussian_logistic": hmm_case(hmm.GaussianHMM, REALS, INPUTS, transitions="logistic"),
    "gaussian_sparse": hmm_case(hmm.GaussianHMM, REALS, attributes=_SPARSE, init_params="mc"),
    "gaussian_stages": hmm_case(hmm.GaussianHMM, REALS, n_stages=3),
    "gmm_diag": hmm_case(hmm.GMMHMM, REALS, n_mix=2),
    "gmm_tied": hmm_case(hmm.GMMHMM, REALS, n_mix=2, covariance_type="tied"),
    "multinomial": hmm_case(hmm.MultinomialHMM, TRIALS),
    "poisson": hmm_case(hmm.PoissonHMM, COUNTS),
    "regression": hmm_case(hmm.RegressionHMM, REALS, INPUTS),
    "iohmm": iohmm_case(),
    "elm": elm_case(TARGETS),
    "elm_selected": elm_case(ONE_HOT, "wc", "LOO", "OP"),
    "elm_single": elm_case(ONE_HOT, "c", precision="single"),
    "hpelm": elm_case(TARGETS, kind=elmark.HPELM),
    "elm_classifier": estimator_case(classifier(class_weight="balanced"), LABELS, "predict_proba"),
    "elm_regressor": estimator_case(elmark.ELMRegressor(6, random_state=0), TARGETS),
    "network": estimator_case(network(), LABELS, "predict_proba"),
    "network_regressor": estimator_case(network(output_activation="identity"), TARGETS),
    "hybrid": estimator_case(elmark.HybridHMM(classifier(), context=1), LABELS, "predict_proba"),
    "tandem": estimator_case(elmark.TandemHMM(network(), random_state=0), LABELS, "predict_proba"),
    "chords": chords_case(),
    "variational_categorical": hmm_case(vhmm.VariationalCategoricalHMM, SYMBOLS),
    "variational_gaussian": hmm_case(vhmm.VariationalGaussianHMM, REALS),
    "table": table_case(),
    "table_families": families_case(),
    "gaussian_durations": durations_case("poisson"),
    "gaussian_hazards": durations_case("table"),
    "elm_int8_single": elm_case(ONE_HOT, "c", precision="int8"),
    "gaussian_preset": preset_case(),
    "gaussian_single": hmm_case(hmm.GaussianHMM, REALS, precision="single"),
    "gaussian_unfitted": unfitted_case(hmm.GaussianHMM, 3, "full", n_init=2),
    "gaussian_viterbi": hmm_case(hmm.GaussianHMM, REALS, training="viterbi", algorithm="map"),
    "gmm_full": hmm_case(hmm.GMMHMM, REALS, n_mix=2, covariance_type="full"),
    "gmm_spherical": hmm_case(hmm.GMMHMM, REALS, n_mix=2, covariance_type="spherical"),
    "regression_logistic": hmm_case(hmm.RegressionHMM, REALS, INPUTS, transitions="logistic"),
    "elm_classifier_single": estimator_case(classifier(precision="single"), STATES + SWITCHES),
    "elm_regressor_rbf": estimator_case(
        elmark.ELMRegressor(6, activation="rbf_l2", alpha=0.1, random_state=0), TARGETS[:, 0]
    ),
    "elm_regressor_unfitted": unfitted_case(elmark.ELMRegressor, 7, alpha=2.0),
}


def plain(value):
    """Return a value as JSON holds it. A large array is sampled, and an object named."""
    if scipy.sparse.issparse(value):
        value = value.toarray()
    if isinstance(value, np.ndarray | np.generic):
        value = (value if value.size <= 200 else value.flat[::97]).tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return value if isinstance(value, bool | int | float | str | None) else type(value).__name__


def public_attributes(model):
    names = (name for name in dir(model) if not name.startswith("_") and hasattr(model, name))
    values = {name: getattr(model, name) for name in names}
    return plain({name: value for name, value in values.items() if not inspect.isroutine(value)})


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"release_{elmark.__version__}")
    folder.mkdir(exist_ok=True)
    for name, (make, ask) in CASES.items():
        if not (path := folder / f"{name}.elmark").exists():
            model = make()
            model.save(path)
            path.with_suffix(".pickle").write_bytes(pickle.dumps(model))
            record = {
                "attributes": public_attributes(elmark.load(path)),
                "answers": plain(ask(elmark.load(path))),
            }
            path.with_suffix(".json").write_text(json.dumps(record) + "\n")
