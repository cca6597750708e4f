"""The ``elmark`` command."""

import argparse
from collections.abc import Sequence

import elmark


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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="elmark", description=elmark.__doc__)
    parser.add_argument("--version", action="version", version=f"elmark {elmark.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    summary = "segment the phage lambda genome with a two-state model"
    commands.add_parser("demo", help=summary, description=summary).set_defaults(run=_demo)
    summary = "print the chords of recordings as .lab text: start, end, label"
    _define_chords(commands.add_parser("chords", help=summary, description=summary))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parser().parse_args(argv)
    return int(arguments.run(arguments))
