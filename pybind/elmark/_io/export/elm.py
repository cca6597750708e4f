"""An extreme learning machine as a hidden layer, output weights and the code that joins them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._io.export.header import REAL_TYPES, Header, literal
from elmark._io.model_file import FilePath

Array: TypeAlias = NDArray[Any]
Neurons: TypeAlias = tuple[int, str | np.ufunc, Array, Array]
"""How many, their kind, their weights and their biases. Weights in bytes are an identity."""

SUMMARY = "An extreme learning machine"

_PREDICT = """
    /* Writes x->rows x $n_outputs values, from features in their own units. */
    static inline int $predict(const elmark_elm *elm, const elmark_matrix *x, double *y) {
        int status = elmark_elm_predict(elm, x, $beta, $n_outputs, y);
        if (status != ELMARK_OK)
            return status;
        /* Backwards, because the results may be narrower than the doubles that replace them. */
        for (int64_t i = x->rows * $n_outputs; i-- > 0;) {
            $real output;
            memcpy(&output, (const char *)y + (size_t)i * sizeof output, sizeof output);
            y[i] = (double)output + $offsets[i % $n_outputs];
        }
        return ELMARK_OK;
    }
"""

_BEST_CLASS = """
    /* The class of one row of outputs: the index of its first maximum. */
    static inline int $best_class(const double *outputs) {
        int best = 0;
        for (int i = 1; i < $n_outputs; i++)
            if (outputs[i] > outputs[best])
                best = i;
        return best;
    }
"""

_PROBABILITIES = """
    /* Turns one row of outputs into the probability of each class, in place. */
    static inline void $probabilities(double *outputs) {
        elmark_elm_probabilities($sharpness, $n_outputs, outputs);
    }
"""


class Classes(NamedTuple):
    """A classifier's labels, and the factor of its softmax."""

    labels: Array
    sharpness: float


def export_network(
    path: FilePath, name: str, groups: Sequence[Neurons], beta: Array, rounds: bool
) -> None:
    """Write the network of an `ELM` to the header `path`, with identifiers that begin `name`."""
    header = Header(name, SUMMARY)
    _add_network(header, groups, len(groups[0][2]), "NULL", beta, np.zeros(len(beta)), rounds)
    header.code(_BEST_CLASS)
    header.write(path)


def add_estimator(
    header: Header,
    *,
    groups: Sequence[Neurons],
    inputs: Sequence[Array],
    n_columns: int,
    beta: Array,
    rounds: bool,
    offsets: Array,
    feature_names: Array | None,
    classes: Classes | None,
) -> None:
    """Add a fitted estimator. `inputs` has an array for each field of ``elmark_input``."""
    header.structs("inputs", "elmark_input", zip(*inputs, strict=True))
    _add_network(header, groups, n_columns, "$inputs", beta, offsets, rounds)
    header.strings("feature_names", feature_names)
    if classes:
        header.labels(classes.labels)
        header.code(f"static const double $sharpness = {literal(classes.sharpness, 'double')};")
        header.code(_BEST_CLASS)
        header.code(_PROBABILITIES)


def _add_network(
    header: Header,
    groups: Sequence[Neurons],
    n_columns: int,
    inputs: str,
    beta: Array,
    offsets: Array,
    rounds: bool,
) -> None:
    header.sizes(n_inputs=n_columns, n_neurons=beta.shape[1], n_outputs=len(beta))
    arithmetic = header.precision(beta.dtype)
    precision = "ELMARK_INT8" if rounds else arithmetic
    initialisers = [_add_group(header, index, group) for index, group in enumerate(groups)]
    header.code("\n".join(["static const elmark_neurons $neurons[] = {", *initialisers, "};"]))
    part = f"elmark_part_layer{8 * beta.itemsize}()"
    header.reals("beta", beta)
    header.reals("offsets", offsets)
    header.code(f"""
        /* Free the handle with elmark_elm_destroy. */
        static inline int $create(elmark_elm **elm) {{
            return elmark_elm_create_from_part({precision}, $neurons, {len(groups)}, {inputs},
                                               $n_inputs, {part}, elm);
        }}
    """)
    header.code(_PREDICT)


def _add_group(header: Header, index: int, group: Neurons) -> str:
    """Add the group's arrays, and return its ``elmark_neurons``."""
    number, func, W, B = group
    if isinstance(func, np.ufunc):
        raise TypeError(f"{func.__name__} neurons run in NumPy, which C cannot reproduce")
    biases, rows = header.array(f"biases_{index}", "double", B), len(W)
    if W.dtype == np.uint8:  # an identity matrix, whose rows are windows on one vector
        ones = header.array(f"weights_{index}", "uint8_t", np.arange(1 - rows, number) == 0)
        matrix = f"{ones} + {rows - 1}, ELMARK_UINT8, {rows}, {number}, -1, 1"
    else:
        weights = header.reals(f"weights_{index}", W)
        matrix = f"{weights}, {REAL_TYPES[W.dtype][1]}, {rows}, {number}, 0, 0"
    return f"    {{ELMARK_{func.upper()}, {{{matrix}}}, {biases}}},"
