import shutil
import subprocess
from pathlib import Path

import pytest

import elmark

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic-errors", "-Werror"]
LANGUAGES = {"c": ["cc", "-xc", "-std=c11"], "cplusplus": ["c++", "-xc++", "-std=c++11"]}


@pytest.fixture(params=LANGUAGES)
def language(request):
    compiler = LANGUAGES[request.param][0]
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    return request.param


@pytest.fixture
def build(tmp_path):
    """Compile a program against the package's library, with `tmp_path` on the include path."""

    def program_of(source, *flags, language="c"):
        library, program = Path(elmark.get_library()), tmp_path / "program"
        includes = [f"-I{elmark.get_include()}", f"-I{tmp_path}"]
        link = ["-xnone", library, f"-Wl,-rpath,{library.parent}", "-lm", "-o", program]
        subprocess.run(
            [*LANGUAGES[language], *STRICT, *includes, *flags, source, *link], check=True
        )
        return program

    return program_of


@pytest.fixture
def run_source(build, tmp_path):
    """Compile and run source text, and return what it prints."""

    def output_of(text, **options):
        source = tmp_path / "main.c"
        source.write_text(f"{text}\n")
        return subprocess.check_output([build(source, **options)])

    return output_of
