"""Plain references for hidden semi-Markov models, and data from one."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from elmark._core.engine import Engine
from elmark._core.parameters import DurationKind, Durations, Emissions

FAMILIES = ["poisson", "negative-binomial", "table"]


class Chain(NamedTuple):
    start: np.ndarray
    jumps: np.ndarray
    family: str
    parameters: np.ndarray
    limit: int = 0

    def engine(self, n_counted=0, dtype=np.float64):
        kind = DurationKind[self.family.upper().replace("-", "_")]
        limit = self.parameters.shape[1] if self.family == "table" else self.limit
        durations = Durations(kind, self.parameters, limit, n_counted)
        return Engine(self.start, self.jumps, Emissions(), None, dtype, durations)

    @np.errstate(divide="ignore")
    def logs(self, count):
        """log P(duration = d) and log P(duration >= d), for d from 1 to `count`."""
        k, first = np.arange(count + 5000), self.parameters[:, :1]
        if self.family == "table":
            hazards = self.parameters[:, np.minimum(k, self.parameters.shape[1] - 1)]
            lasts = np.cumsum(np.log1p(-np.insert(hazards[:, :-1], 0, 0, axis=1)), axis=1)
            ends = lasts + np.log(hazards)
        else:
            shape = self.parameters[:, -1:]
            if self.family == "poisson":
                ends = stats.poisson.logpmf(k, first - 1)
            else:
                ends = stats.nbinom.logpmf(k, shape, shape / (shape + first - 1))
            if self.limit:
                ends[:, self.limit :] = -np.inf
                ends -= logsumexp(ends, axis=1, keepdims=True)
            lasts = np.logaddexp.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
        for state in np.flatnonzero(self.jumps.diagonal()):
            ends[state], lasts[state] = -np.inf, 0
        return ends[:, :count], lasts[:, :count]


def random_chain(rng, family, n=3, scale=3.0, limit=0):
    jumps = rng.dirichlet(np.ones(n), n) * (1 - np.eye(n))
    parameters = 1 + scale * rng.uniform(0.2, 1, (n, 1))
    if family == "negative-binomial":
        parameters = np.column_stack([parameters, np.geomspace(0.4, 6, n)])
    elif family == "table":
        parameters = rng.uniform(0.1, 1, (n, int(scale))) / scale * 2
        if limit:
            parameters[:, -1] = 1
    start = rng.dirichlet(np.ones(n))
    return Chain(start, jumps / jumps.sum(axis=1, keepdims=True), family, parameters, limit)


def runs(path):
    return [(state, len(list(run))) for state, run in itertools.groupby(path)]


@np.errstate(divide="ignore")
def path_scores(chain, loglik, paths):
    ends, lasts = chain.logs(len(loglik))
    scores = []
    for path in paths:
        segments = runs(path)
        score = np.log(chain.start[path[0]]) + loglik[np.arange(len(path)), path].sum()
        for (state, length), (following, _) in itertools.pairwise(segments):
            score += ends[state, length - 1] + np.log(chain.jumps[state, following])
        scores.append(score + lasts[segments[-1][0], segments[-1][1] - 1])
    return np.array(scores)


def every_path(n_states, n_frames):
    return np.array(list(itertools.product(range(n_states), repeat=n_frames)))


@np.errstate(divide="ignore", under="ignore")
def log_domain(chain, loglik):
    """The score, the best path's score and the posteriors, over all segments and with no sums
    subtracted.
    """
    (n_frames, n), jumps = loglik.shape, np.log(chain.jumps)
    ends, lasts = (table.T for table in chain.logs(n_frames))

    def segments_from(s):
        durations = np.vstack([ends[: n_frames - s - 1], lasts[n_frames - s - 1]])
        return loglik[s:].cumsum(axis=0) + durations

    total = np.logaddexp.reduce
    entering, ending = np.empty((n_frames, n)), np.full((n_frames, n), -np.inf)
    for s in range(n_frames):
        entering[s] = total(ending[s - 1, :, None] + jumps) if s else np.log(chain.start)
        ending[s:] = np.logaddexp(ending[s:], entering[s] + segments_from(s))
    score, after, best = total(ending[-1]), np.zeros((n_frames, n)), np.zeros((n_frames, n))
    posteriors = np.zeros((n_frames, n))
    for s in reversed(range(n_frames)):
        rest, best_rest = segments_from(s) + after[s:], (segments_from(s) + best[s:]).max(axis=0)
        posteriors[s:] += np.exp(entering[s] + rest - score)[::-1].cumsum(axis=0)[::-1]
        if s:
            after[s - 1] = total(jumps + total(rest), axis=1)
            best[s - 1] = (jumps + best_rest).max(axis=1)
    return score, (np.log(chain.start) + best_rest).max(), posteriors


def three_regimes(seed, n_frames=10_000):
    """Means 0, 1 and 2 with unit noise, which last 1 + Poisson(15, 30, 45) frames."""
    rng = np.random.default_rng(seed)
    states = np.cumsum(rng.integers(1, 3, n_frames // 10)) % 3
    path = states.repeat(1 + rng.poisson(15 * (states + 1)))[:n_frames]
    return (path + rng.normal(size=n_frames))[:, None], path


def share_right(means, found, truth):
    return np.mean(np.ravel(means).argsort().argsort()[found] == truth)
