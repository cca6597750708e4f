import ctypes
import importlib.metadata
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.ctypeslib import as_ctypes

import elmark

ROOT = Path(__file__).parents[2]
HEADERS = sorted(Path(elmark.get_include()).glob("*.h"))
INCLUDES = "".join(f"#include <{header.name}>\n" for header in HEADERS) + "#include <stdio.h>\n"
CODE = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, HEADERS)), flags=re.DOTALL)
FUNCTIONS = set(re.findall(r"\b(elmark_\w+)\(", CODE))
INTERNAL = (ROOT / "csrc" / "include" / "elmark_internal.h").read_text()
INTERNAL_FUNCTIONS = set(re.findall(r"^\w.*?\b(elmark_\w+)\(", INTERNAL, flags=re.MULTILINE))


def test_the_library_exports_what_the_headers_declare_and_no_more():
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", elmark.get_library()])
    assert set(symbols.decode().split()) == FUNCTIONS | INTERNAL_FUNCTIONS


def test_ctypes_offers_the_public_header_alone():
    assert not INTERNAL_FUNCTIONS & vars(elmark.ctypes_library()).keys()


def test_every_function_links(run_source, language):
    table = ", ".join(f"(void (*)(void)){name}" for name in FUNCTIONS)
    source = f"{INCLUDES} void (*table[])(void) = {{{table}}};"
    source += 'int main(void) { printf("%s", elmark_version()); }'
    assert run_source(source, language=language).decode() == elmark.__version__


def test_the_header_has_the_version_of_the_package():
    numbers = re.findall(r"#define ELMARK_VERSION_\w+ (\d+)", CODE)
    assert ".".join(numbers) == importlib.metadata.version("elmark")


def test_ctypes_lays_out_each_struct_as_c_does(run_source):
    c, expected = elmark.ctypes_library(), {}
    for name in re.findall(r"typedef struct \{.*?\} (\w+);", CODE, flags=re.DOTALL):
        struct = getattr(c, name)
        expected[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, _ in struct._fields_:
            expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
    assert "offsetof(elmark_sequences, labels)" in expected
    prints = "".join(f'printf("%zu ", {expression});' for expression in expected)
    output = run_source(f"{INCLUDES} int main(void) {{ {prints} }}")
    assert list(map(int, output.split())) == list(expected.values())


def test_ctypes_checks_types_and_names():
    c = elmark.ctypes_library()
    assert all(getattr(c, name).argtypes is not None for name in FUNCTIONS)
    assert c.elmark_do_array_mul.restype is ctypes.c_int64
    with pytest.raises(ctypes.ArgumentError):
        c.elmark_do_array_mul(1, 1, as_ctypes(np.ones(1, np.float32)), None, None, None, None)
    with pytest.raises(AttributeError):
        c.elmark_chain(n_state=2)
    assert c.elmark_do_array_mul(0, 1, None, None, None, None, None) == c.ELMARK_INVALID
    assert b"array_size" in c.elmark_last_error()


def test_ctypes_shares_the_state_of_the_package(set_threads):
    set_threads(7)
    assert elmark.ctypes_library().elmark_get_num_threads() == 7


def test_the_ctypes_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "ctypes_viterbi.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1] == "F" * 48 + "L" * 12


def test_the_snippets_of_the_manual_run(run_source, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "embedding.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "docs"})
    output = capsys.readouterr().out
    for source in re.findall(r"```c\n(.*?)```", page, re.DOTALL):
        output += run_source(source).decode()
    promised = re.findall(r"prints: (.*?)(?: \*/)?$", page, re.MULTILINE)
    assert sorted(output.splitlines()) == sorted(promised)
