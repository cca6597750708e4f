/* Viterbi over delay lines, a window of frames at a time. Only the double variant is called. */
#include "hmm/band/delay_lines.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"
#include "simd/simd.h"

enum { SUMS = 8, ENTRIES = 4, SHORTEST_WINDOW = 128 }; /* the first two count vectors in flight */

/* Paths are indexed by the frame in which they are at a line's head. One that starts further down
 * a line was there before frame 0, and scores are 0 outside the sequence. */
typedef struct {
    const delay_lines *lines;
    const elmark_matrix *scores;
    int64_t span, stride; /* a window's frames, and those of a row below */
    int64_t first;        /* the window's first frame */
    real *columns;        /* a row for each column that is read */
    real *exits;       /* a row for each line: the best path that leaves it for a head in a frame */
    uint16_t *choices; /* [window][line][frame]: the best edge into the head, from frame 1 on */
} window;

static void lay_out(arena *memory, void *owner) {
    window *w = owner;
    w->columns = arena_take(memory, w->lines->n_columns * w->stride, sizeof(real));
    w->exits = arena_take(memory, w->lines->n_lines * w->stride, sizeof(real));
    w->choices = arena_take(memory, w->lines->n_lines * round_up(w->scores->rows, w->span),
                            sizeof(uint16_t));
}

/* Where the paths go that are at the line's head in the window's frames. */
INLINE real *entering(const window *w, int line) {
    return w->exits + line * w->stride + line_length(w->lines, line);
}

INLINE uint16_t *choice_at(const window *w, int line, int64_t t) {
    return w->choices + ((t - 1) / w->span * w->lines->n_lines + line) * w->span +
           (t - 1) % w->span;
}

static bool read_columns(const window *w) {
    int64_t first = max64(w->first, 0),
            count = min64(w->first + w->stride, w->scores->rows) - first;
    bool valid = true;
    memset(w->columns, 0, w->lines->n_columns * w->stride * sizeof(real));
    for (int slot = 0; slot < w->lines->n_columns; slot++) {
        elmark_matrix column = elmark_matrix_column(w->scores, w->lines->columns[slot]);
        real *out = w->columns + slot * w->stride + (first - w->first);
        const real *values = elmark_matrix_rows(&column, first, count, NULL,
                                                BY_PRECISION(ELMARK_FLOAT64, ELMARK_FLOAT32), out);
        for (int64_t t = 0; t < count; t++)
            valid &= (out[t] = values[t]) < INFINITY;
    }
    return valid;
}

/* The scores along a line, for each frame in which it can be entered. */
static void sum_line(const window *w, int line) {
    const int *slots = w->lines->slot_at + w->lines->line_starts[line];
    for (int64_t f = 0, length = line_length(w->lines, line); f < w->span; f += SUMS * WIDTH) {
        vec sums[SUMS] = {0};
        for (int k = 0; k < length; k++) {
            const real *scores = w->columns + slots[k] * w->stride + f + k;
            UNROLL for (int v = 0; v < SUMS; v++) sums[v] += v_load(scores + v * WIDTH);
        }
        UNROLL for (int v = 0; v < SUMS; v++) v_store(entering(w, line) + f + v * WIDTH, sums[v]);
    }
}

/* Enters each line in `count` vectors of frames, which no line is shorter than. */
INLINE void enter_lines(int count, const window *w, int64_t f) {
    typedef int32_t integers __attribute__((vector_size(WIDTH * sizeof(int32_t))));
    typedef uint16_t shorts __attribute__((vector_size(WIDTH * sizeof(uint16_t)), aligned(2)));
    const delay_lines *lines = w->lines;
    uint16_t *choices = choice_at(w, 0, w->first + f);
    for (int line = 0; line < lines->n_lines; line++, choices += w->span) {
        vec best[ENTRIES], choice[ENTRIES], index = v_zero();
        UNROLL for (int v = 0; v < count; v++) best[v] = v_set(-INFINITY), choice[v] = index;
        for (int64_t e = lines->edge_starts[line]; e < lines->edge_starts[line + 1];
             e++, index += 1) {
            const real *exits = w->exits + lines->source_lines[e] * w->stride + f;
            UNROLL for (int v = 0; v < count; v++) {
                vec weight = v_load(exits + v * WIDTH) + (real)lines->weights[e];
                choice[v] = v_select(v_less(best[v], weight), index, choice[v]);
                best[v] = v_max(weight, best[v]);
            }
        }
        real *out = entering(w, line) + f;
        UNROLL for (int v = 0; v < count; v++) {
            v_store(out + v * WIDTH, v_load(out + v * WIDTH) + best[v]);
            ((shorts *)choices)[v] =
                __builtin_convertvector(__builtin_convertvector(choice[v], integers), shorts);
        }
    }
}

