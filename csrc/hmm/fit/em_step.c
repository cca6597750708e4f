/* One whole step of EM, on data that are in memory. */
#include <string.h>

#include "hmm/fit/fit.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { FIRST_DURATIONS = 8192 };

typedef struct {
    const elmark_chain *chain;
    elmark_emissions emissions; /* with the latest centres */
    const elmark_update *update;
    elmark_hmm *hmm;
    elmark_counts counts;
    double *centres;
} em_step;

static void lay_out(arena *memory, void *owner) {
    em_step *self = owner;
    const elmark_chain *chain = self->chain;
    size_t n = chain->n_states, bytes = sizeof(double);
    size_t n_tables = chain->kind == ELMARK_TABLES ? chain->n_inputs : 1;
    self->counts.start = arena_take(memory, n, bytes);
    if (self->update->transmat && chain->kind != ELMARK_LOGISTIC)
        self->counts.transitions = arena_take(
            memory, chain->row_starts ? (size_t)chain->row_starts[n] : n_tables * n * n, bytes);
    if (!updates_emissions(self->update))
        return;
    size_t count = count_emitting(&self->emissions), d = self->emissions.n_features;
    self->counts.weights = arena_take(memory, count, bytes);
    self->counts.first = arena_take(memory, count * d, bytes);
    self->counts.missing = arena_take(memory, count * d, bytes);
    if (self->emissions.family == ELMARK_GAUSSIAN) {
        self->counts.second =
            arena_take(memory, count * d * (has_cross_moments(&self->emissions) ? d : 1), bytes);
        self->centres = arena_take(memory, count * d, bytes);
    }
}

static int prepare(em_step *self) {
    elmark_hmm_destroy(self->hmm);
    self->hmm = NULL;
    return elmark_hmm_create(self->chain, &self->emissions, self->update->precision, &self->hmm);
}

static bool lacks_durations(const em_step *self) {
    const elmark_counts *counts = &self->counts;
    for (int64_t row = 1; counts->durations && row <= 2 * (int64_t)self->chain->n_states; row++)
        if (counts->durations[row * counts->n_durations - 1] > 0)
            return true;
    return self->update->duration_parameters && !counts->durations;
}

static int widen_durations(em_step *self, int64_t n_frames) {
    elmark_counts *counts = &self->counts;
    counts->n_durations =
        counts->durations ? 8 * counts->n_durations : clamp64(n_frames, 0, FIRST_DURATIONS) + 1;
    elmark_release(counts->durations);
    uint64_t bytes = 2 * sizeof(double) * (uint64_t)counts->n_durations * self->chain->n_states;
    if (!(counts->durations = elmark_allocate(bytes)))
        return elmark_report(ELMARK_NO_MEMORY);
    memset(counts->durations, 0, bytes);
    return ELMARK_OK;
}

static int expect(em_step *self, const elmark_sequences *data, double *log_prob) {
    REQUIRE(data, "the data is NULL");
    do {
        if (lacks_durations(self))
            TRY(widen_durations(self, data->frames.rows));
        TRY(elmark_hmm_expected_counts(self->hmm, data, log_prob, &self->counts));
    } while (lacks_durations(self));
    return ELMARK_OK;
}

static int count(em_step *self, const elmark_sequences *data, double *log_prob) {
    for (int recounts = 0;; recounts++) {
        TRY(expect(self, data, log_prob));
        if (recounts == ELMARK_MAX_RECOUNTS)
            return ELMARK_OK;
        int moved =
            elmark_hmm_recentre(&self->emissions, &self->counts, self->update, self->centres);
        if (moved <= 0)
            return moved;
        self->emissions.centres = self->centres;
        TRY(prepare(self));
    }
}

static int count_best_path(em_step *self, const elmark_sequences *data, double *log_prob) {
    REQUIRE(data, "the data is NULL");
    TRY(elmark_matrix_check(&data->frames, "X"));
    bool fits = (uint64_t)data->frames.rows <= PTRDIFF_MAX / sizeof(int64_t);
    int64_t *path = fits ? elmark_allocate(data->frames.rows * sizeof(int64_t)) : NULL;
    if (!path)
        return elmark_report(ELMARK_NO_MEMORY);
    elmark_sequences labelled = *data;
    labelled.labels = path;
    int status = elmark_hmm_viterbi(self->hmm, data, NULL, path);
    if (status == ELMARK_OK)
        status = count(self, &labelled, log_prob);
    elmark_release(path);
    return status;
}

int elmark_hmm_em_step(const elmark_chain *chain, const elmark_emissions *given,
                       const elmark_sequences *data, const elmark_update *update, double *log_prob,
                       double *weights) {
    REQUIRE(given && update, "an argument is NULL");
    if (updates_emissions(update))
        TRY(elmark_check_has_m_step(given));
    em_step self = {chain, *given, .update = update};
    TRY(prepare(&self));
    void *memory = arena_allocate(lay_out, &self);
    int status = !memory                  ? elmark_report(ELMARK_NO_MEMORY)
                 : update->best_path_only ? count_best_path(&self, data, log_prob)
                                          : count(&self, data, log_prob);
    elmark_hmm_destroy(self.hmm);
    if (status == ELMARK_OK)
        status = elmark_hmm_reestimate(chain, &self.emissions, &self.counts, update);
    if (status == ELMARK_OK && weights && self.counts.weights)
        memcpy(weights, self.counts.weights, count_emitting(given) * sizeof(double));
    elmark_release(self.counts.durations);
    elmark_release(memory);
    return status;
}
