"""Export models, run each on an emulated Cortex-M4, and compare its labels with Python's.

Usage: run.py PREFIX, where the library was installed with .ci/cross/cortex-m4.ini.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark import ELMClassifier, hmm
from elmark import distributions as dist
from elmark.hybrid import HybridHMM

Array = NDArray[Any]

HERE = Path(__file__).resolve().parent
PROCESSOR = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
LINKING = ["--specs=nano.specs", "-nostartfiles", "-Wl,--gc-sections", f"-T{HERE / 'board.ld'}"]
EMULATOR = ["qemu-system-arm", "-machine", "mps2-an386", "-nographic", "-semihosting", "-kernel"]
VITERBI, MAP = "-DDECODER=elmark_hmm_viterbi", "-DDECODER=elmark_hmm_map_path"
MOST_FLASH = 100_000


def run(model: Any, X: Array, mode: str, folder: Path, prefix: Path) -> tuple[list[str], int]:
    """Return the labels that the board prints, and the bytes of flash that its program takes."""
    model.export_c(folder / "model.h", "model")
    values = ", ".join(f"{value.hex()}f" for value in X.ravel().tolist())
    (folder / "frames.h").write_text(f"static const float frames[] = {{{values}}};\n")
    program = folder / "program"
    sources = [HERE / "main.c", HERE / "board.c", f"-I{folder}", f"-I{prefix / 'include'}"]
    libraries = [f"-L{prefix / 'lib'}", "-lelmark", "-lm"]
    compiler = ["arm-none-eabi-gcc", *PROCESSOR, "-Os", "-Wall", "-Werror", mode]
    subprocess.run([*compiler, *sources, *LINKING, *libraries, "-o", program], check=True)
    text, data = subprocess.check_output(["arm-none-eabi-size", program]).split()[6:8]
    board = subprocess.run(
        [*EMULATOR, program], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    if board.returncode:
        sys.exit(f"the board failed: {board.stderr}")
    return board.stderr.split(), int(text) + int(data)


def cases() -> Iterator[tuple[str, Any, Array, str, Array]]:
    """Yield a title, a fitted model, new frames, how C decodes them, and Python's labels."""
    rng = np.random.default_rng(0)
    is_open = rng.integers(2, size=230).repeat(10)
    light = rng.gamma(4 + 4 * is_open).astype(np.float32)[:, None]
    seen, labels, new = light[:2000], np.array(["shut", "open"])[is_open[:2000]], light[2000:]
    gaussian = hmm.GaussianHMM(2).fit(seen, states=labels)
    yield "Gaussian, Viterbi", gaussian, new, VITERBI, gaussian.predict(new)
    yield "Gaussian, posteriors", gaussian, new, MAP, gaussian.decode(new, algorithm="map")[1]
    for title, model in {
        "Gaussian in float32": hmm.GaussianHMM(2, precision="single"),
        "Gamma": hmm.HMM(2, dist.Gamma()),
        "Gaussian with durations": hmm.GaussianHMM(2, durations="poisson"),
    }.items():
        yield f"{title}, Viterbi", model.fit(seen, states=labels), new, VITERBI, model.predict(new)
    hybrid = HybridHMM(ELMClassifier(30, random_state=0), context=2).fit(seen, labels)
    yield "Hybrid of 30 neurons, Viterbi", hybrid, new, "-DHYBRID", hybrid.predict(new)


def main() -> None:
    """Print the flash that each case takes. The first must stay below MOST_FLASH."""
    with tempfile.TemporaryDirectory() as folder:
        for index, (title, model, X, mode, expected) in enumerate(cases()):
            labels, flash = run(model, X, mode, Path(folder), Path(sys.argv[1]))
            print(f"{title}: {flash:,} bytes of flash")
            if labels != expected.tolist() or len(set(labels)) < 2:
                sys.exit("the board's labels are not Python's")
            if index == 0 and flash >= MOST_FLASH:
                sys.exit(f"that is not below {MOST_FLASH:,}")


if __name__ == "__main__":
    main()
