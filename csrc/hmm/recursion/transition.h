/* One step of the chain: the product of a message and the transition matrix, sum-product or
 * max-plus. */
#ifndef ELMARK_RECURSION_TRANSITION_H
#define ELMARK_RECURSION_TRANSITION_H

#include <limits.h>
#include <string.h>

#include "hmm/recursion/epilogue.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/pruning.h"
#include "hmm/recursion/recursion.h"
#include "hmm/recursion/strips.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/small.h"

typedef struct {
    ptrdiff_t n_states, rows;
    const real *matrix; /* NULL if there are edges or strips */
    const real *strips;
    bool descending; /* the order in which the last step read them */
    ptrdiff_t stride;
    const edges *edges;
    bool is_band;
    pruning *pruning; /* NULL unless it is worth trying */
    int *failure;     /* where a split step leaves an interruption */
    real *haloed;     /* across states: room for a message, with HALO zeros on either side */
    int n_tasks;      /* column blocks that a dense step is split into */
    bool varies;      /* with the inputs; `matrix` then has the tables or the coefficients */
    real *choices; /* N x N x CHOICES, by total and source; NULL unless the lanes pick from them */
} transition;

INLINE bool has_strips(const transition *self) {
    return !ELMARK_SMALL && !ACROSS_CHUNKS && self->strips;
}

/* The edges whose blocks are the rows of a message. */
static const edge_blocking ROW_EDGES = ACROSS_CHUNKS ? SINGLY : BY_DIAGONALS;

static const edge_blocking BAND_EDGES = ACROSS_CHUNKS ? BY_SOURCES : BY_LONG_DIAGONALS;
enum { HALO = BAND_ROWS * WIDTH };

/* Across chunks a multiplication takes half as long. */
enum { CELLS_PER_TASK = STEP_TASK_CELLS << ACROSS_CHUNKS };

static bool transition_init(transition *self, const chain *model, direction way, semiring ring,
                            int threads, real *haloed) {
    number_form form = ring == MAX_PLUS ? LOGARITHMS : PROBABILITIES;
    *self =
        (transition){model->n_states, rows_for(model->n_states),
                     .stride = elmark_chain_dense_stride(model), .haloed = haloed, .n_tasks = 1};
    if ((self->varies = model->kind != ELMARK_FIXED))
        return (self->matrix = elmark_chain_dense(model, opposite(way), form)) != NULL;
    self->is_band = model->is_band && self->rows >= BAND_ROWS;
    if (model->use_edges)
        return (self->edges = elmark_chain_edges(model, way, form,
                                                 self->is_band ? BAND_EDGES : ROW_EDGES)) != NULL;
    if (threads > 1 && !elmark_has_workspace() && model->n_cells * LANES >= 2 * CELLS_PER_TASK)
        self->n_tasks = (int)min64(model->n_cells * LANES / CELLS_PER_TASK, threads);
    if (!ACROSS_CHUNKS && ring == SUM_PRODUCT && suits_strips(model))
        return (self->strips = elmark_chain_strips(model, way)) != NULL;
    /* Broadcasts run along the weights of one total; vectors, along the totals of one source. */
    return (self->matrix = elmark_chain_dense(model, ACROSS_CHUNKS ? way : opposite(way), form)) !=
           NULL;
}

enum {
    MAX_BLOCK = 8,
    BLOCK_ROWS = ACROSS_CHUNKS && (int)TILE_ROWS < MAX_BLOCK ? TILE_ROWS : MAX_BLOCK,
    /* Across states, a large matrix is read a few whole rows at a time, which prefetches well. */
    DEPTH_BLOCK = 16,
    DEPTH_BLOCKED_FROM = 192,
};

/* `count` vectors of totals of one message, with its states across the lanes. */
INLINE void states_block(semiring ring, int count, right_operand weights, left_operand sources,
                         ptrdiff_t depth, bool resume, real *out) {
    vec tile[MAX_BLOCK];
    UNROLL for (int r = 0; r < count; r++) tile[r] =
        resume ? v_load(out + r * WIDTH) : v_set(semiring_zero(ring));
    tile_accumulate(ring, 1, count, depth, sources, weights, tile);
    tile_store(1, count, tile, out, 0);
}

