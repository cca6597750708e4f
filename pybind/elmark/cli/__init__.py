"""The ``elmark`` command."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import elmark
from elmark.cli._families import FAMILIES

_MOST_STATES = 100


def _demo(_: argparse.Namespace) -> int:
    from elmark import demo  # here, so that --help does not wait for scikit-learn

    demo.run()
    return 0


def _chords(arguments: argparse.Namespace) -> int:
    from elmark.chords import _command

    return _command.run(arguments)


def _define_chords(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_chords)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="sound, - for standard input, or bothchroma.csv")
    add("-o", "--output", metavar="PATH", help="the .lab file to write, or a folder for them")
    add("--plot", nargs="?", const="", metavar="PATH", help="also draw to this file or folder")
    add("--vocabulary", choices=["majmin", "sevenths"], default="majmin", help="default: majmin")
    add("--model", metavar="PATH", help="a saved model from elmark.chords.train")
    add("--force", action="store_true", help="replace files that are already in a folder")


def _on_tables(arguments: argparse.Namespace) -> int:
    """Run a command, whose every failure is one line."""
    try:
        importlib.import_module(f"elmark.cli._{arguments.command}").run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
        return 1
    except KeyboardInterrupt:
        return 130
    except (ImportError, MemoryError, OSError, ValueError) as error:
        is_about_file = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if is_about_file else str(error)  # type: ignore[union-attr]
        print(f"elmark {arguments.command}: {' '.join(cause.splitlines())}", file=sys.stderr)
        return 1
    return 0


def _states(text: str) -> list[int]:
    """Read "3", "2-5" or "2,4"."""
    try:
        spans = [list(map(int, part.split("-"))) for part in text.split(",")]
    except ValueError:
        spans = [[0]]
    if not all(len(span) <= 2 and 1 <= span[0] <= span[-1] <= _MOST_STATES for span in spans):
        raise argparse.ArgumentTypeError(f"give numbers up to {_MOST_STATES}, as in 3, 2-5 or 2,4")
    return sorted({n for span in spans for n in range(span[0], span[-1] + 1)})


def _define_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, help="a CSV or Parquet file")
    add = parser.add_argument_group("reading a file that is ambiguous").add_argument
    add("--delimiter", metavar="MARK", help="what stands between cells")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal point or comma")
    add("--skiprows", type=int, metavar="N", help="lines above the table")


def _define_fit(parser: argparse.ArgumentParser) -> None:
    _define_table(parser)
    add, several = parser.add_argument, {"nargs": "+", "action": "extend"}
    families = f"the columns to model. Families: {', '.join(FAMILIES)}"
    add("-c", "--columns", **several, metavar="NAME[:FAMILY]", help=families)  # type: ignore[arg-type]
    add("-g", "--groups", metavar="NAME", help="the column that tells sequences apart")
    add("--covariates", **several, default=[], metavar="NAME", help="those of the transitions")  # type: ignore[arg-type]
    add("-n", "--states", type=_states, metavar="N", help="3, or 2-5 to compare; default: 1-5")
    add("--seed", type=int, default=0, help="default: 0")
    add("-o", "--output", type=Path, metavar="PATH", help="save the model")
    add("--report", type=Path, metavar="PATH", help="write a page of HTML")


def _define_decode(parser: argparse.ArgumentParser) -> None:
    _define_show(parser)
    _define_table(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="a CSV or .parquet file")


def _define_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a saved model")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="elmark", description=elmark.__doc__)
    parser.add_argument("--version", action="version", version=f"elmark {elmark.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, define, summary in (
        ("fit", _define_fit, "fit a hidden Markov model to a table, and print its estimates"),
        ("decode", _define_decode, "write a table with the state of each row"),
        ("show", _define_show, "describe a saved model"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=_on_tables)
        define(command)
    summary = "segment the phage lambda genome with a two-state model"
    commands.add_parser("demo", help=summary, description=summary).set_defaults(run=_demo)
    summary = "print the chords of recordings as .lab text: start, end, label"
    _define_chords(commands.add_parser("chords", help=summary, description=summary))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parser().parse_args(argv)
    return int(arguments.run(arguments))
