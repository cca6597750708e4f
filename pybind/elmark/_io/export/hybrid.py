"""A classifier of frames and a chain over its classes, as an ``elmark_hybrid``."""

from typing import Any

from numpy.typing import NDArray

from elmark._core.engine import Engine
from elmark._io.export.header import Header, literal
from elmark._io.export.hmm import add_hmm


def add_hybrid(
    header: Header,
    chain: Engine,
    *,
    shifts: NDArray[Any],
    priors: NDArray[Any],
    biases: NDArray[Any],
    least_probability: float,
    temperature: float,
    emission_weight: float,
) -> None:
    """Add the chain, and what joins it to the classifier in ``header.section("elm")``."""
    add_hmm(header.section("hmm"), chain, None)
    header.array("shifts", "int64_t", shifts)
    header.array("priors", "double", priors)
    header.array("biases", "double", biases)
    calibration = least_probability, temperature, emission_weight
    header.code(f"""
        /* Free it with elmark_hybrid_destroy. */
        static inline int $create(elmark_hybrid *hybrid) {{
            elmark_hybrid fields = {{
                NULL, NULL, $n_states, {len(shifts)}, $shifts, $elm_beta, $elm_offsets,
                $priors, $biases, $elm_sharpness,
                {", ".join(literal(value, "double") for value in calibration)}}};
            *hybrid = fields;
            int status = $elm_create(&hybrid->elm);
            if (status == ELMARK_OK)
                status = $hmm_create(&hybrid->hmm);
            if (status != ELMARK_OK)
                elmark_hybrid_destroy(hybrid);
            return status;
        }}
    """)
