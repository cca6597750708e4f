/* Moves scores from the caller's columns into strips, and posteriors back. */
#ifndef ELMARK_BAND_COLUMNS_H
#define ELMARK_BAND_COLUMNS_H

#include "hmm/band/strips.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"

enum { READ_AHEAD_BYTES = 512 << 10 };

INLINE real *slot_values(const column_block *block, int slot) {
    return block->values + (ptrdiff_t)slot * BLOCK;
}

static void assign_slots(const band_workspace *w, column_block *block, bool by_state) {
    const band *graph = &w->task->graph;
    int64_t n = graph->n_states, n_columns = by_state ? n : w->task->scores.columns;
    int *slots = w->slot_of_column, count = 0;
    memset(slots, 0, n_columns * sizeof *slots);
    for (int64_t i = 0; i < n; i++)
        slots[by_state ? i : band_column(graph, i)] = 1;
    for (int column = 0; column < n_columns; column++)
        if (slots[column])
            block->column_of_slot[slots[column] = count++] = column;
    for (int64_t i = 0; i < w->n_strips * STRIP; i++)
        block->slot_of_state[striped(i)] =
            i < n ? slots[by_state ? i : band_column(graph, i)] : count;
    block->n_slots = count;
    for (int f = 0; f < BLOCK; f++)
        slot_values(block, count)[f] = -INFINITY;
}

/* Brings `count` runs of memory into the cache in their own order, which the processor streams.
 * Prefetch instructions do not start its streaming. */
static void touch_runs(const volatile real *first, ptrdiff_t stride, int64_t count,
                       int64_t length) {
    for (int64_t run = 0; run < count; run++)
        for (int64_t at = 0; at < length; at += CACHE_LINE / sizeof(real))
            (void)first[run * stride + at];
}

/* A whole block of at least WIDTH columns, of which many are read. */
static void read_squares(const column_block *block, range slots, const real *rows, ptrdiff_t stride,
                         int n_columns) {
    const int *columns = block->column_of_slot;
    for (int64_t slot = slots.first, end = slot; slot < slots.end; slot = end) {
        int corner = (int)min64(columns[slot], n_columns - WIDTH);
        while (end < slots.end && columns[end] < corner + WIDTH)
            end++;
        real *out = slot_values(block, (int)slot);
        for (int f = 0; f < BLOCK; f += WIDTH) {
            vec square[WIDTH], spare[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] =
                v_load(rows + (f + i) * stride + corner);
            v_transpose(square);
            if (end - slot == WIDTH) {
                UNROLL for (int i = 0; i < WIDTH; i++) v_store(out + i * BLOCK + f, square[i]);
                continue;
            }
            UNROLL for (int i = 0; i < WIDTH; i++) spare[i] = square[i];
            for (int64_t k = slot; k < end; k++)
                v_store(out + (k - slot) * BLOCK + f, spare[columns[k] - corner]);
        }
    }
}

/* For scores whose frames are rows in memory. */
static void read_rows(const band_workspace *w, int64_t t, int count, range slots, const real *rows,
                      ptrdiff_t stride) {
    const int *columns = w->scores.column_of_slot;
    int n_columns = (int)w->task->scores.columns, lowest = columns[slots.first];
    int64_t spanned = columns[slots.end - 1] - lowest + 1;
    if (count == BLOCK && n_columns >= WIDTH && spanned <= 4 * (slots.end - slots.first)) {
        touch_runs(rows + t * stride + lowest, stride, BLOCK, spanned);
        read_squares(&w->scores, slots, rows + t * stride, stride, n_columns);
        return;
    }
    bool reads_most_lines =
        spanned * sizeof(real) <= 2 * CACHE_LINE * (size_t)(slots.end - slots.first);
    for (int f = 0; f < count; f++) {
        const real *row = rows + (t + f) * stride;
        real *out = w->scores.values + f;
        if (reads_most_lines)
            touch_runs(row + lowest, 0, 1, spanned);
        for (int64_t slot = slots.first; slot < slots.end; slot++)
            out[slot * BLOCK] = row[columns[slot]];
    }
}

