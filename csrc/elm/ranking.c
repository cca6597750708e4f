/* Ranks neurons by multiresponse sparse regression (Simila and Tikka 2005).
 *
 * The fit moves towards the least-squares fit of the neurons chosen so far, until another neuron is
 * as correlated with the residual as they are, summed over the outputs. That neuron is next. With
 * one output this is least-angle regression. Only the sums are needed, not the samples. */
#include "elm/ranking.h"

#include <math.h>
#include <string.h>

#include "elmark_internal.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH_DOUBLE(ranking_kernels, elmark_ranking_kernels)

enum { MOST_PENDING = 96 };

typedef struct {
    const ranking_kernels *kernels;
    ranking state;
    double *hh, least_pivot;
    int64_t *spanned; /* neurons that add nothing to those before them */
} regression;

static void lay_out(arena *from, void *owner) {
    regression *job = owner;
    ranking *state = &job->state;
    size_t row_bytes = state->stride * sizeof(double);
    state->waiting = arena_take(from, 1, row_bytes);
    state->goal = arena_take(from, state->outputs, row_bytes);
    state->gap = arena_take(from, state->outputs, row_bytes);
    state->pending = arena_take(from, min64(MOST_PENDING, state->neurons), row_bytes);
    job->spanned = arena_take(from, state->neurons, sizeof *job->spanned);
}

static void start(const ranking *state, const double *th) {
    for (int64_t i = 0; i < state->stride; i++)
        state->waiting[i] = i < state->neurons;
    memset(state->goal, 0, state->outputs * state->stride * sizeof(double));
    memset(state->gap, 0, state->outputs * state->stride * sizeof(double));
    for (int64_t c = 0; c < state->outputs; c++)
        memcpy(state->goal + c * state->stride, th + c * state->neurons,
               state->neurons * sizeof *th);
}

static int settle_pending(regression *job) {
    ranking *state = &job->state;
    elmark_matrix rows = {state->pending,
                          ELMARK_FLOAT64,
                          state->n_pending,
                          state->neurons,
                          state->stride * sizeof(double),
                          sizeof(double)};
    state->n_pending = 0;
    return elmark_gram_update(ELMARK_FLOAT64, -1, &rows, NULL, NULL,
                              &(elmark_sums){job->hh, state->neurons, NULL});
}

/* Neuron j's column of the Cholesky factor, or NULL if those so far already span it. The entries of
 * neurons that have entered are rounding noise, and are not fetched. */
static const double *extend_factor(regression *job, int64_t j) {
    ranking *state = &job->state;
    double *column = state->pending + state->n_pending * state->stride;
    for (int64_t i = 0; i < state->stride; i++)
        column[i] = state->waiting[i] ? job->hh[max64(i, j) * state->neurons + min64(i, j)] : 0;
    job->kernels->subtract_pending(state, j, column);
    if (!(column[j] > job->least_pivot))
        return NULL;
    job->kernels->scale(column, state->stride, 1 / sqrt(column[j]));
    for (int64_t i = 0; i < state->neurons; i++)
        column[i] *= state->waiting[i];
    state->n_pending++;
    return column;
}

static double strength(const ranking *state, int64_t j) {
    double sum = 0;
    for (int64_t c = 0; c < state->outputs; c++, j += state->stride)
        sum += fabs(state->goal[j] + state->gap[j]);
    return sum;
}

/* The share of the gap that is left when a waiting neuron catches up.
 *
 * With a share u left, the chosen neurons have the strength u * level. The lead of the strongest
 * waiting one is convex and piecewise linear in u, so Newton's method ends on its root. */
static double remaining_share(const regression *job, double level) {
    const ranking *state = &job->state;
    for (double share = 0;;) {
        double slope = level, lead = 0;
        int64_t at = job->kernels->strongest(state, share);
        for (int64_t c = 0; c < state->outputs; c++, at += state->stride) {
            double correlation = state->goal[at] + share * state->gap[at];
            int sign = (correlation > 0) - (correlation < 0);
            slope -= sign * state->gap[at];
            lead += sign * state->goal[at];
        }
        double root = slope > 0 ? lead / slope : 1;
        if (!(share < root && root < 1))
            return root >= 1 ? 1 : share;
        share = root;
    }
}

static int rank(regression *job, int64_t count, int64_t *order) {
    ranking *state = &job->state;
    int64_t chosen = 0, n_spanned = 0;
    for (double level = 0; chosen < count && chosen + n_spanned < state->neurons;) {
        if (chosen > 0) {
            double share = remaining_share(job, level);
            job->kernels->scale(state->gap, state->outputs * state->stride, share);
            level *= share;
        }
        TRY(state->n_pending == MOST_PENDING ? settle_pending(job) : elmark_report(elmark_poll()));
        int64_t j = job->kernels->strongest(state, 1);
        const double *column = extend_factor(job, j);
        if (column) {
            level = strength(state, j);
            job->kernels->take_in(state, j, column);
            order[chosen++] = j;
        } else {
            job->spanned[n_spanned++] = j;
        }
        state->waiting[j] = 0;
    }
    memcpy(order + chosen, job->spanned, (count - chosen) * sizeof *order);
    return ELMARK_OK;
}

int elmark_elm_rank(double *hh, const double *th, int64_t neurons, int64_t outputs,
                    double least_pivot, int64_t count, int64_t *order) {
    REQUIRE(neurons <= INT32_MAX && outputs >= 0 && outputs <= INT32_MAX && count >= 0 &&
                count <= neurons,
            "a size is out of range");
    if (count == 0)
        return ELMARK_OK;
    REQUIRE(hh && (th || !outputs) && order, "an array is NULL");
    regression job = {elmark_ranking_kernels(ELMARK_FLOAT64),
                      {neurons, outputs, round_up(neurons, RANKING_UNIT)},
                      hh,
                      least_pivot};
    void *memory = arena_allocate(lay_out, &job);
    if (!memory)
        return elmark_report(ELMARK_NO_MEMORY);
    start(&job.state, th);
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = rank(&job, count, order);
    fpmode_restore(mode);
    elmark_release(memory);
    return status;
}
