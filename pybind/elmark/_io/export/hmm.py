"""A hidden Markov model as the structs that the C core received for it."""

from collections.abc import Hashable, Sequence

from elmark._core.parameters import Parameters
from elmark._io.export.header import Header
from elmark._io.model_file import FilePath
from elmark.hmm._model import LOG_LIKELIHOODS, Model
from elmark.hmm._stages import unrolled


def export_hmm(model: Model, path: FilePath, name: str, **alphabets: Sequence[Hashable]) -> None:
    """Write `model` to the header `path`, with identifiers that begin with `name`.

    Each of `alphabets` becomes an array of strings under its keyword.
    """
    header = Header(name, "A hidden Markov model")
    emissions = model._checked_emissions()
    if emissions is LOG_LIKELIHOODS or model._has_own_likelihood():
        raise TypeError(
            f"{type(model).__name__} computes its likelihoods in Python, which C cannot reproduce; "
            "compute them in C, for a model of the family ELMARK_LOG_LIKELIHOODS"
        )
    assert emissions.means is not None
    engine = model._engine(emissions)
    startprob, transitions, emitter_of_state = unrolled(*model._chain())
    given = Parameters(startprob, transitions, emissions, emitter_of_state)

    # With stages the chain has more states, but paths and posteriors speak of the user's.
    n_columns = 1 if model._FRAMES_ARE_SYMBOLS else emissions.means.shape[-1]
    header.sizes(n_states=engine.n_emitters, n_columns=n_columns)
    precision = header.precision(engine.dtype)
    header.labels(model.state_labels_)
    header.strings("feature_names", getattr(model, "feature_names_in_", None))
    header.strings("input_names", getattr(model, "input_names_in_", None))
    for suffix, labels in alphabets.items():
        header.strings(suffix, labels)
    header.struct("chain", "elmark_chain", given.chain_fields)
    header.struct("emissions", "elmark_emissions", given.emission_fields)
    header.code(f"""
        /* Free the handle with elmark_hmm_destroy. */
        static inline int $create(elmark_hmm **hmm) {{
            return elmark_hmm_create(&$chain, &$emissions, {precision}, hmm);
        }}
    """)
    header.write(path)
