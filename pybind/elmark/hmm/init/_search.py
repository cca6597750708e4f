"""The search for a good start, on a bounded subsample of the data.

The core searches among surrogate models. Unless those are the model itself, their best optima
become candidates of the real family, and successive halving picks one.
"""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.blas import one_blas_thread
from elmark._core.errors import RowError, rows_numbered
from elmark._core.sequences import Sequences
from elmark._data.frames import count_observed
from elmark._data.rows import summed
from elmark.distributions._part import Parameters, as_batch, join, take
from elmark.distributions._protocol import Distribution
from elmark.hmm._model import Model
from elmark.hmm.fit._steps import Steps
from elmark.hmm.init._candidates import Candidates
from elmark.hmm.init._halving import best_of
from elmark.hmm.init._numbering import order_in_time, reordered
from elmark.hmm.init._subsample import Subsample, Windows, budget
from elmark.hmm.init._surrogate import Surrogate
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._start import Start

# A batch has at most so many candidates, and so many values in their emissions.
_MOST_CANDIDATES, _MOST_VALUES = 6, 1 << 19
_LEAST_CORNER = 0.2  # the odds against the likeliest first state, from which another is tried
_SHAKY_BLEND = 0.5  # keeps a cluster of one or two frames alive
_MOST_SUBSAMPLES = 5
_ALIKE = 0.2  # paths are, if they differ in this share of a state's frames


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

    Without `search` they come from one partition. A later `restart` also tries optima that lag.
    """
    # Stages are added to the winner, as a window may cut one short.
    unstaged = model.transitions.unstaged
    plain = model if unstaged is model.transitions else replace(model, transitions=unstaged)
    windows = Windows(data, budget(model, data), model.emissions.frames_per_clue)
    subsample = windows.subsample(chosen := windows.spread(rng))
    one_state = model.emissions.neutral(subsample.data.frames[:0], 1)
    _require_valid(model.emissions, one_state, subsample, data)
    size = model.n_states * sum(values.size for values in one_state.values())
    first = _Search(plain, given, due, subsample, min(_MOST_VALUES // size, _MOST_CANDIDATES), rng)
    found = None
    if next(iter(model.emissions.constraints)) not in due:
        return first.all_alike()
    is_supervised = data.labels is not None and summed(np.min, min, [data.labels]) >= 0
    if search and first.is_open and not is_supervised:
        # If known states and a given chain conflict, EM will say where in the whole data.
        with suppress(RowError):
            if subsample.is_whole:
                found = first.finished(*first.best(is_restart=restart > 0))
            else:
                found = first.checked(first.best(is_restart=restart > 0)[0], windows, chosen)
    found = found or first.guess()
    if "transmat" in due:
        found |= model.transitions.from_unstaged(found)
    return {name: found[name] for name in due}


class _Search:
    """A search on one subsample, with up to `width` candidates. A winner is a batch of one."""

    def __init__(
        self,
        model: Model,
        given: Parameters,
        due: Set[str],
        subsample: Subsample,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        self._candidates = Candidates(model, given, due, subsample, rng)
        self._surrogate = Surrogate(model, subsample, rng)
        self._model, self._given, self._due, self._subsample = model, given, due, subsample
        self._rng = rng
        self._width = width
        self.is_open = self._width > 1 and model.emissions.n_clusters(model.n_states) > 1
        self.is_open &= not self._surrogate.are_few

    @cached_property
    def _steps(self) -> Steps:
        model, subsample = self._model, self._subsample
        subsample = subsample if self._candidates.is_ordered else subsample.in_pieces()
        # With one sequence the start runs to a corner, and cannot come back.
        is_held = subsample.is_cut or subsample.data.n_sequences == 1
        learned = model.learned - {"startprob"} if is_held else model.learned
        return Steps(replace(model, learned=learned), subsample.data)

    def all_alike(self) -> Parameters:
        """Return what is due where given parameters already tell the states apart."""
        labels = np.arange(len(self._subsample.data)) % self._model.n_states
        made = take(self._candidates.of(labels[None]), 0)
        return {name: self._given.get(name, made[name]) for name in self._due}

    def guess(self) -> Parameters:
        """Return the candidate that does least harm where it cannot be tried out."""
        surrogate, is_known = self._surrogate, self._subsample.data.labels is not None
        if self._candidates.is_ordered and not is_known:
            labels = surrogate.segments()
        elif self._model.emissions.frames_are_symbols and surrogate.is_possible and not is_known:
            labels = surrogate.optima(1).states[0].argmax(axis=1)
        else:
            labels = surrogate.clusters()
        make, is_shaky = self._candidates.of, surrogate.are_few and not is_known
        found = take(make(labels[None], _SHAKY_BLEND) if is_shaky else make(labels[None]), 0)
        shares = np.eye(self._model.n_states, dtype=bool)[labels]
        return self._numbered(found, shares.astype(np.float32))

    def best(self, *rivals: Parameters, is_restart: bool = False) -> tuple[Parameters, Reals]:
        """Return the winner among new candidates and `rivals`, and its posteriors."""
        surrogate, candidates, batches = self._surrogate, self._candidates, [*rivals]
        others = [surrogate.segments()] if candidates.is_ordered else []
        if self._subsample.data.labels is not None:
            others.append(surrogate.clusters())
        elif not surrogate.is_possible:
            others.extend(surrogate.partitions())
        if surrogate.is_possible:
            most = 1 if self._is_exact() else self._width
            optima = surrogate.optima(most, has_lag=not is_restart)
            batches.append(candidates.near(optima))
            if len(optima.steps) == 1 and not (rivals or others):
                return self._revived(batches[0]), optima.states[0]
        if others:
            batches.append(candidates.of(np.stack(others)))
        winner = best_of(self._steps, join(batches))
        return self._revived(winner), self._posteriors(winner)

    def _is_exact(self) -> bool:
        """Tell whether the surrogate is the model itself, so that its best needs no race."""
        model = self._model
        return (
            self._surrogate.features.are_exact
            and type(model.transitions) is Transitions
            and model.learned.intersection(self._due) >= {"transmat", *model.emissions.constraints}
            and self._subsample.data.labels is None
            and not any(part.has_prior for part in model.parts)
        )

    def _posteriors(self, winner: Parameters) -> Reals:
        engine, evidence = self._steps.prepared(winner).on(self._steps.data)
        return engine.posteriors(evidence)[1]

    def _revived(self, winner: Parameters) -> Parameters:
        """Leave room for what the subsample does not show."""
        if self._subsample.is_whole:
            return winner
        winner = self._candidates.off_the_edges(winner)
        share = 1 / (len(self._subsample.data) + 1)
        for name in self._due & {"startprob", "transmat"}:
            winner[name] = winner[name] + share * (1 / self._model.n_states - winner[name])
        return winner

    @one_blas_thread()
    def checked(self, winner: Parameters, windows: Windows, chosen: IntArray) -> Parameters:
        """Finish the winner, or a better one if other windows than the `chosen` show a regime."""
        scores = windows.scores(self._steps.prepared(winner))
        if not len(odd := windows.unlike(chosen, scores)):
            return self.finished(winner, self._posteriors(winner))
        wider = self._on(windows.subsample(np.union1d(chosen, odd)))
        rival = wider.best(winner)[0]
        if (rival_scores := windows.scores(self._steps.prepared(rival))).sum() > scores.sum():
            winner, scores = rival, rival_scores
        winner = self._best_of_subsamples(winner, windows, scores)
        return wider.finished(winner, wider._posteriors(winner))

    def _best_of_subsamples(
        self, winner: Parameters, windows: Windows, scores: Doubles
    ) -> Parameters:
        """Search more subsamples unless the next agrees, and judge on all the data, as CLARA does.

        Each shows a rare state too seldom to tell which of several close optima is the best.
        """
        winners = [winner]
        while len(winners) < min(_MOST_SUBSAMPLES, self._width):
            other = self._on(windows.subsample(windows.informative(scores, self._rng)))
            winners.append(other.best()[0])
            paths = np.stack([other._posteriors(each).argmax(axis=1) for each in winners])
            alike = first_alike(paths, self._model.n_states)
            if not alike.any():
                return winner
        unique = [winners[index] for index in np.unique(alike)]
        return self._revived(best_of(Steps(self._steps.model, windows.data), join(unique)))

    def _on(self, subsample: Subsample) -> "_Search":
        return _Search(self._model, self._given, self._due, subsample, self._width, self._rng)

    def finished(self, winner: Parameters, posteriors: Reals) -> Parameters:
        """Return the winner with its start in the best corner, and its states in order."""
        model, data = self._model, self._subsample.data
        is_free = "startprob" in self._due & model.learned and not model.start.has_prior
        if is_free and not self._subsample.is_cut:
            starts = np.add.reduce(posteriors[np.asarray(data.offsets)[:-1]], 0, np.float64)[None]
            if data.n_sequences == 1:
                (corners,) = (starts[0] > _LEAST_CORNER * starts.max()).nonzero()
                starts = np.eye(model.n_states)[corners] if len(corners) <= self._width else starts
                winner = as_batch(take(winner, 0), len(starts))
            starts += 1e-6 if self._subsample.is_whole else 1 / model.n_states
            winner["startprob"] = starts / np.add.reduce(starts, 1, keepdims=True)
            winner = best_of(self._steps, winner) if len(starts) > 1 else winner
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


def first_alike(paths: IntArray, n_states: int) -> IntArray:
    """Return for each path the first that is like it, however their states are numbered."""
    members = paths[:, None] == np.arange(n_states)[:, None]
    rows = members.reshape(-1, paths.shape[1]).astype(np.float32)
    shared = (rows @ rows.T).reshape(members.shape[:2] * 2).max(axis=1).sum(axis=-1)
    is_alike = np.minimum(shared, shared.T) >= (1 - _ALIKE / n_states) * paths.shape[1]
    return np.asarray(is_alike.argmax(axis=1))


def _require_valid(
    emissions: Distribution, neutral: Parameters, subsample: Subsample, data: Sequences
) -> None:
    """Have the core check the frames, under one `neutral` state that accepts all."""
    model = Model(1, Start(), Transitions(), emissions, np.dtype(np.float64))
    batch = as_batch(neutral) | {"startprob": np.ones((1, 1)), "transmat": np.ones((1, 1, 1))}
    frames, rows = subsample.data.frames, subsample.rows
    try:
        Steps(model, Sequences(frames)).expect(batch)
    except RowError:
        order = rows.argsort(kind="stable")  # so that the error names the earliest
        with rows_numbered(rows[order]):
            Steps(model, Sequences(frames[order])).expect(batch)
        raise
    outputs = emissions.outputs
    if np.isnan(outputs(frames)).all() and not count_observed(outputs(data.frames)):
        raise ValueError("X has only missing values")
