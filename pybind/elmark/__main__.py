"""Lets ``python -m elmark`` stand for the ``elmark`` command."""

from elmark.cli import main

raise SystemExit(main())
