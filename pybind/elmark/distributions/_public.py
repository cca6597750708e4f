"""What the families that users name have in common."""

from dataclasses import fields
from typing import Any

from elmark._io.schema import FORMAT_VERSION, Saved


class Public(Saved):
    """A dataclass that is saved as its settings: the fields that its ``repr`` shows.

    What it has learned of a fit's data goes in fields with ``repr=False, compare=False``.
    """

    def __getstate__(self) -> dict[str, Any]:
        declared = fields(self)  # type: ignore[arg-type]
        settings = {field.name: getattr(self, field.name) for field in declared if field.repr}
        return {"format": FORMAT_VERSION, "settings": settings, "fields": {}, "extra": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **self._current(state)["settings"])
