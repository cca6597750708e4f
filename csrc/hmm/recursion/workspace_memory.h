/* Sizes, allocates and frees a recursion's workspace. */
#ifndef ELMARK_RECURSION_WORKSPACE_MEMORY_H
#define ELMARK_RECURSION_WORKSPACE_MEMORY_H

#include <string.h>

#include "hmm/chain/stationary.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/workspace.h"
#include "runtime/memory.h"

static void lay_out_inputs(arena *memory, workspace *w, size_t block_steps) {
    const chain *model = w->chain;
    size_t n = w->n, block_frames = block_steps * PANEL_LANES;
    bool counts = w->request.statistics && w->job->count_transitions;
    w->by_lane = arena_take(memory, LANES * elmark_chain_dense_stride(model), sizeof(real));
    w->column = arena_take(memory, 2 * n, sizeof(real));
    w->count_panels = arena_take(memory, counts * block_steps,
                                 panel_stride(2 * n + covariate_pairs(model)) * sizeof(real));
    if (model->kind == ELMARK_TABLES) {
        w->symbols = arena_take(memory, LANES * w->tile_length, sizeof(int));
        w->choices = arena_take(memory, picks_tables(w) ? 2 * n * n * CHOICES : 0, sizeof(real));
        w->by_frame = arena_take(memory, counts * (block_frames + 1), 2 * n * sizeof(real));
        w->frame_lists =
            arena_take(memory, counts * (model->n_inputs + 2 * block_frames + 1), sizeof(int));
        if (counts && w->frame_lists)
            memset(w->frame_lists, -1, model->n_inputs * sizeof(int));
        return;
    }
    w->covariates = arena_take(memory, block_steps * (1 + model->n_inputs), PANEL_ROW_BYTES);
    w->log_row_totals = arena_take(memory, block_steps * n, PANEL_ROW_BYTES);
    w->input_buffer = arena_take(memory, block_steps * model->n_inputs, PANEL_ROW_BYTES);
    for (number_form form = PROBABILITIES; form <= LOGARITHMS; form++) {
        w->matrix_panels[form] = arena_take(memory, block_steps * n * n, PANEL_ROW_BYTES);
        w->matrices[form] = ACROSS_CHUNKS
                                ? w->matrix_panels[form]
                                : arena_take(memory, w->tile_length * n * w->size, sizeof(real));
    }
}

static void lay_out_workspace(arena *memory, void *owner) {
    workspace *w = owner;
    const job *work = w->job;
    size_t length = w->tile_length, message = w->stride * sizeof(real);
    size_t block_steps = ceil_div(length, PANEL_LANES / LANES);
    size_t panel_step = panel_stride(w->n) * sizeof(real),
           n_checkpoints = ceil_div(w->steps, w->window) - 1;
    w->message = arena_take(memory, 2, message);
    w->message_exponents = w->message ? w->message + w->stride : NULL;
    w->posterior = arena_take(memory, 1, message);
    w->underflowed = arena_take(memory, 1, message);
    w->weights = arena_take(memory, w->n, sizeof(double));
    w->start_room = arena_take(memory, elmark_start_room(w->chain), sizeof(double));
    for (int i = 0; i < 2; i++)
        w->haloed[i] = arena_take(memory, !ACROSS_CHUNKS, message + 2 * HALO * sizeof(real));
    if (!ELMARK_SMALL && w->ring == MAX_PLUS && suits_pruning(w->chain)) {
        w->pruning.by_lane =
            arena_take(memory, 3 * LANES * elmark_chain_dense_stride(w->chain), sizeof(real));
        w->pruning.sources = arena_take(memory, LANES * (w->n + PRUNED_GROUP), sizeof(int));
    }
    w->starts = arena_take(memory, length + 1, sizeof(uint32_t));
    w->boundaries = arena_take(memory, length + 1, sizeof(uint32_t));
    w->marks = arena_take(memory, length + 1, sizeof(uint32_t));
    w->likelihoods = arena_take(memory, length, message);
    w->likelihood_exponents = arena_take(memory, w->ring == SUM_PRODUCT ? length : 0, message);
    w->shifts = arena_take(memory, length * LANES, sizeof(real));
    w->shift_panel = ACROSS_CHUNKS ? w->shifts : arena_take(memory, block_steps, PANEL_ROW_BYTES);
    w->log_totals = arena_take(memory, work->log_c ? length * LANES : 0, sizeof(real));
    w->states = arena_take(memory, work->path ? length * LANES : 0, sizeof(real));
    w->results = arena_take(
        memory, w->backward == SMOOTH || work->log_filtered || work->log_predicted ? length : 0,
        message);
    for (int i = 0; i < 3; i++)
        w->staging[i] = arena_take(
            memory, ACROSS_CHUNKS || (i && !work->statistics && !work->log_c) ? 0 : block_steps,
            panel_step);
    w->emitters = arena_take(memory, w->chain->emitter_of_state ? block_steps : 0,
                             panel_stride(w->chain->n_emitters) * sizeof(real));
    w->scratch = arena_take(memory, 1,
                            w->emissions->scratch_bytes +
                                block_steps * w->emissions->scratch_bytes_per_step);
    w->spill = arena_take(memory,
                          block_steps * max64(max64(w->n, w->chain->n_emitters),
                                              work->gradient ? w->emissions->n_features : 0),
                          PANEL_ROW_BYTES);
    if (w->chain->kind != ELMARK_FIXED)
        lay_out_inputs(memory, w, block_steps);
    w->checkpoints = arena_take(memory, 2 * n_checkpoints, message);
    w->checkpoint_scales = arena_take(memory, n_checkpoints, sizeof(scale_state));
    w->tile_is_extended =
        arena_take(memory, w->backward ? ceil_div(w->window, length) : 0, sizeof(bool));
    w->filtered = arena_take(memory,
                             w->backward          ? (size_t)w->window
                             : w->filtered_stride ? length
                                                  : 1,
                             message);
    w->predicted = arena_take(memory, w->predicted_stride ? w->window : 1, message);
}

