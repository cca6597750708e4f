"""The files fHH and fHT, to which any number of processes add their sums.

Two files cannot be replaced in one step. So fHH goes first, and carries in a hidden group the new
HT and a digest of the old. If a writer dies between the two, the next reader finds that digest in
fHT, and takes HT from fHH.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmark._data import hdf5
from elmark._io.atomic import FilePath, draft_of
from elmark.elm._checks import Array
from elmark.elm.hpelm._network import Network, checked_sums
from elmark.elm.hpelm._training_data import TrainingData
from elmark.elm.solvers._gram import Gram, symmetric

_NOTES = "_p_elmark"  # PyTables, and so hpelm, does not see a group of such a name


class _Contents(NamedTuple):
    data: TrainingData
    """With the ridge penalty on the diagonal of its settled sums."""
    ranges: Array
    """The istart and icount of each call that has added to the files."""
    written_ht: Array
    """What fHT holds, be it out of date."""


class GramFiles:
    """A pair of files for the neurons of `network`."""

    def __init__(self, fHH: FilePath, fHT: FilePath, network: Network) -> None:
        hdf5.h5py()
        hdf5.require_distinct(fHH, fHT)
        self._hh, self._ht, self._network = Path(fHH), Path(fHT), network
        self._size, groups = network.layer.size, network.layer.groups
        with np.errstate(over="ignore", under="ignore"):  # the same in either precision
            arrays = [array.astype("<f4") for group in groups for array in group[2:]]
        kinds = [getattr(group.func, "__name__", group.func) for group in groups]
        self._neurons = _digest(" ".join(map(str, kinds)).encode(), *arrays)

    def read(self) -> TrainingData:
        """Return all that has been added. The ridge penalty is part of it."""
        with self._locked(fcntl.LOCK_SH):
            return self._contents().data

    def check(self) -> None:
        """Raise now, before hours of work, what `add` would raise."""
        with self._locked(fcntl.LOCK_EX):
            self._started()

    def add(self, batch: TrainingData, rows: range) -> None:
        """Add the sums of some rows: all of them, or none if the process dies."""
        with self._locked(fcntl.LOCK_EX):
            earlier = self._started()
            ranges = np.vstack([earlier.ranges, [rows.start, len(rows)]])
            self._write(earlier._replace(data=earlier.data.with_data(batch), ranges=ranges))

    @contextmanager
    def _locked(self, kind: int) -> Iterator[None]:
        """Hold a lock that the system lifts when its process dies."""
        try:
            lock = os.open(f"{self._hh.resolve()}.lock", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            if kind == fcntl.LOCK_EX:
                raise
            yield  # the files may be read where they cannot be written
            return
        try:
            fcntl.flock(lock, kind)
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a forked child would keep it
            os.close(lock)

    def _started(self) -> _Contents:
        """Return the contents, or begin an empty pair: that is a lone fHT of zeros."""
        if self._hh.exists():
            return self._contents()
        if not self._ht.exists():
            with _draft(self._ht) as draft:
                _write_matrix(draft, np.zeros((self._size, self._network.outputs)))
        if (ht := self._read_ht()).any():
            raise FileNotFoundError(f"{self._ht} holds sums, but {self._hh} does not exist")
        sums = Gram.zeros(np, self._size, self._network.outputs)
        np.fill_diagonal(sums.hh, self._network.norm)
        return _Contents(TrainingData(sums), np.empty((0, 2), np.int64), ht)

    def _read_ht(self) -> Array:
        with hdf5.opened(self._ht) as dataset:
            return _values(dataset, (self._size, self._network.outputs))

    def _contents(self) -> _Contents:
        with hdf5.opened(self._hh) as dataset:
            hh = _values(dataset, (self._size, self._size))
            ht = written_ht = self._read_ht()
            notes = dataset.file.get(_NOTES)
            ranges = np.empty((0, 2), np.int64) if notes is None else notes["ranges"][...]
            if notes is not None and notes.attrs["neurons"] != self._neurons:
                raise ValueError(
                    f"{self._hh} holds the sums of other neurons than this model's; "
                    "save one model, and load it in every process"
                )
            if notes is not None and notes.attrs["HH"] == _digest(hh.diagonal()):
                ht = notes["HT"][...] if notes.attrs["earlier HT"] == _digest(ht) else ht
                if "classes" in notes and np.array_equal(ht, notes["HT"]):
                    return _Contents(_read_by_class(notes), ranges, written_ht)
        sums = checked_sums(hh, ht, self._size, self._network.outputs)
        return _Contents(TrainingData(sums), ranges, written_ht)

    def _write(self, contents: _Contents) -> None:
        total = contents.data.total(np)
        assert total is not None
        hh, ht = symmetric(np, total.hh), total.th.T
        with _draft(self._ht) as ht_draft, _draft(self._hh) as hh_draft:
            _write_matrix(ht_draft, ht)
            with hdf5.created(hh_draft, hh.shape, np.float64) as dataset:
                dataset[...] = hh
                notes = dataset.file.create_group(_NOTES)
                notes.update(HT=ht, ranges=contents.ranges)
                notes.attrs["neurons"], notes.attrs["HH"] = self._neurons, _digest(hh.diagonal())
                notes.attrs["earlier HT"] = _digest(contents.written_ht)
                if contents.data.classes:
                    _write_by_class(notes, contents.data)


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else part.tobytes())
    return digest.hexdigest()


def _draft(path: Path) -> Any:
    return draft_of(path, _digest(os.fsencode(path.resolve().name))[:16])


def _values(dataset: Any, shape: tuple[int, int]) -> Array:
    if dataset.shape != shape:
        raise ValueError(
            f"{dataset.file.filename} holds a matrix of shape {dataset.shape}, "
            f"and this model needs {shape}"
        )
    return np.asarray(hdf5.read_rows(dataset, slice(None)), np.float64)


def _write_matrix(path: Path, matrix: Any) -> None:
    with hdf5.created(path, matrix.shape, np.float64) as dataset:
        dataset[...] = matrix


def _write_by_class(notes: Any, data: TrainingData) -> None:
    """Keep the classes apart, as later samples will change their automatic weights."""
    assert data.sums is not None
    notes.create_group("settled").update(data.sums._asdict())
    for label, (count, sums) in data.classes.items():
        notes.create_group(f"classes/{label}").update(sums._asdict(), count=count)


def _read_by_class(notes: Any) -> TrainingData:
    def sums(group: Any) -> Gram:
        return Gram(group["hh"][...], group["th"][...])

    classes = notes["classes"].items()
    by_label = {int(label): (int(group["count"][()]), sums(group)) for label, group in classes}
    return TrainingData(sums(notes["settled"]), by_label)