/* For any other scores. */
static void read_columns(const band_workspace *w, int64_t t, int count, range slots) {
    elmark_matrix transposed = elmark_matrix_transposed(&w->task->scores);
    ptrdiff_t stride = 0;
    const real *runs = elmark_matrix_in_place(&transposed, PRECISION, &stride);
    int64_t ahead = round_up(1 + READ_AHEAD_BYTES / sizeof(real) / w->scores.n_slots, BLOCK);
    bool reads_ahead = t % ahead == 0;
    for (int slot = (int)slots.first; slot < slots.end; slot++) {
        int column = w->scores.column_of_slot[slot];
        real *out = slot_values(&w->scores, slot);
        if (runs && count == BLOCK) {
            const real *run = runs + column * stride + t;
            if (reads_ahead)
                touch_runs(run, 0, 1, min64(ahead, w->frames.end - t));
            UNROLL for (int f = 0; f < BLOCK; f += WIDTH) v_store(out + f, v_load(run + f));
            continue;
        }
        elmark_matrix one = elmark_matrix_column(&w->task->scores, column);
        memmove(out, elmark_matrix_rows(&one, t, count, NULL, PRECISION, out),
                count * sizeof(real));
    }
}

/* Reads `count` frames from t on, for a range of slots. Returns false for NaN or +inf. */
static bool read_scores(const band_workspace *w, int64_t t, int count, range slots) {
    const column_block *block = &w->scores;
    if (slots.first >= slots.end)
        return true;
    if (count < BLOCK)
        memset(slot_values(block, (int)slots.first), 0,
               (slots.end - slots.first) * BLOCK * sizeof(real));
    ptrdiff_t stride;
    const real *rows = elmark_matrix_in_place(&w->task->scores, PRECISION, &stride);
    rows ? read_rows(w, t, count, slots, rows, stride) : read_columns(w, t, count, slots);
    uint32_t every_lane = (UINT32_C(1) << WIDTH) - 1, valid = every_lane;
    for (int64_t at = slots.first * BLOCK; at < slots.end * BLOCK; at += WIDTH)
        valid &= v_bits(v_less(v_load(block->values + at), v_set(INFINITY)));
    return valid == every_lane;
}

/* A range that has all the slots of some strips. */
static range slots_of(const band_workspace *w, range strips) {
    const band *graph = &w->task->graph;
    if (graph->shape == BAND_CTC || graph->columns)
        return (range){0, w->scores.n_slots};
    return (range){strips.first * STRIP, min64(strips.end * STRIP, graph->n_states)};
}

/* Reads again the scores of some strips: by their states, if those have few of the slots. */
static void reread_scores(const band_workspace *w, int64_t t, int count, range strips) {
    const band *graph = &w->task->graph;
    range slots = slots_of(w, strips);
    int64_t step = 1 + (graph->shape == BAND_CTC), first = strips.first * STRIP,
            end = min64(strips.end * STRIP, graph->n_states), n_listed = 0;
    ptrdiff_t stride;
    const real *rows = elmark_matrix_in_place(&w->task->scores, PRECISION, &stride);
    if (!rows || 2 * (end - first) / step >= slots.end - slots.first) {
        read_scores(w, t, count, slots);
        return;
    }
    int *listed = w->slot_of_column;
    for (int64_t i = first; i < end; i += i == first ? 1 : step) /* CTC's blank once */
        listed[n_listed++] = w->scores.slot_of_state[striped(i)];
    for (int f = 0; f < count; f++) {
        const real *row = rows + (t + f) * stride;
        for (int64_t k = 0; k < n_listed; k++)
            slot_values(&w->scores, listed[k])[f] = row[w->scores.column_of_slot[listed[k]]];
    }
}