/* `count` rows of totals from `row` on, over the sources [from, to). `count` is a constant. */
INLINE void dense_block(semiring ring, int count, const transition *self, const real *in,
                        ptrdiff_t from, ptrdiff_t to, ptrdiff_t row, real *out, epilogue *then) {
    if (!ACROSS_CHUNKS) {
        states_block(
            ring, count,
            (right_operand){self->matrix + from * self->stride + row * WIDTH, self->stride},
            (left_operand){in + from, 0, 1}, to - from, from > 0, out + row * ROW);
        return;
    }
    if (then)
        prefetch_epilogue(then, row * ROW, count * ROW, out);
    vec tile[MAX_BLOCK * VECTORS];
    tile_clear(ring, count, VECTORS, tile);
    tile_accumulate(ring, count, VECTORS, to,
                    (left_operand){self->matrix + row * self->stride, self->stride, 1},
                    (right_operand){in, ROW}, tile);
    if (!then || out)
        tile_store(count, VECTORS, tile, opaque(out + row * ROW), ROW);
    if (then)
        run_epilogue(ring, count * VECTORS, then, tile, row * ROW);
}

INLINE void dense_rows(semiring ring, const transition *self, const real *in, ptrdiff_t first,
                       ptrdiff_t end, real *out, epilogue *then) {
    ptrdiff_t n = self->n_states, depth = ACROSS_CHUNKS || n < DEPTH_BLOCKED_FROM ? n : DEPTH_BLOCK;
    for (ptrdiff_t from = 0; from < (ACROSS_CHUNKS ? 1 : n); from += depth) {
        for (ptrdiff_t row = first, count; row < end; row += count) {
            /* A maximum needs two more registers, for its sum and its v_add_aside. */
            count =
                block_size(end - row, BLOCK_ROWS - (ring == MAX_PLUS && BLOCK_ROWS < MAX_BLOCK));
#define ROWS_OF(size) \
    dense_block(ring, size, self, in, from, min64(from + depth, n), row, out, then)
            WITH_BLOCK_SIZE(count, BLOCK_ROWS, ROWS_OF);
        }
    }
}

/* A copy of the message that edges may read beyond on both sides. */
INLINE const real *with_halo(const real *message, ptrdiff_t rows, real *room) {
    return ACROSS_CHUNKS ? message : memcpy(room + HALO, message, rows * sizeof(vec));
}

INLINE vec term_source(const edges *list, int64_t term, const real *message, int v) {
    return v_load(message + (ptrdiff_t)list->sources[term] * LANES + v * WIDTH);
}

INLINE void edge_rows(semiring ring, const transition *self, const real *in, real *out) {
    const edges list = *self->edges;
    vec zero = v_set(semiring_zero(ring)), jump[VECTORS];
    EACH_VECTOR(v) jump[v] = zero;
    for (ptrdiff_t r = 0; list.collect && r < self->rows; r++)
        EACH_VECTOR(v)
    jump[v] = semiring_step(ring, per_state(list.collect, r), row_load(in, r, v), jump[v]);
    EACH_VECTOR(v) jump[v] = ring == MAX_PLUS ? max_of_states(jump[v]) : sum_of_states(jump[v]);

    in = with_halo(in, self->rows, self->haloed);
    for (ptrdiff_t r = 0; r < self->rows; r++) {
        vec even[VECTORS], odd[VECTORS]; /* two chains, to halve the latency */
        EACH_VECTOR(v) {
            even[v] = zero;
            odd[v] =
                list.spread ? semiring_step(ring, per_state(list.spread, r), jump[v], zero) : zero;
        }
        int64_t term = list.block_starts[r], end = list.block_starts[r + 1];
        for (; term + 1 < end; term += 2) {
            EACH_VECTOR(v) {
                even[v] = semiring_step(ring, per_state(list.coefficients, term),
                                        term_source(&list, term, in, v), even[v]);
                odd[v] = semiring_step(ring, per_state(list.coefficients, term + 1),
                                       term_source(&list, term + 1, in, v), odd[v]);
            }
        }
        EACH_VECTOR(v) {
            if (term < end)
                even[v] = semiring_step(ring, per_state(list.coefficients, term),
                                        term_source(&list, term, in, v), even[v]);
            row_store(out, r, v, ring == MAX_PLUS ? v_max(even[v], odd[v]) : even[v] + odd[v]);
        }
    }
}