/* Long enough to spread the cost of setting a tile up, and short enough to stay in cache. Counting
 * wants longer ones, since each sum ends with a reduction across lanes. */
static int choose_tile_length(const workspace *w) {
    int64_t width =
        max64(w->chain->kind == ELMARK_LOGISTIC ? w->n * w->n : w->n, w->emissions->rows_per_step);
    int64_t steps = clamp64(1024 / width,
                            w->request.statistics && width <= 2048 ? 32
                            : width <= 16384                       ? 4
                                                                   : 1,
                            128);
    if (ELMARK_SMALL)
        steps = min64(steps, 4);
    /* A tile also sets how often the recursion looks for an interruption. */
    int64_t step_cost = (w->chain->n_cells + w->emissions->operations) * PANEL_LANES;
    steps = clamp64((INT64_C(1) << 26) / step_cost, 1, steps);
    return (int)min64(steps * (PANEL_LANES / LANES), w->steps);
}

static int64_t choose_window(const workspace *w) {
    if (!w->backward)
        return w->steps;
    int64_t step_bytes =
        (w->filtered_stride + w->predicted_stride + w->job->always_extended * w->stride) *
        (int64_t)sizeof(real);
    /* The square root bounds the checkpoints too, where a step is huge. */
    int64_t window = max64(LATTICE_BYTES / step_bytes, (int64_t)sqrt((double)w->steps));
    return min64(round_up(window, w->tile_length), w->steps);
}

/* Sets the sizes of a recursion, and allocates nothing. */
static void workspace_shape(workspace *w, const job *work, const recursion_request *request,
                            int64_t steps) {
    const chain *model = &work->hmm->chain;
    *w = (workspace){work,
                     model,
                     work->hmm->emissions,
                     *request,
                     work->maximise ? MAX_PLUS : SUM_PRODUCT,
                     request->backward ? work->backward : NO_BACKWARD_PASS,
                     model->n_states,
                     rows_for(model->n_states),
                     .no_chunk = {.begin = -1, .end = -1},
                     .steps = steps};
    w->size = w->rows * ROW;
    w->stride = ACROSS_CHUNKS ? panel_stride(w->n) : w->size;
    if (!ACROSS_CHUNKS && suits_strips(model))
        w->stride = (w->rows | 1) * ROW; /* counting reads down the steps, over all cache sets */
    if (!ACROSS_CHUNKS)
        w->padding = v_select(v_less(v_iota(), v_set((real)(w->n + WIDTH - w->size))), v_zero(),
                              v_set(INFINITY));
    w->filtered_stride = w->backward || work->filtered || work->log_filtered ? w->stride : 0;
    w->predicted_stride = w->backward == SMOOTH ? w->stride : 0;
    w->extended_stride = w->backward ? w->stride : 0;
    w->tile_length = choose_tile_length(w);
    w->window = choose_window(w);
}

