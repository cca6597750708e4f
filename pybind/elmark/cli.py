"""The ``elmark`` command."""

import argparse
from collections.abc import Sequence

import elmark


def _demo(_: argparse.Namespace) -> int:
    from elmark import demo  # here, so that --help does not wait for scikit-learn

    demo.run()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="elmark", description=elmark.__doc__)
    parser.add_argument("--version", action="version", version=f"elmark {elmark.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    summary = "segment the phage lambda genome with a two-state model"
    commands.add_parser("demo", help=summary, description=summary).set_defaults(run=_demo)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parser().parse_args(argv)
    return int(arguments.run(arguments))
