/* Samples a semi-Markov chain. One number decides whether a segment ends, and if so what follows.
 */
#include "hmm/durations/segments.h"
#include "hmm/model.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

/* Never a position of probability zero. */
static int64_t draw(const double *probabilities, int64_t count, double uniform) {
    double total = 0;
    for (int64_t k = 0; k < count; k++)
        total += probabilities[k];
    int64_t choice = 0;
    double left = uniform * total;
    for (int64_t k = 0; k < count && left >= 0; left -= probabilities[k++])
        choice = probabilities[k] > 0 ? k : choice;
    return choice;
}

static int run(const elmark_hmm *hmm, duration_table *tables, int64_t count, int64_t state,
               const double *uniforms, int64_t *states) {
    const chain *model = &hmm->chain;
    for (int64_t t = 0, age = 0; t < count; t++, age++) {
        REQUIRE(uniforms[t] >= 0 && uniforms[t] < 1, "uniforms[%lld] is %g, outside [0, 1)",
                (long long)t, uniforms[t]);
        if (state < 0)
            state = draw(model->start, model->n_states, uniforms[t]);
        if (t > 0) {
            duration_table *table = tables + state;
            TRY(elmark_report(cover_age(&hmm->segments->states[state].law, age, table)));
            double hazard = share_of(at_age(table->ends, age), at_age(table->lasts, age));
            if (uniforms[t] < hazard) {
                int64_t first = row_start(model, state),
                        width = row_start(model, state + 1) - first;
                state = column_of(model, state,
                                  first + draw(model->values + first, width, uniforms[t] / hazard));
                age = 0;
            }
        }
        states[t] = state;
        if (t % 4096 == 4095)
            TRY(elmark_report(elmark_poll()));
    }
    return ELMARK_OK;
}

int elmark_sample_segments(const elmark_hmm *hmm, int64_t count, int first_state,
                           const double *uniforms, int64_t *states) {
    size_t n = hmm->chain.n_states;
    duration_table *tables = elmark_allocate(n * sizeof *tables);
    if (!tables)
        return elmark_report(ELMARK_NO_MEMORY);
    memset(tables, 0, n * sizeof *tables);
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = run(hmm, tables, count, first_state, uniforms, states);
    fpmode_restore(mode);
    for (size_t i = 0; i < n; i++)
        elmark_release(tables[i].memory);
    elmark_release(tables);
    return status;
}