/* Values in each half of the extended-range lattice. */
static ptrdiff_t extended_size(const workspace *w) {
    return w->backward ? w->window * w->stride : w->stride;
}

static size_t recursion_bytes(const job *work, const recursion_request *request, int64_t steps) {
    workspace w;
    workspace_shape(&w, work, request, steps);
    return arena_size(lay_out_workspace, &w) + 2 * extended_size(&w) * sizeof(real) +
           2 * CACHE_LINE;
}

/* Most recursions never need the extended-range part of the lattice, so it comes on demand. */
static bool make_extended(workspace *w, tile *t) {
    ptrdiff_t half = extended_size(w);
    if (!w->extended_lattice && !(w->extended_lattice = elmark_allocate(2 * half * sizeof(real))))
        return false;
    t->extended = true;
    t->mantissas = w->extended_lattice + (t->filtered - w->filtered);
    t->exponents = t->mantissas + half;
    return true;
}

static void fill_choices(const workspace *w, transition *step, real *choices) {
    step->choices = choices;
    for (ptrdiff_t total = 0; total < w->n; total++) {
        for (ptrdiff_t source = 0; source < w->n; source++, choices += CHOICES) {
            for (int k = 0; k < CHOICES; k++)
                choices[k] =
                    step->matrix[(min64(k, w->chain->n_inputs) * w->n + source) * step->stride +
                                 total];
            v_lay_out_choices(choices);
        }
    }
}

static bool start_pruning(workspace *w) {
    pruning *self = w->ahead.pruning = &w->pruning;
    *self = (pruning){elmark_chain_dense(w->chain, opposite(w->job->way), LOGARITHMS),
                      w->n,
                      w->ahead.stride,
                      LANES,
                      self->by_lane,
                      self->sources,
                      .reach = 3};
    fill(self->by_lane, 3 * LANES * self->stride, 0);
    return self->rows != NULL;
}

/* Starts every lane from a flat message; the caller sets the origins. Needs workspace_free even if
 * it fails. */
static int workspace_init(workspace *w, const job *work, const recursion_request *request,
                          int64_t steps) {
    const chain *model = &work->hmm->chain;
    workspace_shape(w, work, request, steps);
    if (!(w->memory = arena_allocate(lay_out_workspace, w)) ||
        !transition_init(&w->ahead, model, work->way, w->ring, request->threads, w->haloed[0]) ||
        (w->backward == SMOOTH && !transition_init(&w->back, model, opposite(work->way), w->ring,
                                                   request->threads, w->haloed[0])))
        return ELMARK_NO_MEMORY;

    if (w->pruning.sources && !start_pruning(w))
        return ELMARK_NO_MEMORY;
    w->frame_stride = ELMARK_SMALL ? 0 : elmark_matrix_dense_stride(&work->frames);
    w->ahead.failure = w->back.failure = &w->failure;
    if (picks_tables(w))
        fill_choices(w, &w->ahead, w->choices);
    if (picks_tables(w) && w->backward == SMOOTH)
        fill_choices(w, &w->back, w->choices + w->n * w->n * CHOICES);
    for (int lane = 0; lane < LANES; lane++)
        w->chunks[lane] = lane < request->n_chunks ? request->chunks[lane] : &w->no_chunk;
    for (int i = 0; i < 2 && !ACROSS_CHUNKS; i++)
        fill(w->haloed[i], w->size + 2 * HALO, 0);

    fill(w->posterior, w->size, 0);
    fill(w->message, w->size, w->ring == MAX_PLUS ? 0 : 1);
    for (ptrdiff_t k = w->n * LANES; k < w->size; k++)
        w->message[k] = semiring_zero(w->ring);
    return ELMARK_OK;
}

static void workspace_free(workspace *w) {
    elmark_release(w->extended_lattice);
    elmark_release(w->memory);
}

#endif
