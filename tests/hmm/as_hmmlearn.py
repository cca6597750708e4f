"""A pytest plugin that points hmmlearn's installed tests at elmark's classes."""

import hmmlearn.base
import hmmlearn.hmm
import pytest

from elmark import hmm

# The tests that must fail, by a part of their name. docs/from-hmmlearn.md gives the differences.
DIFFERENCES = {
    "test_converged_by_iterations": "running out of iterations is not convergence",
    "test_underflow_from_scaling[scaling]": "expects an underflow",
    "test_report_first_iteration": "reads the private _template",
    "test__check_and_set_": "calls the private _check_and_set_n_features",
    "test_fit_too_little_data": "expects the private _init to log",
}

for module in (hmmlearn.base, hmmlearn.hmm):
    for name in set(hmm.__all__) & set(vars(module)):
        setattr(module, name, getattr(hmm, name))


def pytest_collection_modifyitems(items):
    for item in items:
        for part, reason in DIFFERENCES.items():
            if part in item.nodeid:
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
