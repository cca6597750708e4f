"""A hidden Markov model as the structs that the C core received for it."""

from typing import Any

from elmark._core.embedding import arithmetic_bits
from elmark._core.engine import Engine
from elmark._core.parameters import (
    Chain,
    Emissions,
    Family,
    ProductFields,
    chain_fields,
    emission_fields,
)
from elmark._io.atomic import FilePath
from elmark._io.export.header import Header


def export_hmm(engine: Engine, path: FilePath, name: str, labels: Any, /, **strings: Any) -> None:
    """Write a model to the header `path`, with identifiers that begin with `name`.

    `labels` name the states. Each of `strings` that is not None becomes an array under its keyword.
    """
    header = Header(name, "A hidden Markov model")
    add_hmm(header, engine, labels, **strings)
    header.write(path)


def add_hmm(header: Header, engine: Engine, labels: Any, /, **strings: Any) -> None:
    """Add what `export_hmm` writes."""
    startprob, transitions, emissions, emitter_of_state, _, durations = engine.arguments
    # With stages the chain has more states, but paths and posteriors speak of the user's.
    is_given = emissions.family == Family.LOG_LIKELIHOODS
    n_columns = engine.n_emitters if is_given else emissions.n_columns
    header.sizes(n_states=engine.n_emitters, n_columns=n_columns)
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
    parts = _parts(engine, emissions)
    header.code(f"""
        /* Free the handle with elmark_hmm_destroy. */
        static inline int $create(elmark_hmm **hmm) {{
            const elmark_part parts[] = {{{", ".join(f"elmark_part_{part}()" for part in parts)}}};
            return elmark_hmm_create_from_parts(&$chain, &$emissions, {precision},
                                                parts, {len(parts)}, hmm);
        }}
    """)


def _parts(engine: Engine, emissions: Emissions) -> list[str]:
    """Return the names of the kernels that the model needs, which are all that a program links."""
    families = dict.fromkeys(Family(each.family) for each in (emissions, *emissions.factors))
    bits = arithmetic_bits(engine.handle)
    parts = [f"recursion{bits}", *(f"{family.name.lower()}{bits}" for family in families)]
    return parts if engine.durations is None else [*parts, "durations"]
