"""One step of EM, and the hooks that an emission family adds its share through."""

from typing import Any, ClassVar

import numpy as np

from elmark._core.arrays import Reals
from elmark._core.engine import Counts, Emissions
from elmark._core.sequences import Sequences
from elmark._core.trainer import MAX_RECOUNTS, Trainer
from elmark._data.blocks import Blocks
from elmark._data.frames import Frames, with_labels
from elmark.hmm import _settings
from elmark.hmm._distributions import has_zeros, support_size
from elmark.hmm._model import CHAIN, LOG_LIKELIHOODS, STEP_HOOKS, Model
from elmark.hmm._transitions import Statistics

# The core's name for the parameter behind each letter of the built-in families.
_FIELDS = {
    "s": "startprob",
    "t": "transmat",
    "c": "covariances",
    "w": "weights",
    "b": "coefficients",
}
_FIELDS |= dict.fromkeys("mel", "means")


class Trainable(Model):
    """A model that EM can improve."""

    _DISTRIBUTIONS: ClassVar[tuple[str, ...]] = tuple(CHAIN.values())
    """The attributes whose rows sum to 1."""

    def _initialize_sufficient_statistics(self) -> Statistics:
        """Return the sums that `_accumulate_sufficient_statistics` adds to."""
        return {}

    def _accumulate_sufficient_statistics(
        self,
        stats: Statistics,
        X: Frames,
        lattice: Reals | None,
        posteriors: Reals,
        fwdlattice: None,
        bwdlattice: None,
    ) -> None:
        """Add one sequence to `stats`, which already has the counts of starts and transitions."""

    def _do_mstep(self, stats: Statistics) -> None:
        """Update the parameters that `params` names."""
        learned = self._learned()
        trainer = self._trainer(stats["counted_emissions"], learned)
        trainer.reestimate(
            stats["counts"]._replace(start=stats["start"], transitions=stats["trans"])
        )
        self._adopt(trainer, learned)
        if "t" in self.params:
            self._transitions().update(self, stats)

    def _learned(self) -> dict[str, str]:
        """Return the attributes that the core estimates, by its names for them."""
        params = (
            self.params if self._transitions().has_closed_form else self.params.replace("t", "")
        )
        return {_FIELDS[code]: name for code, name in self._PARAMETERS.items() if code in params}

    def _has_own_step(self) -> bool:
        return self._overrides(*STEP_HOOKS)

    def _learns_emissions(self) -> bool:
        return not (self._PARAMETERS.keys() - CHAIN).isdisjoint(self.params)

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        """Return the family's priors and floors, as `Trainer` takes them."""
        return {}

    def _trainer(self, emissions: Emissions, learned: dict[str, str]) -> Trainer:
        startprob, transitions, _ = self._chain()
        rules = {} if emissions is LOG_LIKELIHOODS else self._emission_rules(emissions)
        rules["best_path_only"] = self.training == "viterbi"
        for field, value in (("startprob", startprob), ("transmat", transitions)):
            if field in learned:
                name = field + "_prior"
                rules |= _settings.concentrations(getattr(self, name), name, value.shape)
        return Trainer(startprob, transitions, emissions, learned, rules, self._dtype())

    def _arrays(self) -> dict[str, Any]:
        """Return all that `_trainer` reads but the settings, unchecked and by the core's names."""
        arrays = {}
        for code, name in self._PARAMETERS.items():
            arrays[_FIELDS[code]] = self.__dict__[name]
        return arrays

    def _adopt(self, trainer: Trainer, learned: dict[str, str]) -> None:
        """Take copies of the trainer's estimates as the model's parameters."""
        for field, name in learned.items():
            setattr(self, name, trainer.estimates[field].copy())

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        """Return the number of free parameters behind each letter of `params`."""
        n_steps = self._transitions().n_free(self, self._n_allowed("transmat_"))
        return {"s": self._n_free("startprob_"), "t": n_steps}

    def _check_settings(self) -> None:
        _settings.at_least(self.n_components, "n_components", 1)
        _settings.at_least(self.n_iter, "n_iter", 0)
        _settings.at_least(self.n_init, "n_init", 1)
        _settings.one_of(self.training, "training", ("baum-welch", "viterbi"))
        for name in ("params", "init_params"):
            if not isinstance(getattr(self, name), str):
                raise ValueError(f"{name} must be a string of letters, not {getattr(self, name)!r}")
        if self.tol is not None:
            _settings.number(self.tol, "tol")

    def _default_tol(self, n_frames: int) -> float:
        """Return the gain at which EM stops, unless `tol` says."""
        return 1e-7 * n_frames

    def _expect(self, data: Sequences) -> tuple[float, Statistics]:
        """Run the E-step; return the log-likelihood and the statistics."""
        emissions, has_moments = self._emissions(), self._learns_emissions()
        if has_moments and self._has_own_likelihood():
            raise TypeError(
                f"{type(self).__name__} has its own likelihood, so it cannot use the built-in "
                "update of the emissions: derive from BaseHMM, or set params='st'"
            )
        counts, evidence = self._count(emissions, data, has_moments)
        for _ in range(MAX_RECOUNTS if counts.second is not None else 0):
            centres = self._trainer(emissions, self._learned()).better_centres(counts)
            if centres is None:
                break
            emissions = emissions._replace(centres=centres)
            counts, evidence = self._count(emissions, data, has_moments)
        counted = emissions if has_moments else LOG_LIKELIHOODS
        return counts.log_prob, self._statistics(counts, counted, data, evidence)

    def _count(
        self, emissions: Emissions, data: Sequences, moments: bool
    ) -> tuple[Counts, Sequences]:
        """Return the expected counts, and the input that the engine took them from."""
        engine, evidence = self._bind(emissions, data)
        if self.training == "viterbi":
            evidence = with_labels(evidence, engine.viterbi(evidence)[1])
        counts = engine.expected_counts(
            evidence,
            transitions="t" in self.params,
            emissions=moments,
            posteriors=self._overrides("_accumulate_sufficient_statistics"),
        )
        return counts, evidence

    def _statistics(
        self, counts: Counts, emissions: Emissions, data: Sequences, evidence: Sequences
    ) -> Statistics:
        start, transitions = counts.start, self._transitions().steps(counts)
        if (stages := self._stages()) is not None:
            start = start[stages.first]
            transitions = None if transitions is None else stages.fold(transitions)
        stats = self._initialize_sufficient_statistics()
        stats.update(nobs=data.n_sequences, start=start, trans=transitions, counts=counts)
        stats.update(counted_emissions=emissions, emitter_weights=counts.weights)
        if counts.posteriors is not None:
            self._accumulate(stats, data, evidence, counts.posteriors)
        elif isinstance(data, Blocks) and self._overrides("_accumulate_sufficient_statistics"):
            engine: Any = self._bind(self._emissions(), evidence)[0]
            occupancy = np.zeros((1, self.n_components))
            for part, taken, posteriors in engine.each_part(evidence):
                stats["counts"] = counts._replace(posteriors=posteriors)
                self._accumulate(stats, part, taken, posteriors)
                occupancy += posteriors.sum(axis=0)
            stats["counts"] = counts._replace(posteriors=occupancy)
        return stats

    def _accumulate(
        self, stats: Statistics, data: Sequences, evidence: Sequences, posteriors: Reals
    ) -> None:
        for rows in self._spans(data):
            lattice = None if evidence.frames is data.frames else evidence.frames[rows]
            self._accumulate_sufficient_statistics(
                stats, data.frames[rows], lattice, posteriors[rows], None, None
            )

    def _occupancy(self, stats: Statistics) -> Any:
        """Return the expected number of frames in each state, if the E-step has counted them."""
        if (weights := stats["emitter_weights"]) is not None:
            return weights if weights.ndim == 1 else np.add.reduce(weights, 1)
        counts: Counts = stats["counts"]
        if counts.transitions is not None:
            arrivals = np.reshape(stats["trans"].sum(axis=-2), (-1, self.n_components))
            return stats["start"] + np.ravel(arrivals.sum(axis=0))
        return None if counts.posteriors is None else counts.posteriors.sum(axis=0)

    def _unearned_log_prob(self, stats: Statistics) -> float:
        """Return the part of the log-likelihood that is owed to a floor and not to a good fit."""
        return 0.0

    def _n_allowed(self, name: str, distributions: Any = None) -> int:
        """Return how many entries of an attribute, or of its earlier value, may be above zero.

        A zero that EM arrived at was estimated. One that was there from the start is structure.
        """
        size = support_size(getattr(self, name) if distributions is None else distributions)
        fitted_size, free = self.__dict__.get("_fitted_supports", {}).get(name, (None, 0))
        return int(free) if size == fitted_size else size

    def _note_supports(self, start: dict[str, Any]) -> None:
        """Remember which distributions a fit has left with fewer entries than `start` allowed."""
        supports: dict[str, tuple[int, int]] = {}
        for name in self._DISTRIBUTIONS:
            if has_zeros(fitted := getattr(self, name)):
                size, free = support_size(fitted), self._n_allowed(name, start.get(name))
                supports |= {name: (size, free)} if size < free else {}
        self._fitted_supports = supports

    def _n_free(self, name: str) -> int:
        """Return the number of free parameters in an attribute whose rows sum to 1."""
        n_rows = 1 if name == "startprob_" else self.n_components
        return self._n_allowed(name) - n_rows
