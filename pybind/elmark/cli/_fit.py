"""``elmark fit``."""

import argparse
import warnings
from typing import Any, NamedTuple

from elmark import distributions, hmm
from elmark._data.files import Table
from elmark.cli._columns import Role, roles_of
from elmark.cli._families import FAMILIES
from elmark.cli._files import errors_in, protect, reading_options, table_of, write
from elmark.hmm.summaries._tables import Table as Printed

_USUAL_STATES = range(1, 6)


class Plan(NamedTuple):
    """A model, as what builds it and what writes it down."""

    families: dict[str, tuple[str, dict[str, Any]]]
    """For each column, the name of a class and its arguments."""
    settings: dict[str, Any]

    @classmethod
    def of(cls, table: Table, roles: list[Role], seed: int) -> "Plan":
        families = {}
        for column, use, _ in roles:
            if use in FAMILIES:
                has_zeros = use == "gamma" and (table.numbers([column]) == 0).any()
                families[column] = FAMILIES[use], {"zero_mass": True} if has_zeros else {}
        settings = {
            "transition_covariates": [role.column for role in roles if role.use == "covariate"],
            "groups": next((role.column for role in roles if role.use == "groups"), None),
        }
        given = {name: value for name, value in settings.items() if value not in ([], None)}
        return cls(families, given | {"random_state": seed})

    def model(self) -> hmm.HMM:
        emissions = {
            column: getattr(distributions, name)(**options)
            for column, (name, options) in self.families.items()
        }
        return hmm.HMM(1, emissions, **self.settings)

    def python(self, arguments: argparse.Namespace, n_states: int) -> str:
        """Return a program that gives the same fit."""
        source = ", ".join([repr(str(arguments.table)), *_keywords(reading_options(arguments))])
        families = "".join(
            f"        {column!r}: dist.{name}({', '.join(_keywords(options))}),\n"
            for column, (name, options) in self.families.items()
        )
        settings = "".join(f"    {keyword},\n" for keyword in _keywords(self.settings))
        return (
            "import elmark\nfrom elmark import distributions as dist, hmm\n\n"
            f"table = elmark.read_columns({source})\n"
            f"model = hmm.HMM(\n    {n_states},\n    {{\n{families}    }},\n{settings})\n"
            "print(model.fit(table).summary(table))\n"
        )


def _keywords(options: dict[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in options.items()]


def run(arguments: argparse.Namespace) -> None:
    """Fit a table, and print what was chosen and found."""
    protect([arguments.table], [arguments.output, arguments.report], may_be_tables=False)
    if arguments.report:
        from elmark.cli import _report  # now, so that no fit is wasted for lack of matplotlib
    table = table_of(arguments)
    roles = roles_of(table, arguments.columns, arguments.groups, arguments.covariates)
    rows = [["column", "as", ""], *([r.column, r.use, f"({r.reason})"] for r in roles)]
    columns = Printed([f"{arguments.table}: {len(table.columns):,} rows"], rows, [])
    print(columns.text(), end="\n\n", flush=True)

    plan, sizes = Plan.of(table, roles, arguments.seed), arguments.states or _USUAL_STATES
    with (
        errors_in(table),
        warnings.catch_warnings(action="ignore", category=hmm.UnusedStateWarning),
    ):
        selection = hmm.select(plan.model(), table.columns, sizes, progress=len(sizes) > 1)
        model = selection.best
        summary = model.summary(table.columns)
    remarks = _remarks(model, sizes)
    print(*[selection] * (len(sizes) > 1), summary, *remarks, sep="\n\n")
    if arguments.output:
        model.save(arguments.output)
    if arguments.report:
        python = plan.python(arguments, model.n_components)
        page = _report.page(table, columns, selection, summary, remarks, python)
        write(arguments.report, page.encode("utf-8", "replace"))


def _remarks(model: hmm.HMM, sizes: Any) -> list[str]:
    remarks = []
    if len(sizes) > 1 and model.n_components == max(sizes):
        remarks.append(
            "BIC is lowest with the most states tried. Try more with --states; if it goes on "
            "falling, a family does not suit its column."
        )
    if len(model.unused_states_):
        remarks.append(f"The states {model.unused_states_.tolist()} have no data; try fewer.")
    if not model.monitor_.converged:
        remarks.append("The fit has not converged.")
    return remarks
