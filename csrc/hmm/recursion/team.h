/* A team: recursions across states that take their steps together on one thread, and so share each
 * load of a dense matrix. Each member keeps its own workspace and gets the bits that it would get
 * alone, so teams may be formed to suit the threads. A tile in extended range runs alone. */
#ifndef ELMARK_RECURSION_TEAM_H
#define ELMARK_RECURSION_TEAM_H

#include "hmm/recursion/passes.h"
#include "hmm/recursion/strips.h"

typedef struct {
    workspace *w;
    tile t;
    bool in_step; /* its tile is scaled, and nothing has underflowed so far */
    int first;    /* the backward pass has no use for the burn-in before this step */
    scale_state before;
    streams ahead;
} member;

/* The members that have a tile at some place in their lattices. */
typedef struct {
    member members[MAX_TEAM];
    int count, longest;
} team;

#define EACH_MEMBER(m, tiles) \
    for (member *m = (tiles)->members; m < (tiles)->members + (tiles)->count; m++)

static bool takes_step(const member *m, int s) {
    return m->in_step && s >= m->first && s < m->t.length;
}

static void add_product(products *step, const real *in, real *out) {
    step->in[step->count] = in;
    step->out[step->count++] = out;
}

/* Row s of the member's stream, and a step of its lattice. */
static void add_prefetches(products *step, member *m, int s, int lattice_step) {
    const workspace *w = m->w;
    ptrdiff_t at = far_step(w, &m->t, lattice_step);
    if (at >= 0) {
        step->fetched[step->n_fetched++] = (uintptr_t)(w->filtered + at);
        step->fetched[step->n_fetched++] = (uintptr_t)(w->predicted + at);
    }
    if (m->ahead.row_bytes == w->n * sizeof(real))
        step->fetched[step->n_fetched++] = m->ahead.starts[0] + s * w->n * sizeof(real);
    else
        prefetch_turn(&m->ahead);
}

static void take_steps(const transition *matrix, const products *step, int s) {
    multiply_strips(matrix->strips, matrix->n_states, step, 0, matrix->rows, s % 2);
}

/* The part of sweep_steps before the product. Returns false where that would. */
static bool observe_step(member *m, int s) {
    workspace *w = m->w;
    real *predicted = predicted_at(m->w, &m->t, s);
    const real *likelihoods = w->likelihoods + s * w->stride;
    if (w->marks[s] && open_lanes(w, &m->t, s, (any_message){predicted, NULL}))
        return false;
    if (w->job->log_predicted)
        copy_rows(w->results + s * w->stride, predicted, w->rows);
    if (s % RESCALE_PERIOD == 0)
        observe_rescaled(SUM_PRODUCT, w->shifts, s, w->rows, predicted, likelihoods,
                         filtered_at(m->w, &m->t, s));
    else
        observe(SUM_PRODUCT, w->rows, predicted, likelihoods, filtered_at(m->w, &m->t, s));
    return true;
}

/* And the part after it. */
static bool check_step(member *m, int s) {
    workspace *w = m->w;
    real *next = predicted_at(m->w, &m->t, s + 1);
    record_shifts(w, s, s + 1);
    if (underflows(lowest_of(w, next, w->rows)))
        return false;
    if (w->marks[s + 1])
        close_lanes(w, &m->t, s, filtered_at(m->w, &m->t, s), (any_message){next, NULL});
    return true;
}

static int sweep_together(team *tiles) {
    EACH_MEMBER(m, tiles) {
        TRY(elmark_poll());
        enter_tile(m->w, &m->t);
        stream_next_frames(m->w, &m->t, &m->ahead);
        m->before = m->w->scale;
        m->in_step = is_scaled(m->w);
        if (m->in_step && !load_likelihoods(m->w, &m->t, PROBABILITIES))
            return m->w->failure ? m->w->failure : ELMARK_INVALID;
    }
    for (int s = 0; s < tiles->longest; s++) {
        products step;
        step.count = step.n_fetched = 0;
        EACH_MEMBER(m, tiles) {
            if (!takes_step(m, s) || !(m->in_step = observe_step(m, s)))
                continue;
            add_product(&step, filtered_at(m->w, &m->t, s), predicted_at(m->w, &m->t, s + 1));
            add_prefetches(&step, m, s, s + 2);
        }
        take_steps(&tiles->members->w->ahead, &step, s);
        EACH_MEMBER(m, tiles) {
            if (takes_step(m, s))
                m->in_step = check_step(m, s);
        }
    }
    EACH_MEMBER(m, tiles) {
        workspace *w = m->w;
        int status = ELMARK_OK;
        if (m->in_step && !logs_underflow(w, &m->t))
            copy_rows(w->message, predicted_at(m->w, &m->t, m->t.length), w->rows);
        else
            status = sweep_in_extended_range(w, &m->t, &m->before);
        TRY(leave_forward_tile(w, &m->t, status));
    }
    return ELMARK_OK;
}

