"""Writes api.md from the docstrings. Run as ``python docs/write_api.py``."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmark.distributions._part import Part

PAGE = Path(__file__).with_name("api.md")
MODULES = [
    *("", ".hmm", ".distributions", ".vhmm", ".trellis", ".align", ".torch"),
    *(".tasks", ".hybrid", ".network", ".chords", ".plot"),
]
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")


def page() -> str:
    """Return the text of the page."""
    modules = [importlib.import_module(f"elmark{name}") for name in MODULES]
    links = (f"[`{module.__name__}`](#{module.__name__.replace('.', '')})" for module in modules)
    blocks = [
        "# API reference",
        "`python docs/write_api.py` writes this page from the docstrings. The reference of the C\n"
        "library is [its header](../csrc/include/elmark.h).",
        " · ".join(links),
    ]
    described: dict[Any, str] = {}
    for module in modules:
        blocks += [f"## {module.__name__}", *_markdown(module)]
        for name in sorted(module.__all__, key=lambda name: (name != "BaseHMM", name.lower())):
            item = getattr(module, name)
            if callable(item) and item not in described:
                described[item] = name
                blocks += [f"### {name}", f"`{name}{_signature(item)}`", *_markdown(item)]
                if inspect.isclass(item) and not _is_family(item):
                    blocks += _members(item, described)
    return "\n\n".join(blocks) + "\n"


def _is_family(item: Any) -> bool:
    """Its methods, and the fields that its docstring leaves out, are for the models to use."""
    return inspect.isclass(item) and issubclass(item, Part)


def _members(kind: type, described: dict[Any, str]) -> Iterator[str]:
    """Describe elmark's own methods and properties, each for the first class that has it."""
    shared: dict[str, list[str]] = {}
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        owner = next(base for base in kind.__mro__ if name in vars(base))
        code = member.fget if isinstance(member, property) else getattr(kind, name, None)
        if name.startswith("_") or not inspect.isroutine(code):
            continue
        if not (owner.__module__.startswith("elmark") and code.__module__.startswith("elmark")):
            continue
        if member in described:
            shared.setdefault(described[member], []).append(f"`{name}`")
            continue
        described[member] = kind.__name__
        call = "" if isinstance(member, property) else _signature(code)
        yield f"**`{kind.__name__}.{name}{call}`**"
        yield from _markdown(code)
    for other, names in shared.items():
        yield textwrap.fill(f"As in [{other}](#{other.lower()}): {', '.join(names)}.", 100)


def _signature(item: Any) -> str:
    if inspect.isclass(item) and issubclass(item, BaseException):
        return ""
    parameters = list(inspect.signature(item).parameters.values())
    if _is_family(item):
        parameters = [each for each in parameters if each.name in item.__doc__]
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def _markdown(item: Any) -> Iterator[str]:
    """Turn a docstring in NumPy's style into paragraphs and lists."""
    summary, *sections = _SECTION.split((inspect.getdoc(item) or "").replace("``", "`"))
    if not summary:
        raise ValueError(f"{item} has no docstring")
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        yield f"*{title}*"
        entries = re.split(r"\n(?=\S)", body.strip())
        yield "\n".join(map(_entry, entries)) if title in _LISTS else body.strip()


def _entry(text: str) -> str:
    head, *lines = (line.strip() for line in text.splitlines())
    names, _, kind = head.partition(" : ")
    return "\n  ".join([f"- `{names}`{f': {kind}.' if kind else ''}", *lines])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
