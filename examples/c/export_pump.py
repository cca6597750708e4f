"""Train a model of a pump on simulated readings, and export it for decode_stream.c.

Writes pump.h, new readings to readings.txt, and the states that Python decodes to expected.txt.
"""

from pathlib import Path

import numpy as np

from elmark import hmm

LAG = 5  # as in decode_stream.c
STATES = np.array(["idle", "running", "cavitating"])
CURRENT_AND_VIBRATION = np.array([[0.5, 0.2], [4.0, 1.0], [3.0, 2.5]])


def simulate(n_spells: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy readings, and the state behind each."""
    states = rng.integers(len(STATES), size=n_spells).repeat(rng.geometric(0.05, n_spells))
    return rng.normal(CURRENT_AND_VIBRATION[states], 0.8), STATES[states]


def main() -> None:
    """Write the three files to the current folder."""
    rng = np.random.default_rng(0)
    readings, states = simulate(200, rng)
    model = hmm.GaussianHMM(len(STATES), random_state=0).fit(readings, states=states)
    model.export_c("pump.h", "pump")

    readings, _ = simulate(50, rng)
    np.savetxt("readings.txt", readings)
    stream = model.stream(LAG)
    decoded = [*stream.push(readings).states, *stream.finish()]
    Path("expected.txt").write_text("".join(f"{state}\n" for state in decoded))


if __name__ == "__main__":
    main()
