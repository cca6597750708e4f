"""`ELM`, with the interface of hpelm."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import elmark
from elmark._data.rows import Rows, summed
from elmark._io import model_file
from elmark._io.export.elm import export_network
from elmark._io.model_file import FilePath
from elmark._io.schema import FORMAT_VERSION, Saved
from elmark.elm import _checks
from elmark.elm._checks import Array, Precision
from elmark.elm.hpelm._flags import Flags, as_classification, check_keywords, parse_flags
from elmark.elm.hpelm._network import Network
from elmark.elm.hpelm._pickles import read_hpelm_file
from elmark.elm.hpelm._training_data import TrainingData, sums_by_class
from elmark.elm.selection._size import Selection, Selector
from elmark.elm.solvers._layer import Pace
from elmark.elm.solvers._losses import Task, balanced_weights, class_counts
from elmark.elm.solvers._neurons import HPELM_KINDS, random_source, with_random_defaults

_ACCELERATORS = {"none": None, "": None, "basic": "basic", "gpu": "GPU"}
_KEPT_ON_LOAD = ("accelerator", "precision", "batch", "tprint")
_ARGUMENTS = ("inputs", "outputs", "classification", "w", "norm", "random_state", *_KEPT_ON_LOAD)
_NOT_SAVED = {"accelerator": None, "data": None}
_FIELD_NAMES = ("w_is_given", "neurons", "B", "error_curve", "data")


class ELM(Saved):
    """An extreme learning machine: a random hidden layer, and least-squares output weights.

    A method that raises, on bad data or on Ctrl-C, leaves the model as it was. Samples may be
    arrays, HDF5 datasets or the names of their files, or Dask arrays.

    Parameters
    ----------
    inputs, outputs : int
        Columns of X and of T. In classification there is one output for each class.
    classification : {"", "c", "wc", "ml"}
        Regression, or plain, class-weighted or multi-label classification.
    w : array of shape (outputs,), optional
        Class weights for "wc". By default each class weighs the same in all.
    batch : int
        Rows of the hidden matrix to hold at once, wherever it is held at all.
    accelerator : {None, "basic", "GPU"}
        The C core, plain NumPy, or CuPy.
    precision : {"double", "single", "int8"}
        Of the neurons and outputs. Sums over samples and the solve are always double. "int8" is
        single with sigm and tanh neurons rounded to 8 bits, which train several times as fast.
    norm : float, optional
        The ridge penalty. The default is 50 machine epsilons.
    tprint : float or None
        Seconds between reports of progress on standard error; None for no reports.
    random_state : int, RandomState or Generator, optional
        Draws the neurons and their ranking. By default ``np.random.seed`` governs them.

    Attributes
    ----------
    nnet : Network
        The neurons, the sums of the training data and the output weights.
    error_curve : ndarray or None
        After structure selection, entry i is the validation error with i + 1 neurons.
    """

    flist = HPELM_KINDS
    _SAVED_AS: ClassVar[str] = "ELM"

    def __init__(
        self,
        inputs: int,
        outputs: int,
        classification: str | None = "",
        w: object = None,
        batch: int = 1000,
        accelerator: str | None = None,
        precision: object = "double",
        norm: float | None = None,
        tprint: float | None = 5,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        solver = str(accelerator).lower()
        if solver not in _ACCELERATORS:
            raise ValueError(f"accelerator must be None, 'basic' or 'GPU', not {accelerator!r}")
        self.nnet = Network(inputs, outputs, norm, precision, _ACCELERATORS[solver])
        self.classification = as_classification(classification, self.nnet.outputs)
        self.wc = w
        self._pace = Pace()
        self.batch, self.tprint = batch, tprint
        self.error_curve: Array | None = None
        self._random = None if random_state is None else random_source(random_state)

    @property
    def batch(self) -> int:
        """Rows of the hidden matrix to hold at once."""
        return self._pace.batch

    @batch.setter
    def batch(self, rows: int) -> None:
        self._pace = self._with_batch(rows)

    def _with_batch(self, rows: object) -> Pace:
        is_fraction = isinstance(rows, float) and 1 <= rows < np.inf  # as in batch=len(X) / 4
        return Pace(_checks.as_count(rows // 1 if is_fraction else rows, "batch"), self.tprint)  # type: ignore[operator]

    @property
    def tprint(self) -> float | None:
        """Seconds between reports of progress."""
        return self._pace.tprint

    @tprint.setter
    def tprint(self, seconds: float | None) -> None:
        silent = seconds is None or seconds == np.inf
        self._pace = Pace(self.batch, None if silent else _checks.as_nonnegative(seconds, "tprint"))

    @property
    def precision(self) -> Precision | type[np.int8]:
        """``np.float64``, ``np.float32`` or ``np.int8``."""
        return np.int8 if self.nnet.rounds else self.nnet.precision

    @property
    def accelerator(self) -> str | None:
        """None, "basic" or "GPU"."""
        return self.nnet.accelerator

    @property
    def norm(self) -> float:
        """The ridge penalty. A new value holds from the next solve."""
        return self.nnet.norm

    @norm.setter
    def norm(self, penalty: float) -> None:
        self.nnet.norm = _checks.as_nonnegative(penalty, "norm")

    @property
    def wc(self) -> Array | None:
        """The class weights: those given, or else those that follow from the training data."""
        streamed = None if self._weights_are_given else self.nnet.data.class_weights()
        return self._class_weights if streamed is None else streamed

    @wc.setter
    def wc(self, weights: object) -> None:
        self._class_weights = self._as_class_weights(weights)
        self._weights_are_given = weights is not None

    def _as_class_weights(self, values: object) -> Array | None:
        if values is None:
            return None
        weights = _checks.as_weights(values, "w", self.nnet.outputs)
        if not weights.any():
            raise ValueError("w must give some class a positive weight")
        return weights

    def __str__(self) -> str:
        kinds = (f"{n} {getattr(func, '__name__', func)}" for n, func, _, _ in self.nnet.neurons)
        return (
            f"ELM with {self.nnet.inputs} inputs and {self.nnet.outputs} outputs\n"
            f"Hidden layer neurons: {', '.join(kinds)}"
        )

    def add_neurons(
        self, number: int, func: str | np.ufunc, W: object = None, B: object = None
    ) -> None:
        """Add neurons of one kind, and forget earlier training.

        Parameters
        ----------
        number : int
            How many. Without `W`, there are at most as many "lin" neurons as inputs.
        func : str or ufunc
            One of hpelm's `flist`, "relu", or a function to apply to ``X @ W + B``.
        W : array of shape (inputs, number), optional
            Weights, or the centres of "rbf" neurons. Random by default; "lin" copies the inputs.
        B : array of shape (number,), optional
            Biases, or the widths of "rbf" neurons. Random by default; zero for "lin".
        """
        random = random_source(self._random)
        self.nnet.add_neurons(*with_random_defaults(number, func, W, B, self.nnet.inputs, random))
        self.error_curve = None

    def add_data(self, X: object, T: object) -> None:
        """Add samples to the training data. ``nnet.solve()`` then fits all that were added."""
        with self.nnet.opened(X=X, T=T) as (X, T):
            self.nnet.data = self.nnet.data.with_data(self._summed(X, T, self._weights_in_force()))

    def _weights_in_force(self) -> Array | None:
        # Weights that `train` derived hold for as long as its data are there.
        are_fixed = self._weights_are_given or self.nnet.data.sums is not None
        return self._class_weights if are_fixed else None

    def _summed(self, X: object, T: object, class_weights: Array | None) -> TrainingData:
        X, T = self.nnet.training_pair(X, T)
        layer, is_weighted = self.nnet.layer, self.classification == "wc"
        if not len(X):
            return TrainingData()
        if is_weighted and class_weights is None:
            return sums_by_class(layer, X, T, self._pace)
        weights = Task("wc", class_weights).training_weights(T) if is_weighted else None
        return TrainingData(layer.sums(X, T, weights, self._pace))

    def train(
        self,
        X: object,
        T: object,
        *args: str,
        Xv: object = None,
        Tv: object = None,
        k: int | None = None,
        kmax: int | None = None,
        w: object = None,
        wc: object = None,
        batch: int | None = None,
    ) -> float | None:
        """Fit the output weights to X and T alone, and prune the neurons if asked.

        Parameters
        ----------
        X, T : arrays of shape (samples, inputs) and (samples, outputs)
        *args : str
            "V", "CV" or "LOO" chooses the number of neurons on a validation set, by
            cross-validation, or by leaving one sample out. With one of them, "OP" takes the
            neurons in order of merit and not at random. "c", "wc", "ml" or "r" sets the task.
        Xv, Tv : arrays
            The validation set of "V".
        k : int
            The number of parts for "CV", at least 3.
        kmax : int, optional
            The most neurons that "OP" may keep.
        w, batch : optional
            Replace those of the constructor. `wc` is another name for `w`.

        Returns
        -------
        float or None
            For "CV", the error of the chosen size on parts that neither trained nor validated it.
        """
        flags = parse_flags(args, self.classification, self.nnet.outputs)
        w = wc if w is None else w
        if flags.method or not (Xv is Tv is k is kmax is w is None):
            check_keywords(flags, Xv=Xv, Tv=Tv, k=k, kmax=kmax, w=w)
        with self.nnet.opened(X=X, T=T, Xv=Xv, Tv=Tv) as (X, T, Xv, Tv):
            return self._train(*self.nnet.training_pair(X, T), flags, (Xv, Tv, k), kmax, w, batch)

    def _train(
        self,
        X: Rows,
        T: Rows,
        flags: Flags,
        validation: tuple[object, object, object],
        kmax: int | None,
        w: object,
        batch: int | None,
    ) -> float | None:
        _checks.require_samples(X, "X", 2 if flags.method == "LOO" else 1)
        pace = self._pace if batch is None else self._with_batch(batch)
        given = self._class_weights if self._weights_are_given else None
        given = given if w is None else self._as_class_weights(w)
        task = _task(flags.classification, given, T)
        chosen = None
        if flags.method is None:
            self.nnet.fit(self.nnet.layer.sums(X, T, task.training_weights(T), pace))
        else:
            chosen = self._select(self._selector(flags, task, pace, kmax), flags, X, T, *validation)
            self.nnet.fit(chosen.sums, chosen.neurons)
        self.classification, self._pace = flags.classification, pace
        self._weights_are_given = given is not None
        self._class_weights = task.class_weights if given is None else given
        self.error_curve = chosen.error_curve if chosen else None
        return chosen.test_error if chosen else None

    def _selector(self, flags: Flags, task: Task, pace: Pace, kmax: int | None) -> Selector:
        layer = self.nnet.layer
        if not flags.sparse_ranking:
            order = random_source(self._random).permutation(layer.size)
            return Selector(layer, task, self.norm, pace, order, layer.size)
        largest = layer.size if kmax is None else min(layer.size, _checks.as_count(kmax, "kmax"))
        return Selector(layer, task, self.norm, pace, None, largest)

    def _select(
        self,
        selector: Selector,
        flags: Flags,
        X: Rows,
        T: Rows,
        Xv: object,
        Tv: object,
        k: object,
    ) -> Selection:
        if flags.method == "LOO":
            return selector.by_leaving_one_out(X, T)
        if flags.method == "CV":
            parts = _checks.as_count(k, "k", least=3)
            _checks.require_samples(X, "X", parts)
            return selector.by_cross_validation(X, T, parts)
        Xv, Tv = self.nnet.training_pair(Xv, Tv, ("Xv", "Tv"))
        _checks.require_samples(Xv, "Xv", 1)
        _checks.require_rows_in_range(self.nnet.precision, Xv=Xv, Tv=Tv)
        return selector.by_validation(X, T, Xv, Tv)

    def project(self, X: object) -> Rows:
        """Return the hidden matrix, of shape (samples, neurons)."""
        with self.nnet.opened(X=X) as (X,):
            return self.nnet.project(X, self._pace)

    def predict(self, X: object) -> Rows:
        """Return the outputs, of shape (samples, outputs). The largest names the class."""
        with self.nnet.opened(X=X) as (X,):
            return self.nnet.predict(X, self._pace)

    def error(self, T: object, Y: object) -> float:
        """Return the error of the predictions Y.

        That is the mean squared error in regression, and the share of wrong classes in "c". In
        "wc" it is that share within each class, averaged with the class weights. In "ml" it is
        the share of outputs on the wrong side of 0.5.
        """
        task = Task(self.classification, self.wc if self.classification == "wc" else None)
        return task.error(self._compared(task.loss_sum, T, Y))

    def confusion(self, T: object, Y: object) -> Array:
        """Return the matrix whose entry (i, j) counts samples of class i predicted as class j."""
        if not self.classification:
            raise ValueError("a confusion matrix needs classification: 'c', 'wc' or 'ml'")
        return self._compared(Task(self.classification, None).confusion, T, Y)

    def _compared(self, count: Callable[[Array, Array], Array], T: object, Y: object) -> Array:
        with self.nnet.opened(T=T, Y=Y) as (targets, predictions):
            _checks.require_same_length(T=targets, Y=predictions)
            _checks.require_samples(targets, "T", 1)
            return summed(count, np.add, (targets, predictions))

    def save(self, fname: FilePath) -> None:
        """Write the model to a file: without its training data and its accelerator."""
        kind = getattr(elmark, self._SAVED_AS)
        model_file.save(_restored(self._values() | _NOT_SAVED, kind), fname)

    def export_c(self, path: FilePath, name: str) -> None:
        """Write the model as a C header, whose identifiers begin with `name`."""
        self.predict(np.empty((0, self.nnet.inputs)))  # raises unless it is trained
        beta = np.transpose(self.nnet.B).astype(self.nnet.precision)
        export_network(path, name, self.nnet.layer.groups, beta, self.nnet.rounds)

    def load(self, fname: FilePath) -> None:
        """Become the model that elmark or hpelm saved, keeping solver, precision and batch.

        Output weights suit either rounded neurons or others. So the file's precision holds where
        that or this model's is "int8".
        """
        with Path(fname).open("rb") as file:
            is_pickle = file.read(1) == b"\x80"
        if is_pickle:
            saved = read_hpelm_file(fname)
        elif isinstance(model := model_file.load(fname), ELM):
            saved = model._values()
        else:
            raise ValueError(f"{fname} holds a {type(model).__name__}; open it with elmark.load")
        kept = {name: getattr(self, name) for name in _KEPT_ON_LOAD}
        if _checks.is_int8(precision := saved.get("precision", "double")) or self.nnet.rounds:
            kept["precision"] = precision
        try:
            loaded = _restored(saved | kept | {"random_state": self._random})
        except ValueError as error:
            raise ValueError(f"cannot load {fname}: {error}") from error
        vars(self).update(vars(loaded))

    def __getstate__(self) -> dict[str, Any]:
        return self._from_version_1(self._values())

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        """Version 1 held the settings and the fields in one dictionary."""
        settings = {name: attributes[name] for name in _ARGUMENTS}
        fields = {name: attributes[name] for name in _FIELD_NAMES}
        if isinstance(fields["data"], tuple):
            fields["data"] = TrainingData(*fields["data"]).stored()
        return {"format": FORMAT_VERSION, "settings": settings, "fields": fields, "extra": {}}

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _KEPT_ON_LOAD} | {
            "inputs": self.nnet.inputs,
            "outputs": self.nnet.outputs,
            "classification": self.classification,
            "norm": self.norm,
            "random_state": self._random,
            "w": self.wc,
            "w_is_given": self._weights_are_given,
            "neurons": [tuple(group) for group in self.nnet.neurons],
            "B": self.nnet.B,
            "error_curve": self.error_curve,
            "data": None if self.nnet.data.is_empty() else self.nnet.data.stored(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = self._current(state)
        self._restore(state["settings"] | state["fields"])

    def _restore(self, state: dict[str, Any]) -> None:
        ELM.__init__(self, **{name: state[name] for name in _ARGUMENTS})
        self._weights_are_given = bool(state["w_is_given"])
        self.error_curve = state["error_curve"]
        self.nnet.set_neurons(state["neurons"])
        if state["B"] is not None:
            self.nnet.set_B(state["B"])
        if state["data"]:
            self.nnet.data = TrainingData.restored(state["data"])


def _restored(state: dict[str, Any], kind: type[ELM] = ELM) -> ELM:
    model = kind.__new__(kind)
    model._restore(state)
    return model


def _task(classification: str | None, class_weights: Array | None, T: Rows) -> Task:
    if classification != "wc":
        return Task(classification, None)
    return Task("wc", balanced_weights(class_counts(T)) if class_weights is None else class_weights)
