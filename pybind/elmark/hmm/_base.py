"""The class that every hidden Markov model derives from."""

import logging
import math
import string
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from elmark._core.sequences import Sequences
from elmark._data import labels as _labels
from elmark._data.blocks import Blocks
from elmark._data.frames import Frames, column_names, count_observed
from elmark._io import model_file
from elmark.hmm import _settings
from elmark.hmm._excerpt import in_memory
from elmark.hmm._fit import Fit
from elmark.hmm._inference import Inference
from elmark.hmm._model import CHAIN
from elmark.hmm._monitor import ConvergenceMonitor
from elmark.hmm._stages import per_stage, stage_counts
from elmark.hmm._step import Trainable

log = logging.getLogger("elmark.hmm")


class UnusedStateWarning(UserWarning):
    """A fit has left states without data. ``model.unused_states_`` lists them."""


class BaseHMM(Inference, Trainable):
    """A hidden Markov model. Subclass it for an emission family of your own.

    Methods take the observations `X` as an array of shape (n_samples, n_features), a 1-D series, a
    data frame or a list of sequences; NaN and masked values are missing. `lengths` divides an
    array into sequences. `states` gives the state of each frame, or -1 where it is unknown.
    `inputs` has a row for each frame; row t governs the step from frame t - 1 to frame t.

    Parameters
    ----------
    n_components : int
        The number of states.
    startprob_prior, transmat_prior : float or array
        The concentrations of Dirichlet priors. 1 has no effect.
    algorithm : {"viterbi", "map"}
        How `decode` and `predict` choose a path.
    random_state : int, Generator or RandomState, optional
    n_iter : int
        The most iterations of EM.
    tol : float, optional
        EM stops when the log-likelihood changes by less. The default grows with the data and
        the model, from 1e-7 per frame, or 1e-5 for mixtures.
    verbose : bool
        Whether `fit` shows a progress bar.
    params, init_params : str
        The parameters that `fit` updates, and those that it initialises even if they are set:
        "s" for `startprob_`, "t" for `transmat_`, and the letters of the family.
    implementation : str
        Has no effect: there is one implementation, and it is exact.
    transitions : {"fixed", "table", "logistic"}
        Whether each step depends on nothing else, on an input symbol, or on real covariates.
    n_init : int
        The number of independent fits, of which the best is kept.
    training : {"baum-welch", "viterbi"}
        Whether EM learns from all paths or from the best alone.
    n_stages : int or sequence of int, optional
        Makes each state a row of this many stages, each repeated with the probability on the
        diagonal of `transmat_`. Durations are then negative binomial, and at least this long.
    state_labels : sequence, optional
        A name for each state, used in paths and in `states`.
    precision : {"double", "single"}
        The precision of the arithmetic and of the probabilities returned.

    Attributes
    ----------
    startprob_ : (n_components,) array
    transmat_ : (n_components, n_components) array or scipy.sparse matrix
        Row i is the distribution of the state after i. Fitting keeps its zeros. With "table"
        there is one matrix per input symbol; with "logistic" this is the matrix at `input_origin_`.
    transition_coef_ : (n_components, n_components, n_covariates) array
        With "logistic", what a unit of each covariate adds to the logit of each step.
    input_origin_ : (n_covariates,) array
        With "logistic", the median of the training inputs; 0 if it is not set.
    unused_states_ : array of int
        The states that the latest fit found no data for.
    """

    unused_states_: NDArray[np.intp]

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = string.ascii_letters,
        init_params: str = string.ascii_letters,
        implementation: str = "log",
        *,
        transitions: str = "fixed",
        n_init: int = 1,
        training: str = "baum-welch",
        n_stages: int | Sequence[int] | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    @property
    def monitor_(self) -> ConvergenceMonitor:
        """The progress of the latest fit."""
        if "_monitor" not in self.__dict__:
            self._monitor = ConvergenceMonitor(self.tol, self.n_iter)
        return self._monitor

    @monitor_.setter
    def monitor_(self, monitor: ConvergenceMonitor) -> None:
        self._monitor = monitor

    def fit(self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None) -> Self:
        """Estimate the parameters by EM, from the paths that agree with `states` if it is given.

        After an error the model is as it was. After Ctrl-C it has the best parameters so far.
        """
        Fit(self).run(X, lengths, states, inputs)
        if len(self.unused_states_):
            unused = _labels.named(self.unused_states_, self.state_labels_).tolist()
            message = f"the fit found no data for the states {unused}; try fewer n_components"
            warnings.warn(message, UnusedStateWarning, stacklevel=2)
        return self

    def aic(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return -2 * self.score(X, lengths, inputs=inputs) + 2 * self._n_parameters()

    def bic(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        data = self._read(X, lengths, None, inputs, self._width(self._checked_emissions()))
        penalty = math.log(max(count_observed(self._outputs(data.frames)), 1))
        return -2 * self.score(X, lengths, inputs=inputs) + penalty * self._n_parameters()

    def save(self, path: model_file.FilePath) -> None:
        """Write the model to a file that `elmark.load` reads."""
        model_file.save(self, path)

    def export_c(self, path: model_file.FilePath, name: str) -> None:
        """Write the model as a C header, whose identifiers begin with `name`."""
        from elmark._io.export.hmm import export_hmm

        export_hmm(self, path, name)

    def _n_parameters(self) -> int:
        if self._PARAMETERS is CHAIN and not self._overrides("_get_n_fit_scalars_per_param"):
            raise NotImplementedError("aic and bic need _get_n_fit_scalars_per_param")
        sizes = self._get_n_fit_scalars_per_param()
        return sum(size for code, size in sizes.items() if code in self.params)

    def _starts_afresh(self) -> bool:
        """Tell whether `fit` will forget what the states have stood for."""
        return self._is_due("t", "transmat_")

    def _read_for_fit(self, X: Any, lengths: object, states: object, inputs: object) -> Sequences:
        if self.state_labels is not None:
            _labels.label_array(self.state_labels, self.n_components)
        width = 1 if self._FRAMES_ARE_SYMBOLS else None
        if self._starts_afresh():
            for name in ("_found_labels", "feature_names_in_", "input_names_in_"):
                self.__dict__.pop(name, None)
        elif width is None:
            width = getattr(self, "n_features", None)
        if states is not None:
            states = _labels.read_states(states)
            if self.state_labels_ is None:
                self._found_labels = _labels.labels_in(states, self.n_components)
        if type(X) is not np.ndarray:
            self._note_columns("feature_names_in_", X)
        if inputs is not None:
            self._note_columns("input_names_in_", inputs)
        data = self._read(X, lengths, states, inputs, width, fitting=True)
        self.n_features_in_ = self._outputs(data.frames).shape[1]
        return data

    def _note_columns(self, attribute: str, table: object) -> None:
        if not hasattr(self, attribute) and (names := column_names(table)):
            setattr(self, attribute, np.array(names, dtype=object))

    def _needs_init(self, code: str, name: str) -> bool:
        """Tell whether to initialise the attribute `name`, whose letter is `code`."""
        if code not in self.init_params:
            return not hasattr(self, name)
        if hasattr(self, name) and "unused_states_" not in vars(self):
            log.warning(
                "%s will be overwritten; remove %r from init_params to start from it",
                name.lstrip("_"),
                code,
            )
        return True

    def _init(self, X: Frames, lengths: object = None) -> None:
        """Set the parameters that EM starts from."""
        self.n_features = X.shape[1]
        self._start_chain([code for code, name in CHAIN.items() if self._needs_init(code, name)])

    def _start_chain(self, codes: Sequence[str], transmat: Any = None) -> None:
        """Initialise the chain. `transmat` is a guess at the steps between frames."""
        n = self.n_components
        if "s" in codes:
            self.startprob_ = np.full(n, 1 / n)
        if "t" in codes:
            _settings.require_initialisable(n, "n_components")
            self.transmat_ = (np.eye(n) + 1 / n) / 2 if transmat is None else transmat
            if self.n_stages is not None:
                self.transmat_ = per_stage(self.transmat_, stage_counts(self.n_stages, n))

    def _survey(self, frames: Frames) -> None:
        """Note what a built-in family needs to know of the training data as a whole."""

    @np.errstate(under="ignore")
    def _start(self, data: Sequences) -> None:
        """Find the parameters that one restart begins with."""
        data = in_memory(data) if isinstance(data, Blocks) else data
        self._init(data.frames, data.lengths)
