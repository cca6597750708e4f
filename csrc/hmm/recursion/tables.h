/* Transitions with one table for each input symbol, as in an input-output HMM (Bengio and
 * Frasconi 1995). */
#ifndef ELMARK_RECURSION_TABLES_H
#define ELMARK_RECURSION_TABLES_H

#include "hmm/recursion/few_states.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/workspace.h"

/* The slow way, for runs with a value that names no table. That is allowed where it is not read. */
static bool sift_symbols(const workspace *w, int lane, int64_t first, int count, int *symbols) {
    int n_tables = w->chain->n_inputs;
    for (int s = 0; s < count; s++) {
        if (w->starts[s + 1] >> lane & 1)
            symbols[s] = 0;
        else if (elmark_matrix_indices(&w->job->inputs, first + s, 1, n_tables, symbols + s) != 0)
            return false;
    }
    return true;
}

static bool load_symbols(workspace *w, const tile *t) {
    const elmark_matrix *inputs = &w->job->inputs;
    int n_tables = w->chain->n_inputs;
    for (int lane = 0; lane < LANES; lane++) {
        int *symbols = w->symbols + lane * w->tile_length;
        int64_t first = first_input(w, w->origin[lane] + t->first);
        int count = (int)min64(t->length, inputs->rows - first);
        symbols[t->length - 1] = lacks_last_input(w) ? n_tables : 0;
        if (elmark_matrix_indices(inputs, first, count, n_tables, symbols) != 0 &&
            !sift_symbols(w, lane, first, count, symbols))
            return false;
    }
    return true;
}

/* The table of a lane's step, in a view of all tables. */
INLINE const real *table_at(const workspace *w, const real *tables, int s, int lane) {
    return tables + w->symbols[lane * w->tile_length + s] * w->n * w->ahead.stride;
}

/* Of states, for each lane of a vector, that fit the registers. */
enum { TABLE_VECTORS = WIDTH == 2 ? 4 : REGISTERS * 3 / 4 / WIDTH + (WIDTH > REGISTERS * 3 / 4) };

/* `count` vectors of totals from state `first` on, for the lanes of one vector of a row. */
INLINE void table_block(semiring ring, int count, ptrdiff_t n, ptrdiff_t stride,
                        const real *const *tables, ptrdiff_t first, const real *in, real *out) {
    vec squares[TABLE_VECTORS][WIDTH];
    UNROLL for (int c = 0; c < count; c++) tile_clear(ring, 1, WIDTH, squares[c]);
    for (ptrdiff_t k = 0, at = first; k < n; k++, at += stride) {
        UNROLL for (int lane = 0; lane < WIDTH; lane++) {
            UNROLL for (int c = 0; c < count; c++) squares[c][lane] =
                semiring_step_in_tile(ring, c + lane, v_set(in[k * LANES + lane]),
                                      v_load(tables[lane] + at + c * WIDTH), squares[c][lane]);
        }
    }
    UNROLL for (int c = 0; c < count; c++) {
        v_transpose(squares[c]);
        UNROLL for (int i = 0; i < WIDTH; i++) if (first + c * WIDTH + i < n)
            v_store(out + (first + c * WIDTH + i) * LANES, squares[c][i]);
    }
}

/* The lanes have different tables, so each takes its step with its states across a vector. */
INLINE void multiply_tables(semiring ring, ptrdiff_t n, const workspace *w, const transition *step,
                            int s, const real *in, real *out) {
    if (!ACROSS_CHUNKS) {
        transition fixed = {n, w->rows, table_at(w, step->matrix, s, 0), .stride = step->stride};
        multiply_rows(ring, &fixed, in, 0, w->rows, out);
        return;
    }
    for (int v = 0; v < VECTORS; v++) {
        const real *tables[WIDTH];
        UNROLL for (int lane = 0; lane < WIDTH; lane++) tables[lane] =
            table_at(w, step->matrix, s, v * WIDTH + lane);
        for (ptrdiff_t done = 0, vectors = ceil_div(n, WIDTH), count; done < vectors;
             done += count) {
            count = block_size(vectors - done, TABLE_VECTORS);
#define TABLE_BLOCK(size) \
    table_block(ring, size, n, step->stride, tables, done *WIDTH, in + v * WIDTH, out + v * WIDTH)
            WITH_BLOCK_SIZE(count, TABLE_VECTORS, TABLE_BLOCK);
        }
    }
}

INLINE vpicks picks_at(const workspace *w, int s) {
    return v_picks(w->symbols + s, w->tile_length);
}

/* The entries of a few tables lie side by side, and each lane picks its own. `n` is a constant. */
INLINE void multiply_picked(semiring ring, int n, const real *choices, vpicks picks, const real *in,
                            real *out) {
    vec sums[FEW_STATES * VECTORS];

    UNROLL for (int k = 0; k < n; k++) {
        UNROLL for (int r = 0; r < n; r++) {
            vec picked[TILE_VECTORS];
            v_pick(choices + (r * n + k) * CHOICES, picks, picked);
            EACH_VECTOR(v) add_term(ring, k, picked[v], row_load(in, k, v), sums + r * VECTORS + v);
        }
    }
    tile_store(n, VECTORS, sums, out, ROW);
}

#endif