INLINE void band_rows(semiring ring, const transition *self, const real *in, real *out) {
    const edges list = *self->edges;
    in = with_halo(in, self->rows, self->haloed);
    for (ptrdiff_t block = 0, row = 0; row < self->rows; block++, row += BAND_ROWS) {
        vec tile[BAND_ROWS * VECTORS];
        tile_clear(ring, BAND_ROWS, VECTORS, tile);
        int64_t first = list.block_starts[block], end = list.block_starts[block + 1],
                back = list.repeats_from[block];
        /* Across states, diagonals that are a vector apart share all but one of their loads. */
        for (int64_t start = first, apart = ACROSS_CHUNKS ? 1 : WIDTH;
             start < min64(first + apart, end); start++) {
            vec sources[BAND_ROWS * VECTORS] = {0};
            for (int64_t term = start, previous = INT_MIN; term < end;
                 previous = list.sources[term], term += apart) {
                if (!ACROSS_CHUNKS && __builtin_expect(list.sources[term] == previous + WIDTH, 1)) {
                    UNROLL for (int k = 0; k < BAND_ROWS; k++) sources[k] =
                        k + 1 < BAND_ROWS ? sources[k + 1] : term_source(&list, term, in, k);
                } else {
                    UNROLL for (int k = 0; k < BAND_ROWS * VECTORS; k++) sources[k] =
                        term_source(&list, term, in, ACROSS_CHUNKS ? k % VECTORS : k);
                }
                UNROLL for (int k = 0; k < BAND_ROWS * VECTORS; k++) tile[k] =
                    semiring_step_in_tile(
                        ring, k,
                        per_state(list.coefficients, (term - back) * BAND_ROWS + k / VECTORS),
                        sources[k], tile[k]);
            }
        }
        UNROLL for (int r = 0; r < BAND_ROWS; r++) if (row + r < self->rows)
            tile_store(1, VECTORS, tile + r * VECTORS, out + (row + r) * ROW, 0);
    }
}

INLINE void any_rows(semiring ring, const transition *self, const real *in, ptrdiff_t first,
                     ptrdiff_t end, real *out) {
    if (self->is_band)
        band_rows(ring, self, in, out);
    else if (self->edges)
        edge_rows(ring, self, in, out);
    else if (ring == SUM_PRODUCT && has_strips(self))
        multiply_strips(self->strips, self->n_states, &(products){1, {in}, {out}}, first, end,
                        self->descending);
    else
        dense_rows(ring, self, in, first, end, out, NULL);
}

static __attribute__((noinline)) void multiply_rows(semiring ring, const transition *self,
                                                    const real *in, ptrdiff_t first, ptrdiff_t end,
                                                    real *out) {
    if (ring == MAX_PLUS)
        any_rows(MAX_PLUS, self, in, first, end, out);
    else
        any_rows(SUM_PRODUCT, self, in, first, end, out);
}

static bool takes_epilogue(const transition *self) {
    return !ELMARK_SMALL && ACROSS_CHUNKS && self->matrix && !self->varies && !self->pruning &&
           self->n_tasks == 1;
}

/* How many turns the streams get in a step. */
static int turns_of(const transition *self) {
    return takes_epilogue(self) ? (int)ceil_div(self->rows, BLOCK_ROWS) : 1;
}

/* A step of a transition that `takes_epilogue`. `out` is NULL if the totals are not wanted. */
static __attribute__((noinline, nonnull(5))) void
multiply_then(semiring ring, const transition *self, const real *in, real *out, epilogue *then) {
    if (ring == MAX_PLUS)
        dense_rows(MAX_PLUS, self, in, 0, self->rows, out, then);
    else
        dense_rows(SUM_PRODUCT, self, in, 0, self->rows, out, then);
}

/* One step as array_mul tasks: each takes a block of the matrix's columns. */
typedef struct {
    semiring ring;
    const transition *transition;
    const real *in;
    real *out;
} column_blocks;

static int multiply_column_block(void *context, int64_t index) {
    const column_blocks *step = context;
    ptrdiff_t rows = step->transition->rows,
              share = round_up(ceil_div(rows, step->transition->n_tasks), 2);
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    multiply_rows(step->ring, step->transition, step->in, index * share,
                  min64((index + 1) * share, rows), step->out);
    fpmode_restore(mode);
    return ELMARK_OK;
}

INLINE void multiply(semiring ring, transition *self, const real *in, real *out) {
    if (!ELMARK_SMALL && ring == MAX_PLUS && self->pruning &&
        multiply_pruned(self->pruning, in, out))
        return;
    if (has_strips(self))
        self->descending ^= true;
    if (self->n_tasks == 1)
        multiply_rows(ring, self, in, 0, self->rows, out);
    else if (*self->failure == ELMARK_OK)
        *self->failure = elmark_parallel_for(self->n_tasks, multiply_column_block,
                                             &(column_blocks){ring, self, in, out});
}

#endif
