"""A hidden Markov model as the structs that the C core received for it."""

from typing import Any

from elmark._core.engine import Engine
from elmark._core.parameters import Chain, ProductFields, chain_fields, emission_fields
from elmark._io.atomic import FilePath
from elmark._io.export.header import Header


def export_hmm(engine: Engine, path: FilePath, name: str, labels: Any, /, **strings: Any) -> None:
    """Write a model to the header `path`, with identifiers that begin with `name`.

    `labels` name the states. Each of `strings` that is not None becomes an array under its keyword.
    """
    header = Header(name, "A hidden Markov model")
    startprob, transitions, emissions, emitter_of_state, _, durations = engine.arguments
    # With stages the chain has more states, but paths and posteriors speak of the user's.
    header.sizes(n_states=engine.n_emitters, n_columns=emissions.n_columns)
    precision = header.precision(engine.dtype)
    header.labels(labels)
    for suffix, texts in strings.items():
        header.strings(suffix, texts)
    chain = Chain(startprob, transitions, emitter_of_state, durations)
    header.struct("chain", "elmark_chain", chain_fields(chain))
    fields = emission_fields(emissions, engine.n_distributions)
    if isinstance(fields, ProductFields):
        fields = *fields[:-1], header.struct_array("factors", "elmark_emissions", fields.factors)
    header.struct("emissions", "elmark_emissions", fields)
    header.code(f"""
        /* Free the handle with elmark_hmm_destroy. */
        static inline int $create(elmark_hmm **hmm) {{
            return elmark_hmm_create(&$chain, &$emissions, {precision}, hmm);
        }}
    """)
    header.write(path)
