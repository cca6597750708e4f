"""Alignment beside its peers, on one thread. Run ``python -m benchmarks.alignment``.

It needs torch, and hirschberg-viterbi and monotonic-alignment-search, installed with --no-deps.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import hirschberg_viterbi
import numpy as np
import torch
from monotonic_alignment_search import maximum_path
from numpy.testing import assert_allclose

import elmark
from benchmarks.harness import Table, best_time, compiled_c, machine
from elmark import align, trellis

Calls = tuple[Callable[[], Any], dict[str, Callable[[], Any]]]
"""elmark's call and the peers', whose answers have been found to agree."""


def _log_probs(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).log_softmax(-1)


def _labels(n_classes: int, *shape: int) -> torch.Tensor:
    return torch.randint(1, n_classes, shape, generator=torch.Generator().manual_seed(0)).int()


def _forced(n_frames: int, n_labels: int, n_classes: int) -> Calls:
    problem = _log_probs(1, n_frames, n_classes), _labels(n_classes, 1, n_labels)
    arrays = [tensor[0].numpy() for tensor in problem]
    peers = {
        f"hirschberg-viterbi, {name}": partial(getattr(hirschberg_viterbi, name), *problem)
        for name in ("viterbi", "hirschberg_viterbi")
    }
    for peer in peers.values():
        score = arrays[0][range(n_frames), peer()[0].ravel()].sum(dtype=float)
        assert_allclose(align.forced(*arrays)[0], score, rtol=1e-5)
    return lambda: align.forced(*arrays), peers


def _monotonic(count: int, n_frames: int, n_tokens: int) -> Calls:
    values = _log_probs(count, n_tokens, n_frames)
    mask, scores = torch.ones_like(values), values.numpy().swapaxes(1, 2)
    best = (maximum_path(values, mask) * values).sum((1, 2))
    assert_allclose(align.monotonic(scores)[0], best, rtol=1e-5)
    peers = {"monotonic-alignment-search": lambda: maximum_path(values, mask)}
    return lambda: align.monotonic(scores), peers


def _bar_model(n_beats: int, intervals: Any) -> tuple[Any, ...]:
    """Return the edges and the columns of the bar pointer model of Krebs, Böck and Widmer (2015).

    Each beat has a chain for each tempo, and the tempo can change from one beat to the next.
    """
    lengths = np.tile(intervals, n_beats)
    tails = np.cumsum(lengths) - 1
    heads = tails + 1 - lengths
    inner = np.setdiff1d(np.arange(tails[-1]), tails)
    changes = np.exp(-100 * np.abs(intervals / intervals[:, None] - 1))
    changes[changes <= np.spacing(1)] = 0
    changes = np.kron(np.roll(np.eye(n_beats), 1, 1), changes / changes.sum(1, keepdims=True))
    before, after = changes.nonzero()
    line = np.repeat(np.arange(len(lengths)), lengths)
    on_beat = (np.arange(len(line)) - heads[line]) / lengths[line] < 1 / 16
    return (
        np.r_[inner, tails[before]],
        np.r_[inner + 1, heads[after]],
        np.r_[np.zeros(len(inner)), np.log(changes[before, after])],
        on_beat * (1 + (line < len(intervals))),
    )


def _tempo(n_frames: int, n_beats: int, intervals: Any) -> Calls:
    sources, targets, weights, columns = _bar_model(n_beats, intervals)
    n, scores = len(columns), _log_probs(n_frames, 3).double().numpy()
    graph = trellis.Graph(np.zeros(n), (sources, targets, weights), columns=columns)
    loop = compiled_c(Path(__file__).with_name("edge_viterbi.c")).edge_viterbi
    loop.restype, loop.argtypes = ctypes.c_double, [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 8
    order = targets.argsort(kind="stable")
    starts = targets[order].searchsorted(np.arange(n + 1))
    model = np.uint32(starts), np.uint32(sources[order]), weights[order], np.uint32(columns)

    def peer() -> Any:
        room = np.empty(2 * n), np.empty((n_frames, n), np.uint32), np.empty(n_frames, np.int64)
        return loop(n, n_frames, 3, *(array.ctypes.data for array in (*model, scores, *room)))

    assert_allclose(graph.viterbi(scores)[0], peer(), rtol=1e-12)
    return lambda: graph.viterbi(scores), {"a compiled loop over the edges": peer}


_TEMPI = np.unique(np.geomspace(28, 109, 65).round().astype(int))
_WORK: dict[str, Callable[[], Calls]] = {
    "forced: 15,000 frames, 4,000 labels, 32 classes": lambda: _forced(15_000, 4000, 32),
    "forced: 1,500 frames, 400 labels, 32 classes": lambda: _forced(1500, 400, 32),
    "forced: 3,000 frames, 300 labels, 5,000 classes": lambda: _forced(3000, 300, 5000),
    "forced: 150 frames, 30 labels, 29 classes": lambda: _forced(150, 30, 29),
    "monotonic: 32 x 800 frames, 150 tokens": lambda: _monotonic(32, 800, 150),
    "tempo: 3,000 frames, 4 beats, 60 tempi": lambda: _tempo(3000, 4, _TEMPI),
    "tempo: 10,000 frames, 3 beats, 41 tempi": lambda: _tempo(10_000, 3, np.arange(14, 55)),
}


def main() -> None:
    """Print each time beside that of the fastest peer."""
    elmark.set_num_threads(1)
    torch.set_num_threads(1)
    print(machine(["torch", "hirschberg-viterbi", "monotonic-alignment-search"]))
    table = Table("ms", "elmark", "peer", "ratio", "fastest peer".ljust(38), first_width=48)
    for label, prepare in _WORK.items():
        call, peers = prepare()
        ours = best_time(call, 5, pause=False)
        theirs, name = min((best_time(peer, pause=False), name) for name, peer in peers.items())
        table.row(label, 1e3 * ours, 1e3 * theirs, theirs / ours, name)


if __name__ == "__main__":
    main()