/* Fills the tile with a strip's scores, for WIDTH frames from the block's frame f on. */
INLINE void load_tile(band_shape shape, const band_workspace *w, int64_t strip, int f) {
    const real *values = w->scores.values + f;
    vec *tile = w->tile;
    for (int r = shape == BAND_CTC; r < ROWS; r += 1 + (shape == BAND_CTC)) {
        const int *slots = w->scores.slot_of_state + strip * STRIP + r * WIDTH;
        vec square[WIDTH];
        UNROLL for (int i = 0; i < WIDTH; i++) square[i] =
            v_load(values + (ptrdiff_t)slots[i] * BLOCK);
        v_transpose(square);
        UNROLL for (int i = 0; i < WIDTH; i++) tile[i * ROWS + r] = square[i];
    }
}

/* The reverse: adds the tile to the posteriors. CTC has all its blanks in the first row. */
INLINE void add_tile(band_shape shape, const band_workspace *w, int64_t strip, int f) {
    real *values = w->posteriors.values + f;
    for (int r = 0; r < ROWS; r++) {
        if (r && is_blank(shape, r))
            continue;
        const int *slots = w->posteriors.slot_of_state + strip * STRIP + r * WIDTH;
        vec square[WIDTH];
        UNROLL for (int i = 0; i < WIDTH; i++) square[i] = w->tile[i * ROWS + r];
        v_transpose(square);
        if (is_blank(shape, r))
            UNROLL for (int i = 1; i < WIDTH; i++) square[0] += square[i];
        UNROLL for (int i = 0; i < WIDTH; i++) {
            if (i && is_blank(shape, r))
                break;
            real *sums = values + (ptrdiff_t)slots[i] * BLOCK;
            v_store(sums, v_load(sums) + square[i]);
        }
    }
}

INLINE vec v_exp_or_overflow(vec x) {
    vec limit = v_set((real)(EXPONENT_BIAS * LN2)), result = v_min(x, limit);
    v_exps(1, &result);
    return v_select(v_less(limit, x), v_set(INFINITY), result);
}

static void exponentiate_frame(const elmark_matrix *scores, int64_t t, real *out) {
    ptrdiff_t stride;
    const real *row = elmark_matrix_in_place(scores, PRECISION, &stride);
    row = row ? row + t * stride : elmark_matrix_rows(scores, t, 1, NULL, PRECISION, out);
    int64_t at = 0;
    for (; at + WIDTH <= scores->columns; at += WIDTH)
        v_store(out + at, v_exp_or_overflow(v_load(row + at)));
    int rest = (int)(scores->columns - at);
    if (rest && at && row != out) /* the last vector overlaps the one before */
        v_store(out + at + rest - WIDTH, v_exp_or_overflow(v_load(row + at + rest - WIDTH)));
    else if (rest)
        v_store_first(out + at, v_exp_or_overflow(v_load_first(row + at, rest, 0)), rest);
}

/* Writes `count` rows of the output from frame t on, in which only `slots` have a posterior. */
static void write_posteriors(const band_workspace *w, int64_t t, int count, range slots) {
    const band_task *task = w->task;
    const column_block *block = &w->posteriors;
    int64_t width = task->form == POSTERIORS_BY_STATE ? task->graph.n_states : task->scores.columns;
    size_t row_bytes = width * elmark_real_bytes(task->output_precision);
    real factor = task->form == SOFTMAX_GRADIENT ? -1 : (real)factor_of(task);
    for (int f = 0; f < count; f++) {
        void *row = (char *)task->posteriors + (t + f) * task->row_step * row_bytes;
        if (task->form == SOFTMAX_GRADIENT)
            exponentiate_frame(&task->scores, t + f, row);
        else
            memset(row, 0, row_bytes);
        if (task->output_precision == PRECISION)
            for (int slot = (int)slots.first; slot < slots.end; slot++)
                ((real *)row)[block->column_of_slot[slot]] += factor * slot_values(block, slot)[f];
        else
            for (int slot = (int)slots.first; slot < slots.end; slot++)
                ((float *)row)[block->column_of_slot[slot]] =
                    (float)(factor * slot_values(block, slot)[f]);
    }
}

#endif
