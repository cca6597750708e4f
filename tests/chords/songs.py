"""Synthetic songs, as sound and as chroma."""

import numpy as np

from elmark import chords

PROGRESSION = {
    "C:maj": (48, 60, 64, 67),
    "A:min": (45, 60, 64, 69),
    "F:maj": (41, 60, 65, 69),
    "G:maj": (43, 59, 62, 67),
}
LABELS = [(2.0 * bar, 2.0 * bar + 2, label) for bar, label in enumerate(PROGRESSION)]


def sound(rate=22050, cents=0):
    """Two seconds of each chord, on a decaying tone of six partials."""
    t = np.arange(2 * rate, dtype=np.float32) / rate
    bars = []
    for notes in PROGRESSION.values():
        pitches = 440 * 2 ** ((np.array(notes) - 69 + cents / 100) / 12)
        partials = [(k * float(hertz), 0.6**k) for hertz in pitches for k in range(1, 7)]
        bars.append(sum(a * np.sin(2 * np.pi * f * t) for f, a in partials) * np.exp(-t) / 8)
    return np.concatenate(bars)


def chroma(seed=0):
    rng, bars = np.random.default_rng(seed), []
    for bass, *treble in PROGRESSION.values():
        row = np.zeros(24)
        row[(bass - 9) % 12] = row[12 + (np.array(treble) - 9) % 12] = 2
        bars.append(row + rng.exponential(0.2, (round(2 / chords.FRAME_SECONDS), 24)))
    return np.vstack(bars)


def assert_is_the_progression(segments):
    found = [segment for segment in segments if segment[1] - segment[0] > 0.35]
    assert [label for *_, label in found] == list(PROGRESSION)
    assert np.allclose([start for start, *_ in found[1:]], [2, 4, 6], atol=0.2)
