import json
import os
import pickle
import resource
import struct
import zlib
from collections import deque

import numpy as np
import pytest
import scipy.sparse

import elmark
from elmark._io import schema
from elmark._io.model_file import MAGIC, save


class Model:
    def __setstate__(self, state):
        vars(self).update(state)

    def __init__(self, **attributes):
        vars(self).update(attributes)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(schema.PUBLIC_MODULES, "Model", __name__)
    return tmp_path / "model.elmark"


def round_trip(value, path):
    save(Model(value=value), path)
    return elmark.load(path).value


def write_tree(path, tree, payload=b"", version=1):
    text = json.dumps(tree).encode()
    body = struct.pack("<8sIQQ", MAGIC, version, len(text), len(payload)) + text + payload
    path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**80, -0.0, 0.1, float("inf"), float("nan"), 'a"\\\n\0é\udc80', b"\0\xff"],
        ((), [[]], {(1, "a"): {2: frozenset({3})}}, {4}, deque([1.5], maxlen=2)),
        [np.float32(0.1), np.int8(-3), np.True_, np.str_("x"), np.datetime64("2020-01-02")],
        [np.float32, np.dtype(">i2"), np.sin],
        np.arange(24.0).reshape(2, 3, 4).T[::-1],
        np.array([1, 2], ">u2"),
        np.empty((0, 3), np.float32),
        np.array(1.5),
        np.array(["dur", "molł"]),
        np.array(["dur", "molł"], "T"),
        np.array([["a", 1], [None, (2, 3)]], object),
    ],
)
def test_values_come_back_with_their_types(value, path):
    with np.printoptions(floatmode="unique"):
        assert repr(round_trip(value, path)) == repr(value)


def test_nested_models_and_writable_arrays(path):
    inner = round_trip(Model(weights=np.ones(3)), path)
    inner.weights += 1
    assert type(inner) is Model
    assert inner.weights.tolist() == [2, 2, 2]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_sparse_matrices(kind, form, path):
    matrix = kind(np.triu(np.arange(12.0).reshape(3, 4))).asformat(form)
    loaded = round_trip(matrix, path)
    assert type(loaded) is type(matrix)
    np.testing.assert_array_equal(loaded.toarray(), matrix.toarray())


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64, np.random.Philox])
@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
def test_generators_go_on_where_they_were(kind, bits, path):
    generator = kind(bits(1))
    generator.standard_normal(3)
    loaded = round_trip(generator, path)
    np.testing.assert_array_equal(loaded.standard_normal(4), generator.standard_normal(4))


def test_every_truncation_and_flipped_byte_is_refused(path):
    save(Model(weights=np.arange(3.0)), path)
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i])
        with pytest.raises(ValueError, match="truncated"):
            elmark.load(path)
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :])
        with pytest.raises(ValueError, match=r"damaged|truncated|newer|not an elmark model"):
            elmark.load(path)


def test_a_pickle_is_told_apart(path):
    path.write_bytes(pickle.dumps({}))
    with pytest.raises(ValueError, match=r"not an elmark model file; it may be a pickle"):
        elmark.load(path)


def test_newer_version_is_named(path):
    write_tree(path, None, version=99)
    with pytest.raises(ValueError, match=r"format version 99.*newer"):
        elmark.load(path)


@pytest.mark.parametrize(
    "tree",
    [
        ["model", "Path", ["dict"]],
        ["ufunc", "load"],
        ["array", "|O8", [1]],
        ["array", "<f8", [10**12]],
        ["array", "<U0", [10**12]],
        ["array", "<f8", ["x", 10**12]],
        ["list", ["array", "<f8", [1]], ["array", "<f8", [1]]],
        ["objects", [10**12], 1],
        ["sparse", "csr", False, ["tuple", 10**12, 2], ["tuple", 10**12, 2]],
        ["Generator", ["dict", ["bit_generator", "seed"]]],
        {"a": 1},
        [],
    ],
)
def test_trees_that_save_never_writes_are_refused(tree, path):
    write_tree(path, tree, bytes(8))
    with pytest.raises(ValueError, match="damaged"):
        elmark.load(path)


def test_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    save(Model(value=1), path)
    with pytest.raises(TypeError, match=r"model\.hook .* builtins\.function"):
        save(Model(hook=lambda: 0), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.elmark"):
        save(Model(value=2), path)
    assert elmark.load(path).value == 1
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_permissions_and_links(path):
    save(Model(value=1), path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    save(Model(value=2), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert elmark.load(path).value == 2


def test_a_write_that_fails_halfway_leaves_the_old_file(path):
    save(Model(value=1), path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*model\.elmark"):
            save(Model(value=np.ones(10_000)), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert elmark.load(path).value == 1
    assert list(path.parent.iterdir()) == [path]


def test_only_a_writable_regular_file_is_replaced(path, monkeypatch):
    os.mkfifo(pipe := path.with_name("pipe"))
    with pytest.raises(OSError, match=r"Not a regular file.*pipe"):
        save(Model(), pipe)
    assert pipe.is_fifo()
    save(Model(value=1), path)
    monkeypatch.setattr(os, "access", lambda *_: False)  # no mode would stop root
    with pytest.raises(PermissionError, match=r"model\.elmark"):
        save(Model(value=2), path)
    assert elmark.load(path).value == 1