static int smooth_together(team *tiles) {
    EACH_MEMBER(m, tiles) {
        TRY(enter_backward_tile(m->w, &m->t));
        m->in_step = !m->t.extended;
        owned_steps(m->w, &m->t, 0, &m->first, &(int){0});
        stream_posteriors(m->w, &m->t, &m->ahead);
    }
    for (int s = tiles->longest - 1; s >= 0; s--) {
        products step;
        step.count = step.n_fetched = 0;
        uint32_t ending[MAX_TEAM];
        EACH_MEMBER(m, tiles) {
            if (!takes_step(m, s))
                continue;
            workspace *w = m->w;
            real *result = w->results + s * w->stride, *ratio = predicted_at(m->w, &m->t, s + 1),
                 *after = s == m->t.length - 1 ? w->posterior : result + w->stride;
            enter_chunks(w, &m->t, s, after);
            ending[step.count] = lanes_ending(w, &m->t, s);
            divide(w->rows, after, ratio, ratio);
            add_prefetches(&step, m, s, s - 2);
            add_product(&step, ratio, result);
        }
        take_steps(&tiles->members->w->back, &step, s);
        const uint32_t *ends = ending;
        EACH_MEMBER(m, tiles) {
            if (!takes_step(m, s))
                continue;
            real *result = m->w->results + s * m->w->stride;
            observe(SUM_PRODUCT, m->w->rows, result, filtered_at(m->w, &m->t, s), result);
            if (*ends++)
                end_lanes(m->w, &m->t, s, ALL_LANES);
            leave_chunks(m->w, &m->t, s, result);
        }
    }
    EACH_MEMBER(m, tiles) {
        if (m->in_step && m->first == 0)
            carry_posterior(m->w);
        else if (!m->in_step)
            smooth_tile(m->w, &m->t);
        TRY(m->w->failure);
        if (owns_any(m->w))
            use_posteriors(m->w, &m->t);
        TRY(m->w->failure);
    }
    return ELMARK_OK;
}

/* Tile `index` of window k, of those members that have at least `windows` windows. */
static team tiles_at(workspace *all, int count, int64_t k, int64_t index, int64_t windows) {
    team tiles = {0};
    for (workspace *w = all; w < all + count; w++) {
        if (n_windows(w) < windows || index >= tiles_in_window(w, k))
            continue;
        tile t = tile_in_window(w, k, index * w->tile_length);
        tiles.members[tiles.count++] = (member){w, t};
        tiles.longest = (int)max64(tiles.longest, t.length);
    }
    return tiles;
}

static int forward_windows(workspace *all, int count, int64_t k, int64_t windows) {
    for (int64_t index = 0;; index++) {
        team tiles = tiles_at(all, count, k, index, windows);
        if (tiles.count == 0)
            return ELMARK_OK;
        TRY(sweep_together(&tiles));
    }
}

static int run_passes_together(workspace *all, int count) {
    int64_t windows = 0;
    for (workspace *w = all; w < all + count; w++)
        windows = max64(windows, n_windows(w));
    for (int64_t k = 0; k < windows; k++) {
        for (workspace *w = all; w < all + count; w++)
            save_checkpoint(w, k);
        TRY(forward_windows(all, count, k, k + 1));
    }
    for (workspace *w = all; w < all + count; w++)
        w->chunks[0]->log_prob = w->scale.log_prob[0];

    for (int64_t k = windows - 1; all->backward && k >= 0; k--) {
        int64_t n_tiles = 0;
        for (workspace *w = all; w < all + count; w++) {
            restore_checkpoint(w, k);
            n_tiles = max64(n_tiles, k < n_windows(w) ? tiles_in_window(w, k) : 0);
        }
        TRY(forward_windows(all, count, k, k + 2));
        for (int64_t index = n_tiles - 1; index >= 0; index--) {
            team tiles = tiles_at(all, count, k, index, k + 1);
            TRY(smooth_together(&tiles));
        }
    }
    return ELMARK_OK;
}

static int run_team(const job *work, const recursion_request *requests, int count) {
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    workspace all[MAX_TEAM];
    int started = 0, status = ELMARK_OK;
    for (; started < count && status == ELMARK_OK; started++)
        status = start_recursion(all + started, work, requests + started);
    if (status == ELMARK_OK)
        status = run_passes_together(all, count);
    while (started > 0)
        workspace_free(all + --started);
    fpmode_restore(mode);
    return status;
}

#endif
