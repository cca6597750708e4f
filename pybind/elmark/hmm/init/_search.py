"""The search for a good start, on a bounded subsample of the data.

Partitions of the frames become candidates, successive halving picks one, and split-and-merge moves
improve it for as long as they can.
"""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace

import numpy as np

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.blas import one_blas_thread
from elmark._core.clustering import Labels
from elmark._core.errors import RowError, rows_numbered
from elmark._core.sequences import Sequences
from elmark._data.frames import count_observed
from elmark._data.rows import summed
from elmark.distributions._part import Parameters, as_batch, join, take
from elmark.hmm._model import Model
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.init import _split_merge
from elmark.hmm.init._candidates import Candidates
from elmark.hmm.init._halving import best_of
from elmark.hmm.init._numbering import order_in_time, reordered
from elmark.hmm.init._partitions import LEAST_GAIN, Partitions, distinct, first_alike
from elmark.hmm.init._subsample import Subsample, Windows, budget
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._start import Start

# A batch has at most so many candidates, and so many values in their emissions.
_MOST_CANDIDATES, _MOST_VALUES = 6, 1 << 19
_CONFIRMATIONS = 4  # paths that must find the best partition for it to need no moves
_LEAST_CORNER = 0.05  # the odds against the likeliest first state, from which another is tried
_SHAKY_BLEND = 0.5  # keeps a cluster of one or two frames alive
_MOST_SUBSAMPLES = 5
_REMAKES, _UNTRIED_MOVES = 2, 2


def initialise(
    model: Model,
    given: Parameters,
    due: Set[str],
    data: Sequences,
    rng: np.random.Generator,
    *,
    search: bool = True,
    restart: int = 0,
) -> Parameters:
    """Return the parameters that are `due`, where `given` has the chain and all the others.

    Without `search` they come from one partition. Later restarts begin from random ones.
    """
    # Stages are added to the winner, as a window may cut one short.
    plain = replace(model, transitions=model.transitions.unstaged)
    windows = Windows(data, budget(model, data), model.emissions.frames_per_clue)
    subsample = windows.subsample(chosen := windows.spread(rng))
    _require_valid(model, subsample, data)
    with one_blas_thread():
        first, found = _Search(plain, given, due, subsample, rng), None
        if next(iter(model.emissions.constraints)) not in due:
            return first.all_alike()
        is_supervised = data.labels is not None and summed(np.min, min, [data.labels]) >= 0
        if search and first.is_open and not is_supervised:
            # If known states and a given chain conflict, EM will say where in the whole data.
            with suppress(RowError):
                found = first.checked(first.best(is_restart=restart > 0), windows, chosen)
        found = found or first.guess()
    if "transmat" in due:
        found |= model.transitions.from_unstaged(found)
    return {name: found[name] for name in due}


