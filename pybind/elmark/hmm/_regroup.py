"""Split-and-merge moves, which take EM out of its commonest poor optimum.

There, two states share one regime while another covers two. No small step mends that, so the
first two are merged and the freed state takes half of the third.
"""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from elmark._engine import Doubles, Path
from elmark.hmm._guesses import Guesser, count_steps
from elmark.hmm._kmeans import subdivide, sums_by_label

# A move that is expected to lose more nats than this for each merged frame is not worth a trial.
_HOPELESS_LOSS = 0.5
_BLOCK_FRAMES = 4096


class Moves:
    """The ways to regroup a path, ranked by their estimated gain in log-likelihood."""

    def __init__(self, guesser: Guesser, states: Path) -> None:
        n = guesser.model.n_components
        self._guesser, self._states = guesser, states
        self._sizes = np.bincount(states, minlength=n)
        fits = _fits(guesser, states, n)
        self._own = fits.diagonal()
        # The loss of a merge; exact for two normal distributions of the same variance.
        handed_over = np.maximum(self._own[:, None] - fits, 1e-9)
        self._losses = handed_over * handed_over.T / (handed_over + handed_over.T)
        if guesser.has_mixtures:
            # With Gaussians to spare, a mixture holds both states and only has to choose.
            choosing = -_log_prob_of_choices(self._sizes[:, None], self._sizes)
            self._losses = np.minimum(self._losses, choosing)
        # A merge also saves saying which of the two comes next.
        for counts in count_steps(states, n):
            self._losses += _log_prob_of_choices(counts[:, None], counts)
        self._losses[np.tril_indices(n)] = np.inf

    def best(self, points: Doubles, *, several: bool, skip: int) -> Path | None:
        """Return the path after the best move but `skip` that splits by `points`, if it promises.

        With `several`, every further move on other states that is expected to gain is made too.
        """
        n = len(self._sizes)
        halves = subdivide(points, self._states, 2, self._guesser.rng)
        gains = _fits(self._guesser, halves, 2 * n).diagonal().reshape(n, 2).sum(axis=1)
        steps = count_steps(halves, 2 * n)
        gains += _log_prob_of_choices(steps[:, ::2], steps[:, 1::2]).sum(axis=0) - self._own
        states, losses, n_made = self._states.copy(), self._losses.copy(), 0
        while several or not n_made:
            kept, freed = np.unravel_index(losses.argmin(), losses.shape)
            others = gains.copy()
            others[[kept, freed]] = -np.inf
            divided = np.argsort(-others, kind="stable")[0 if n_made else min(skip, n - 3)]
            allowance = 0 if n_made else _HOPELESS_LOSS * (self._sizes[kept] + self._sizes[freed])
            if not others[divided] + allowance > losses[kept, freed]:
                break
            states[self._states == freed] = kept
            states[halves == 2 * divided + 1] = freed
            moved = [kept, freed, divided]
            gains[moved], losses[moved], losses[:, moved] = -np.inf, np.inf, np.inf
            n_made += 1
        return states if n_made else None


def _fits(guesser: Guesser, groups: Path, n_groups: int) -> Doubles:
    """Return the log-likelihood of the frames of group i under emissions fitted to group j."""
    frames, model = guesser.excerpt.data.frames, copy.copy(guesser.model)
    model.n_components = n_groups
    model._assign(model._guess_emissions(frames, groups, guesser.rng, broad=False))
    fits = np.zeros((n_groups, n_groups))
    for start in range(0, len(frames), _BLOCK_FRAMES):
        rows = slice(start, start + _BLOCK_FRAMES)
        fits += sums_by_label(model._built_in_log_likelihood(frames[rows]), groups[rows], n_groups)
    return fits


def _log_prob_of_choices(first: NDArray[Any], second: NDArray[Any]) -> Doubles:
    """Return the log probability of a series of choices between two things, from their counts."""
    both = first + second
    return np.asarray(xlogy(first, first) + xlogy(second, second) - xlogy(both, both))