static int enter_window(const window *w) {
    int64_t count = 1;
    for (int64_t f = 0; f < min64(w->span, w->scores->rows - w->first); f += count * WIDTH) {
        count = min64(min64(w->lines->shortest, w->span - f) / WIDTH, ENTRIES);
        count == 4   ? enter_lines(4, w, f)
        : count == 3 ? enter_lines(3, w, f)
        : count == 2 ? enter_lines(2, w, f)
                     : enter_lines(1, w, f);
        TRY(elmark_poll_after(w->lines->edge_starts[w->lines->n_lines] / 16));
    }
    return elmark_poll();
}

/* The first window ends with frame 0. */
static void start_paths(const window *w) {
    const delay_lines *lines = w->lines;
    for (int line = 0; line < lines->n_lines; line++)
        for (int k = 0, place = lines->line_starts[line]; k < line_length(lines, line);
             k++, place++)
            entering(w, line)[w->span - 1 - k] +=
                (real)(lines->model->log_start[lines->state_at[place]] - lines->from_head[place]);
}

static int forward(window *w) {
    const delay_lines *lines = w->lines;
    for (w->first = 1 - w->span;; w->first += w->span) {
        if (!read_columns(w))
            return ELMARK_INVALID;
        for (int line = 0; line < lines->n_lines; line++) {
            real *row = w->exits + line * w->stride;
            if (w->first > 0)
                memcpy(row, row + w->span, line_length(lines, line) * sizeof(real));
            sum_line(w, line);
            TRY(elmark_poll_after(line_length(lines, line) * w->span / 64));
        }
        if (w->first > 0)
            TRY(enter_window(w));
        else
            start_paths(w);
        if (w->first + w->span >= w->scores->rows)
            return ELMARK_OK;
    }
}

static double backtrace(const window *w, int64_t *path, int64_t row_step) {
    const delay_lines *lines = w->lines;
    const double *log_end = lines->model->log_end;
    int64_t t = w->scores->rows - 1;
    int line = 0, place = 0;
    double best = -INFINITY;
    for (int l = 0; l < lines->n_lines; l++)
        for (int k = 0, p = lines->line_starts[l]; k < line_length(lines, l); k++, p++) {
            double weight = entering(w, l)[t - k - w->first] + lines->from_head[p] +
                            (log_end ? log_end[lines->state_at[p]] : 0);
            if (isnan(weight))
                return NAN;
            if (weight > best || (weight == best && lines->state_at[p] < lines->state_at[place]))
                best = weight, line = l, place = p;
        }
    for (; isfinite(best) && t >= 0; t--, place--) {
        path[t * row_step] = lines->state_at[place];
        if (place == lines->line_starts[line] && t > 0) {
            line = lines->source_lines[lines->edge_starts[line] + *choice_at(w, line, t)];
            place = lines->line_starts[line + 1];
        }
    }
    return best;
}

static int viterbi(const delay_lines *lines, const elmark_matrix *scores, int64_t *path,
                   int64_t row_step, double *best) {
    window w = {lines, scores, .span = round_up(lines->longest, SHORTEST_WINDOW)};
    /* An odd number of cache lines, so that the rows do not share cache sets. */
    w.stride = (ceil_div(w.span + lines->longest, 8) | 1) * 8;
    void *memory = arena_allocate(lay_out, &w);
    if (!memory)
        return ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = forward(&w);
    if (status == ELMARK_OK && !((*best = backtrace(&w, path, row_step)) < INFINITY))
        status = ELMARK_INVALID;
    fpmode_restore(mode);
    elmark_release(memory);
    return status;
}

const delay_line_kernels VARIANT(elmark_delay_line_kernels) = {viterbi};
