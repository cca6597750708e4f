"""`HPELM`: the `ELM` that takes the names of HDF5 files."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from elmark._data import hdf5
from elmark._data.rows import Rows, is_dask, summed
from elmark._data.stored import Stored
from elmark._io.atomic import FilePath, draft_of
from elmark.elm import _checks
from elmark.elm._checks import Array
from elmark.elm.hpelm._gram_files import GramFiles
from elmark.elm.hpelm._model import ELM
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import Pace
from elmark.elm.solvers._losses import Task
from elmark.elm.solvers._neurons import pruned

_FEWEST_VALIDATED = 3  # neurons


class HPELM(ELM):
    """An `ELM` for data in HDF5 files, which it reads a block at a time.

    Each argument for samples is the name of a file with one array, or anything that `ELM` takes.
    `istart` and `icount` choose `icount` rows from row `istart` on, or as many as there are.
    """

    _SAVED_AS = "HPELM"

    def train(  # type: ignore[override]
        self,
        fX: object,
        fT: object,
        *args: str,
        istart: int = 0,
        icount: float | None = math.inf,
        **keywords: Any,
    ) -> float | None:
        """Do what `ELM.train` does, with the same flags and keywords."""
        with self.nnet.opened(X=fX, T=fT) as (X, T):
            X, T = _chosen(_span(X, istart, icount), *self.nnet.training_pair(X, T))
            return super().train(X, T, *args, **keywords)

    def add_data(
        self,
        fX: object,
        fT: object,
        istart: int = 0,
        icount: float | None = math.inf,
        fHH: FilePath | None = None,
        fHT: FilePath | None = None,
    ) -> None:
        """Add samples to the model's training data or, if they are given, to `fHH` and `fHT`.

        Those files hold H'H, with `norm` on its diagonal, and H'T, and are made if they do not
        exist. Any number of processes may add to them at once; a call counts whole or not at all.
        """
        if (fHH is None) != (fHT is None):
            raise ValueError("give both fHH and fHT, or neither")
        with self.nnet.opened(X=fX, T=fT) as arrays:
            X, T = self.nnet.training_pair(*arrays)
            rows = _span(X, istart, icount)
            if fHH is None or fHT is None:
                super().add_data(*_chosen(rows, X, T))
                return
            files = GramFiles(fHH, fHT, self.nnet)
            files.check()
            weights = self._class_weights if self._weights_are_given else None
            X, T = _chosen(rows, X, T)
            batch = self._summed(X, T, weights)
        files.add(batch.converted(self.nnet.layer.algebra.to_numpy), rows)

    def solve_corr(self, fHH: FilePath, fHT: FilePath) -> None:
        """Fit the output weights to the files of `add_data`, with the `norm` that they hold."""
        sums, class_weights = self._read_sums(fHH, fHT)
        self.nnet.set_B(self.nnet.solution(sums, 0).T)
        self._class_weights = class_weights

    def _read_sums(self, fHH: FilePath, fHT: FilePath) -> tuple[Gram, Array | None]:
        data = GramFiles(fHH, fHT, self.nnet).read()
        sums, weights = data.total(np), data.class_weights()
        assert sums is not None
        return sums, self._class_weights if self._weights_are_given or weights is None else weights

    def validation_corr(
        self, fHH: FilePath, fHT: FilePath, fXv: object, fTv: object, steps: object = 10
    ) -> tuple[Array, Array, list[Array]]:
        """Keep as many of the first neurons as give the least error on a validation set.

        Parameters
        ----------
        fHH, fHT : path
            The files of `add_data`.
        fXv, fTv
            The validation set, which is read once.
        steps : int or vector
            How many sizes to try, from 3 to all neurons on a logarithmic scale; or the sizes.

        Returns
        -------
        Ls, errs : ndarray
            The sizes in rising order, and the error of each.
        confs : list of ndarray
            The confusion matrix of each; empty in regression.
        """
        sizes, outputs = _sizes(steps, self.nnet.layer.size), self.nnet.outputs
        with self.nnet.opened(Xv=fXv, Tv=fTv) as (X, T):
            _checks.require_same_length(Xv=X, Tv=T)
            _checks.require_samples(X, "Xv", 1)
            (hh, th), class_weights = self._read_sums(fHH, fHT)
            betas = np.zeros((len(sizes), outputs, len(hh)), self.nnet.precision)
            for beta, size in zip(betas, sizes, strict=True):
                beta[:, :size] = self.nnet.solution(Gram(hh[:size, :size], th[:, :size]), 0)
            task = Task(self.classification, class_weights)
            tallies, confusions = self._validated(task, betas, X, T)
        errors = np.array(list(map(task.error, tallies)))
        best = errors.argmin()
        self.nnet.set_neurons(pruned(self.nnet.neurons, np.arange(len(hh)) < sizes[best]))
        self.nnet.set_B(betas[best, :, : sizes[best]].T)
        self._class_weights, self.error_curve = class_weights, None
        return sizes, errors, list(confusions)

    def _validated(self, task: Task, betas: Array, X: Rows, T: Rows) -> list[Array]:
        """Return the loss_sum and the confusion matrix of each of several models."""
        layer, pace, stacked = self.nnet.layer, Pace(self.batch), np.concatenate(betas)

        def score(X: Array, T: Array) -> list[Array]:
            _checks.require_in_range(layer.precision, Xv=X, Tv=T)
            outputs = np.split(layer.apply(X, stacked, pace), len(betas), axis=1)
            confusions = [task.confusion(T, Y) for Y in outputs if task.classification]
            return [np.array([task.loss_sum(T, Y) for Y in outputs]), np.array(confusions)]

        return summed(
            score,
            lambda first, second: list(map(np.add, first, second)),
            (_in_blocks(X), T),
            result_bytes=8 * len(stacked),
            steps=self._pace.steps,
        )

    def predict(
        self, fX: object, fY: Any = None, istart: int = 0, icount: float | None = math.inf
    ) -> Rows | None:
        """Return the outputs, or write them to a new file or to the first rows of an array."""
        return self._write(self.nnet.predict, self.nnet.outputs, fX, fY, istart, icount)

    def project(
        self, fX: object, fH: Any = None, istart: int = 0, icount: float | None = math.inf
    ) -> Rows | None:
        """Return the hidden matrix, or write it as `predict` does."""
        return self._write(self.nnet.project, self.nnet.layer.size, fX, fH, istart, icount)

    def _write(
        self,
        compute: Callable[..., Rows],
        columns: int,
        fX: object,
        target: Any,
        istart: int,
        icount: float | None,
    ) -> Rows | None:
        if type(fX) is np.ndarray and target is None and (istart, icount) == (0, math.inf):
            return compute(fX, self._pace)
        with self.nnet.opened(X=fX) as (X,):
            (X,) = _chosen(_span(X, istart, icount), X)
            if target is None:
                return compute(X, self._pace)
            if hdf5.is_path(target):
                hdf5.require_distinct(fX, target)
                shape = (len(X), columns)
                with (
                    draft_of(target) as draft,
                    hdf5.created(draft, shape, self.nnet.precision) as out,
                ):
                    compute(X, self._pace, out)
            else:
                _require_room(target, len(X), columns)
                compute(X, self._pace, target)
        return None

    def error(
        self, fT: object, fY: object, istart: int = 0, icount: float | None = math.inf
    ) -> float:
        """Return `ELM.error` on some rows. `fY` has all rows, or those alone."""
        with self.nnet.opened(T=fT, Y=fY) as (T, Y):
            rows = _span(T, istart, icount)
            if len(Y) != len(rows):
                _checks.require_same_length(T=T, Y=Y)
                (Y,) = _chosen(rows, Y)
            return super().error(_chosen(rows, T)[0], Y)

    # Reading always overlaps computing.
    train_async, add_data_async, predict_async = train, add_data, predict


def _span(rows: Rows, istart: object, icount: object) -> range:
    later = range(len(rows))[_checks.as_count(istart, "istart", least=0) :]
    return later if icount in (None, math.inf) else later[: _checks.as_count(icount, "icount", 0)]


def _chosen(rows: range, *arrays: Rows) -> list[Rows]:
    """Return some rows of each array, which errors will call by their numbers in the whole."""
    if len(rows) == len(arrays[0]):
        return list(arrays)
    return [_in_blocks(array)[rows.start : rows.stop] for array in arrays]


def _in_blocks(array: Rows) -> Rows:
    return Stored.of(array) if isinstance(array, np.ndarray) else array


def _require_room(target: Any, rows: int, columns: int) -> None:
    shape: Any = getattr(target, "shape", ())
    dtype = getattr(target, "dtype", np.dtype(object))
    if is_dask(target) or dtype.kind != "f" or shape[1:] != (columns,) or shape[0] < rows:
        raise ValueError(
            "the result needs the name of a file, or an array of floats with "
            f"{columns} columns and at least {rows} rows"
        )


def _sizes(steps: Any, neurons: int) -> Array:
    if np.ndim(steps) == 0:
        count = _checks.as_count(steps, "steps")
        steps = np.ceil(np.geomspace(neurons, min(_FEWEST_VALIDATED, neurons), count) - 1e-9)
    sizes = np.unique([_checks.as_count(size, "each of steps") for size in steps])
    if not len(sizes) or sizes[-1] > neurons:
        raise ValueError(f"steps must hold sizes from 1 to the {neurons} neurons, not {steps}")
    return sizes