class _Search:
    """A search on one subsample. A winner is a batch of one."""

    def __init__(
        self,
        model: Model,
        given: Parameters,
        due: Set[str],
        subsample: Subsample,
        rng: np.random.Generator,
    ) -> None:
        self._candidates = Candidates(model, given, due, subsample, rng)
        subsample = subsample if self._candidates.is_ordered else subsample.in_pieces()
        self._model, self._given, self._due, self._subsample = model, given, due, subsample
        self._partitions, self._rng = Partitions(model, subsample, rng), rng
        self._width = min(_MOST_VALUES // self._candidates.size, _MOST_CANDIDATES)
        self.is_open = self._width > 1 and model.emissions.n_clusters(model.n_states) > 1
        self.is_open &= not self._partitions.are_few
        # With one sequence the start runs to a corner, and cannot come back.
        is_held = subsample.is_cut or subsample.data.n_sequences == 1
        learned = model.learned - {"startprob"} if is_held else model.learned
        self._steps = Steps(replace(model, learned=learned), subsample.data)

    def all_alike(self) -> Parameters:
        """Return what is due where given parameters already tell the states apart."""
        labels = np.arange(len(self._subsample.data)) % self._model.n_states
        made = take(self._candidates.of(labels[None]), 0)
        return {name: self._given.get(name, made[name]) for name in self._due}

    def guess(self) -> Parameters:
        """Return the candidate that does least harm where it cannot be tried out."""
        partitions = self._partitions
        if self._candidates.is_ordered and self._subsample.data.labels is None:
            labels: Labels = partitions.segments()
        elif partitions.has_clusters or self._subsample.data.labels is not None:
            labels = partitions.clusters()
        else:
            labels = (partitions.paths() if partitions.has_paths else partitions.random(1))[0]
        is_shaky = partitions.are_few and self._subsample.data.labels is None
        make = self._candidates.of
        found = take(make(labels[None], _SHAKY_BLEND) if is_shaky else make(labels[None]), 0)
        shares = np.eye(self._model.n_states, dtype=bool)[labels]
        return self._numbered(found, shares.astype(np.float32))

    def best(self, *rivals: Parameters, is_restart: bool = False) -> Parameters:
        """Return the winner among new candidates and `rivals`, after the moves that improve it."""
        labels, is_confirmed = self._restarts() if is_restart else self._starts()
        winner = best_of(self._steps, join([*rivals, self._candidates.of(labels)]))[1]
        for _ in range(0 if is_confirmed and not rivals else self._model.n_states):
            if not len(labels := self._moves(winner)):
                break
            batch = join([winner, self._candidates.of(labels)])
            index, winner = best_of(self._steps, batch, LEAST_GAIN)
            if index == 0:
                break
        return winner if self._subsample.is_whole else self._revived(winner)

    def _starts(self) -> tuple[Labels, bool]:
        """Return the partitions to try first, and whether they agree on the best."""
        partitions, n = self._partitions, self._model.n_states
        others = [partitions.segments()] * self._candidates.is_ordered
        if partitions.has_clusters or self._subsample.data.labels is not None:
            others.append(partitions.clusters())
        if not partitions.has_paths:
            return np.stack(others or [*partitions.random(2)]), False
        paths = partitions.paths()
        labels = np.vstack([paths[0], *others, paths[1:]], dtype=np.uint8, casting="unsafe")
        alike = first_alike(labels, n)
        is_confirmed = not alike[: 1 + len(others)].any() and (alike == 0).sum() >= _CONFIRMATIONS
        is_confirmed &= self._subsample.is_whole and not partitions.has_mixtures
        return labels[alike == np.arange(len(labels))][: self._width], is_confirmed

    def _restarts(self) -> tuple[Labels, bool]:
        """Return partitions that have not been chosen for their scores."""
        partitions = self._partitions
        paths = [partitions.paths(4)[-1]] if partitions.has_paths else []
        return np.stack([*paths, *partitions.random(self._width - 1)]), False

    def _moves(self, winner: Parameters) -> Labels:
        """Return the promising moves from the winner, after their trial as discrete HMMs."""
        partitions, n = self._partitions, self._model.n_states
        posteriors = self._posteriors(winner)
        path = posteriors.argmax(axis=1)
        compact = path.astype(np.min_scalar_type(n))
        # The states of a mixture are clustered afresh, now that fewer stray frames are in them.
        remakes = np.tile(compact, (_REMAKES * partitions.has_mixtures, 1))
        if not partitions.has_paths:
            return remakes
        moves = _split_merge.moves(
            posteriors, path, partitions.halves(path), partitions.n_paths - 1
        )
        paths = partitions.paths(np.vstack([compact, moves]))
        news = distinct(np.vstack([compact, paths]), n)[1:]
        untried = moves[: _UNTRIED_MOVES * partitions.are_rough]
        return np.vstack([remakes, news[:1], untried, news[1:]])[: self._width - 1]

    def _posteriors(self, winner: Parameters) -> Reals:
        engine, evidence = self._steps.prepared(winner).on(self._subsample.data)
        return engine.posteriors(evidence)[1]

    def _revived(self, winner: Parameters) -> Parameters:
        """Leave room for what the subsample does not show."""
        winner = self._candidates.off_the_edges(winner)
        share = 1 / (len(self._subsample.data) + 1)
        for name in self._due & {"startprob", "transmat"}:
            winner[name] = winner[name] + share * (1 / self._model.n_states - winner[name])
        return winner

    def checked(self, winner: Parameters, windows: Windows, chosen: IntArray) -> Parameters:
        """Finish the winner, or a better one if other windows than the `chosen` show a regime."""
        if self._subsample.is_whole:
            return self._finished(winner)
        scores = windows.scores(self._steps.prepared(winner))
        if not len(odd := windows.unlike(chosen, scores)):
            return self._finished(winner)
        wider = self._on(windows.subsample(np.union1d(chosen, odd)))
        rival = wider.best(winner)
        if (rival_scores := windows.scores(self._steps.prepared(rival))).sum() > scores.sum():
            winner, scores = rival, rival_scores
        return wider._finished(self._best_of_subsamples(winner, windows, scores))

    def _best_of_subsamples(
        self, winner: Parameters, windows: Windows, scores: Doubles
    ) -> Parameters:
        """Search more subsamples unless the next agrees, and judge on all the data, as CLARA does.

        Each shows a rare state too seldom to tell which of several close optima is the best.
        """
        winners = [winner]
        while len(winners) < min(_MOST_SUBSAMPLES, self._width):
            other = self._on(windows.subsample(windows.informative(scores, self._rng)))
            winners.append(other.best())
            paths = np.stack([other._posteriors(each).argmax(axis=1) for each in winners])
            alike = first_alike(paths, self._model.n_states)
            if not alike.any():
                return winner
        unique = [winners[index] for index in np.unique(alike)]
        return self._revived(best_of(Steps(self._steps.model, windows.data), join(unique))[1])

    def _on(self, subsample: Subsample) -> "_Search":
        return _Search(self._model, self._given, self._due, subsample, self._rng)

    def _finished(self, winner: Parameters) -> Parameters:
        """Return the winner with its start in the best corner, and its states in order."""
        posteriors, model = self._posteriors(winner), self._model
        is_one_sequence = self._subsample.is_whole and self._subsample.data.n_sequences == 1
        if is_one_sequence and "startprob" in self._due & model.learned:
            corners = np.flatnonzero(posteriors[0] > _LEAST_CORNER * posteriors[0].max())
            if 1 < len(corners) <= self._width and not model.start.has_prior:
                starts = np.eye(model.n_states)[corners] + 1e-6
                batch = as_batch(take(winner, 0), len(corners))
                batch["startprob"] = starts / starts.sum(axis=1, keepdims=True)
                winner = best_of(self._steps, batch)[1]
        return self._numbered(take(winner, 0), posteriors)

    def _numbered(self, found: Parameters, posteriors: Reals) -> Parameters:
        """Put the states in the order of time, unless something given tells them apart."""
        model = self._model
        if self._subsample.data.labels is not None or self._candidates.is_ordered:
            return found
        if any(part.has_prior for part in model.parts):
            return found
        order = order_in_time(posteriors, self._subsample.rows)
        if kept := self._given.keys() - self._due:
            moved = reordered(model, found | {name: self._given[name] for name in kept}, order)
            if not all(np.array_equal(moved[name], self._given[name]) for name in kept):
                return found
        return reordered(model, found, order)


def _require_valid(model: Model, subsample: Subsample, data: Sequences) -> None:
    """Have the core check the frames, by scoring them under one state that accepts all."""
    emissions, frames = model.emissions, subsample.data.frames
    neutral = emissions.neutral(frames[:0], 1)
    one_state = Model(1, Start(), Transitions(), emissions, np.dtype(np.float64))
    chain = {"startprob": np.ones(1), "transmat": np.ones((1, 1))}
    order = subsample.rows.argsort(kind="stable")  # so that an error names the earliest
    with rows_numbered(subsample.rows[order]):
        Prepared(one_state, neutral | chain).score(Sequences(frames[order]))
    outputs = emissions.outputs
    if np.isnan(outputs(frames)).all() and not count_observed(outputs(data.frames)):
        raise ValueError("X has only missing values")
