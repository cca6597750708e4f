"""Seeded damage to each kind of file that elmark parses. ELMARK_FUZZ_ROUNDS makes the run longer.

A reader may accept such a file or raise ValueError. It may not crash, raise anything else, or take
memory out of proportion to the file.
"""

import contextlib
import gzip
import json
import os
import pickle
import random
import struct
import tracemalloc
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
from saved_models import CASES, CHORDS

import elmark
from elmark import chords

ROUNDS = int(os.environ.get("ELMARK_FUZZ_ROUNDS", "20"))
FILES = [
    path
    for folder in ("version_1", "release_0.2.0")
    for path in sorted(Path(__file__).with_name(folder).glob("*.elmark"))
    if "unfitted" not in path.stem  # these have no arrays to damage
]
HEADER = struct.Struct("<8sIQQ")
STRANGE = [None, True, -1, 0, 1, 3, 10**9, 2**63, 10**30, 0.5, np.nan, np.inf, "", "lin", "<f4"]
TOKENS = [b"\n", b"\r", b"\t", b",", b";", b'"', b"\0", b"-", b"nan", b"1e99", b"\xff" * 4, b"#"]


def read(reader, path, data):
    """Return what the reader makes of the data, or None if it refuses them."""
    path.write_bytes(data)
    tracemalloc.start()
    try:
        return reader(path)
    except ValueError as error:
        message = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**24 + 100 * len(data)  # a first import takes some megabytes
    assert path.name in message
    return None


def damaged_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        at, other, size = rng.randrange(len(data)), rng.randrange(len(data)), rng.choice([1, 1, 8])
        piece = rng.choice([rng.randbytes(size), data[other : other + size], rng.choice(TOKENS)])
        data = data[:at] + piece + data[at + rng.choice([0, len(piece), len(piece), 20]) :]
    return data


def lists_in(tree):
    if isinstance(tree, list) and tree:
        yield tree
        for branch in tree:
            yield from lists_in(branch)


def damaged_model(data, rng):
    """Damage the tree or the arrays, and mend the header and the checksum."""
    magic, version, length, _ = HEADER.unpack_from(data)
    tree, arrays = json.loads(data[HEADER.size :][:length]), data[HEADER.size + length : -4]
    nodes = list(lists_in(tree))
    node, donor = rng.choice(nodes), json.loads(json.dumps(rng.choice(nodes)))
    at = rng.randrange(len(node))
    match rng.randrange(6):
        case 0:
            del node[at]
        case 1:
            node[at] = rng.choice([donor, donor[-1]])
        case 2:
            arrays = damaged_bytes(arrays, rng)[: len(arrays)].ljust(len(arrays))
        case 3:
            shape = rng.choice([each[2] for each in nodes if each[0] == "array" and each[2]])
            shape[rng.randrange(len(shape))] += rng.choice([-1, 1])
            arrays += arrays
        case _:
            node[-1] = rng.choice(STRANGE)
    text = json.dumps(tree).encode()
    body = HEADER.pack(magic, version, len(text), len(arrays)) + text + arrays
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize("original", FILES, ids=lambda path: "-".join(path.parts[-2:]))
def test_model_files(original, tmp_path):
    ask, data, rng = CASES[original.stem][1], original.read_bytes(), random.Random(original.stem)
    ask(elmark.load(original))  # so that imports do not count as memory
    for _ in range(ROUNDS // 10 if original.stem == "chords" else ROUNDS):
        model = read(elmark.load, tmp_path / "model", damaged_model(data, rng))
        # Like a model with attributes set by hand, it may fail in any way but inside C.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            ask(model)


@pytest.mark.parametrize("last", [0, -5])
def test_sparse_offsets_out_of_order_are_refused(last, tmp_path):
    model = CASES["gaussian_sparse"][0]()
    model.transmat_.indptr[:] = 0, 1000, last
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="not in order"):
        elmark.load(tmp_path / "model")


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_files_of_hpelm(protocol, tmp_path):
    neurons = [(3, kind, np.ones((2, 3)), np.ones(3)) for kind in ("sigm", "rbf_l2")]
    saved = {"inputs": 2, "outputs": 2, "neurons": neurons, "Beta": np.ones((6, 2))}
    saved |= {"norm": np.float64(0.1), "Classification": "wc", "Weights_WC": np.ones(2)}
    rng = random.Random(protocol)

    def load(path):
        model = elmark.ELM(1, 1)
        model.load(path)
        return model

    assert read(load, tmp_path / "model", pickle.dumps(saved, protocol)).predict([[0, 1]]).all()
    for _ in range(10 * ROUNDS):
        changes = {rng.choice(list(saved)): rng.choice(STRANGE)} if rng.random() < 0.2 else {}
        data = pickle.dumps(saved | changes, protocol)
        if model := read(load, tmp_path / "model", data if changes else damaged_bytes(data, rng)):
            with contextlib.suppress(ValueError):
                assert model.predict([[0, 1]]).shape == (1, model.nnet.outputs)


@pytest.mark.parametrize("separator", "\t, ;")
def test_label_files(separator, tmp_path):
    text = chords.format_lab([*CHORDS, (7, 9, "F#:min7(9)/b3")]).replace("\t", separator)
    rng = random.Random(separator)
    for _ in range(10 * ROUNDS):
        segments = read(chords.read_lab, tmp_path / "song.lab", damaged_bytes(text.encode(), rng))
        times = [time for segment in segments or [] for time in segment[:2]]
        assert np.all(np.diff([0, *times]) >= 0)


@pytest.mark.parametrize("name", ["chroma.csv", "chroma.csv.gz"])
def test_chroma_tables(name, tmp_path):
    data = "".join(f",{t * chords.FRAME_SECONDS:.3f}{',0.5' * 24}\n" for t in range(3)).encode()
    data, rng = gzip.compress(data, mtime=0) if name.endswith("gz") else data, random.Random(0)
    assert read(chords.read_recording, tmp_path / name, data).chroma.shape == (3, 24)
    for _ in range(10 * ROUNDS):
        if recording := read(chords.read_recording, tmp_path / name, damaged_bytes(data, rng)):
            assert recording.chroma.shape[1] == 24
            assert np.all(np.isfinite(recording.chroma) & (recording.chroma >= 0))
