"""Times elmark beside its peers, once their answers agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness import best_time

Calls = Mapping[str, Callable[[], Any]]

SLOW_SECONDS = 0.1  # a call this long is timed twice, or once if quick; others five times


@dataclass(frozen=True)
class Result:
    """The seconds that each contender took."""

    ours: float
    peers: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        """The peer to beat."""
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        """How many times faster elmark is than the fastest peer."""
        return self.peers[self.fastest_peer] / self.ours


def require_agreement(name: str, ours: Any, theirs: Any) -> None:
    """Stop the benchmark unless two answers are the same. Paths may break a few ties apart."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.dtype.kind == "i":
        agree = np.mean(ours != theirs) <= 0.01
    else:
        agree = np.allclose(ours, theirs, rtol=1e-8, atol=1e-6)
    if not agree:
        raise SystemExit(f"elmark and {name} disagree")


def _seconds(call: Callable[[], Any], quick: bool) -> float:
    first = best_time(call, 1)
    if quick and first > SLOW_SECONDS:
        return first
    return min(first, best_time(call, 1 if first > SLOW_SECONDS else 4, pause=False))


def race(
    ours: Callable[[], Any], peers: Calls, *, random: bool = False, quick: bool = False
) -> Result:
    """Check that the peers' answers are ours, unless they are `random`, and time them all."""
    answer = ours()
    for name, call in peers.items():
        theirs = call()  # compiles it, too
        if not random:
            require_agreement(name, answer, theirs)
    seconds = _seconds(ours, quick)
    return Result(seconds, {name: _seconds(call, quick) for name, call in peers.items()})


def cell(result: Result, unit: float) -> str:
    """Return our time, the fastest peer's time and initial, and the ratio."""
    ours, theirs = (float(f"{s / unit:.3g}") for s in (result.ours, min(result.peers.values())))
    return f"{ours:g} / {theirs:g} {result.fastest_peer[0]}: {result.ratio:.1f}x"
