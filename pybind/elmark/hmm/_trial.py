"""A guess at a model's parameters, which EM tries out on an excerpt of the data."""

from typing import TYPE_CHECKING

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.engine import Engine
from elmark.hmm._em import iterate
from elmark.hmm._excerpt import Excerpt
from elmark.hmm._monitor import ConvergenceMonitor

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

_TOL_PER_FRAME, _TOL_PER_PARAMETER = 1e-4, 2e-3
_MOST_STEPS = 40
_STEPS_TO_SET_A_PACE, _LOOK_AHEAD = 4, 20
# The share of the guess in a trial's result. EM would never revive what an excerpt has led it
# to set to zero, and seldom a step between states that it has made very rare.
_GUESS_SHARE, _GUESS_SHARE_OF_STEPS = 1e-3, 0.2


class Trial:
    """One guess, on a copy of the model."""

    merit = -np.inf
    """The latest log-likelihood, less what is owed to a floor."""

    def __init__(
        self,
        model: "BuiltinHMM",
        excerpt: Excerpt,
        guess: dict[str, Doubles],
        *,
        holds_steps: bool = False,
    ) -> None:
        self._guess, self._excerpt, self.holds_steps = guess, excerpt, holds_steps
        self.model = model = model._twin()
        # Stages are added to the winner, as a window may cut one short.
        model.n_stages, model.training = None, "baum-welch"
        if excerpt.is_cut:
            model.params = model.params.replace("s", "")
            model._start_chain("s")
        if holds_steps:
            model.params = model.params.replace("t", "")
        model._assign(guess)
        model._transitions().complete(model)
        n_parameters = sum(value.size for code, value in guess.items() if code in model.params)
        tol = max(_TOL_PER_FRAME * len(excerpt.data), _TOL_PER_PARAMETER * n_parameters)
        self._monitor = ConvergenceMonitor(tol, _MOST_STEPS)
        self._steps = iterate(model, excerpt.data, self._monitor, n_plain=0)

    @property
    def n_steps(self) -> int:
        """The number of steps taken."""
        return self._monitor.iter

    def advance(self, n_steps: int = _MOST_STEPS, to_beat: float = -np.inf) -> None:
        """Go on until `n_steps` are done in all, or the gains have become small.

        Give up once the latest pace would take too long to bring the merit `to_beat`.
        """
        history, stats = self._monitor.history, None
        for stats in self._steps:  # noqa: B007
            if len(history) >= n_steps:
                break
            if len(history) >= _STEPS_TO_SET_A_PACE:
                pace = (history[-1] - history[-3]) / 2
                if history[-1] + pace * _LOOK_AHEAD < to_beat:
                    break
        if stats is not None:
            self.merit = history[-1] - self.model._unearned_log_prob(stats)

    def parameters(self) -> dict[str, Doubles]:
        """Return the parameters reached, by letter, of those that were guessed."""
        reached = {}
        for code, guess in self._guess.items():
            value = getattr(self.model, self.model._PARAMETERS[code])
            is_rough = code == "t" and not self._excerpt.is_whole
            share = _GUESS_SHARE_OF_STEPS if is_rough else _GUESS_SHARE
            reached[code] = value + share * (guess - value)
        return reached

    def engine(self) -> Engine:
        """Return the model with `parameters`, for inference on any of the data."""
        model = self.model._twin()
        model._assign(self.parameters())
        return model._engine(model._emissions())

    def best_path(self) -> tuple[float, IntArray]:
        """Return the most probable states of the excerpt, after their log probability."""
        return self.model._engine(self.model._emissions()).viterbi(self._excerpt.data)

    def drawn_path(self, rng: np.random.Generator) -> IntArray:
        """Return states of the excerpt, drawn from their posterior."""
        engine = self.model._engine(self.model._emissions())
        return engine.sample_path(self._excerpt.data, rng.bit_generator.random_raw())[1]
