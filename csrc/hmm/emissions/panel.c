#include "hmm/emissions/panel.h"

#include "simd/math.h"

/* `less` is NULL, or a row to subtract first. Returns the sum of the differences. */
INLINE vec exp_rows(int rows, const real *values, const vec *less, real *out) {
    vec x[MAX_LOCKSTEP], sum;
    UNROLL for (int k = 0; k < rows * TILE_VECTORS; k++) {
        x[k] = v_load(values + k * WIDTH);
        if (less)
            x[k] -= less[k % TILE_VECTORS];
        sum = k ? sum + x[k] : x[k];
    }
    v_exps(rows * TILE_VECTORS, x);
    UNROLL for (int k = 0; k < rows * TILE_VECTORS; k++) v_store(out + k * WIDTH, x[k]);
    return sum;
}

enum { EXP_ROWS = 3 };

INLINE vec exp_less(const real *values, ptrdiff_t rows, const vec *less, real *out) {
    ptrdiff_t at = 0;
    vec sum = v_zero();
    for (; rows >= EXP_ROWS; rows -= EXP_ROWS, at += EXP_ROWS * PANEL_LANES)
        sum += exp_rows(EXP_ROWS, values + at, less, out + at);
    if (rows == 2)
        sum += exp_rows(2, values + at, less, out + at);
    else if (rows == 1)
        sum += exp_rows(1, values + at, less, out + at);
    return sum;
}

void panel_exp(const real *values, ptrdiff_t rows, real *out) { exp_less(values, rows, NULL, out); }

INLINE void log_rows(int rows, const real *values, real *out) {
    vec x[MAX_LOCKSTEP];
    UNROLL for (int k = 0; k < rows * TILE_VECTORS; k++) x[k] = v_load(values + k * WIDTH);
    v_normal_logs(rows * TILE_VECTORS, x);
    UNROLL for (int k = 0; k < rows * TILE_VECTORS; k++) v_store(out + k * WIDTH, x[k]);
}

void panel_log(const real *values, ptrdiff_t rows, real *out) {
    ptrdiff_t at = 0;
    for (; rows >= 2; rows -= 2, at += 2 * PANEL_LANES)
        log_rows(2, values + at, out + at);
    if (rows == 1)
        log_rows(1, values + at, out + at);
}

/* With so many rows, a test that may save a pass over them pays. */
enum { MANY_ROWS = 12 };

/* The highest of `size` rows, but no more than `ceiling`. Returns a sum that is NaN or +inf if any
 * value is. */
INLINE vec find_highest(const real *values, ptrdiff_t size, real ceiling, vec *top) {
    vec sums[2 * TILE_VECTORS] = {0}, small = v_set(0x1p-32f);
    EACH_HALF(at) top[at / WIDTH] = v_set(-REAL_MAX);
    vec other[] = {top[0], top[1]};
    const real *end = values + size * PANEL_LANES;
    for (; end - values >= 2 * PANEL_LANES; values += 2 * PANEL_LANES) {
        UNROLL for (int i = 0; i < 2 * TILE_VECTORS; i++) {
            vec value = v_load(values + i * WIDTH),
                *highest = (i < TILE_VECTORS ? top : other) + i % TILE_VECTORS;
            *highest = v_max(*highest, value);
            sums[i] = v_fma(value, small, sums[i]);
        }
    }
    UNROLL for (int i = 0; i < TILE_VECTORS; i++) {
        vec value = values < end ? v_load(values + i * WIDTH) : top[i];
        top[i] = v_max(v_max(top[i], value), other[i]);
        sums[i] = v_fma(value, small, sums[i]);
    }
    EACH_HALF(at) top[at / WIDTH] = v_min(top[at / WIDTH], v_set(ceiling));
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Takes from each group of `size` rows its highest, as find_highest gives it. */
INLINE vec subtract_highest(ptrdiff_t size, panel groups, ptrdiff_t count, real ceiling,
                            real *highest) {
    vec poison = v_zero();
    for (ptrdiff_t i = 0; i < count; i++) {
        real *values = panel_row(groups, i, 0);
        vec top[TILE_VECTORS];
        poison += find_highest(values, size, ceiling, top);
        ptrdiff_t end = size * PANEL_LANES;
        /* Under a ceiling the aim is only to keep values small, and mostly they are. Each frame
         * decides for itself, since one frame may stand in two lanes. */
        if (size >= MANY_ROWS && ceiling == 0) {
            EACH_HALF(at)
            top[at / WIDTH] =
                v_select(v_less(top[at / WIDTH], v_set(SHIFTED_BELOW)), top[at / WIDTH], v_zero());
            end = v_any(v_less(top[0] + top[1], v_zero())) ? end : 0;
        }
        UNROLL_4 for (ptrdiff_t k = 0; k < end; k += PANEL_LANES) EACH_HALF(at)
            v_store(values + k + at, v_load(values + k + at) - top[at / WIDTH]);
        if (highest)
            tile_store(1, TILE_VECTORS, top, highest + i * PANEL_LANES, 0);
    }
    return poison;
}

static vec subtract_from_groups(ptrdiff_t size, panel groups, ptrdiff_t count, real ceiling,
                                real *highest) {
    return size == 2   ? subtract_highest(2, groups, count, ceiling, highest)
           : size == 3 ? subtract_highest(3, groups, count, ceiling, highest)
           : size == 4 ? subtract_highest(4, groups, count, ceiling, highest)
                       : subtract_highest(size, groups, count, ceiling, highest);
}

void panel_subtract_highest(real *values, ptrdiff_t groups, ptrdiff_t size, real *highest) {
    subtract_from_groups(size, (panel){values, size * PANEL_LANES}, groups, INFINITY, highest);
}

/* Returns NaN if a value is NaN or +inf. Each step's highest is found a step early, so that the
 * exponentials never wait for it. */
static vec exp_steps(ptrdiff_t rows, panel logs, int steps, panel shifts) {
    vec poison = v_zero(), next[TILE_VECTORS];
    find_highest(logs.data, rows, INFINITY, next);
    for (int s = 0; s < steps; s++) {
        vec top[] = {next[0], next[1]};
        if (s + 1 < steps)
            find_highest(panel_row(logs, s + 1, 0), rows, INFINITY, next);
        tile_store(1, TILE_VECTORS, top, panel_row(shifts, s, 0), 0);
        poison += exp_less(panel_row(logs, s, 0), rows, top, panel_row(logs, s, 0));
    }
    return poison;
}

/* The highest row needs no exponential. So a few rows play a tournament, whose losers take one.
 * This is for `count` vectors of frames, and returns as find_highest does. */
INLINE vec exp_losers(int rows, int count, real *logs, real *shifts) {
    vec losers[MAX_LOCKSTEP], winners[MAX_LOCKSTEP], poison = v_zero();
    vmask wins[MAX_LOCKSTEP];
    UNROLL for (int v = 0; v < count; v++) {
        const real *values =
            logs + v / TILE_VECTORS * rows * PANEL_LANES + v % TILE_VECTORS * WIDTH;
        vec top = v_load(values), sum = top * 0x1p-32f;
        UNROLL for (int r = 1; r < rows; r++) {
            vec value = v_load(values + r * PANEL_LANES);
            sum = v_fma(value, v_set(0x1p-32f), sum);
            wins[(r - 1) * count + v] = v_less(top, value);
            losers[(r - 1) * count + v] = v_min(top, value);
            top = v_max(top, value);
        }
        poison = v ? poison + sum : sum;
        winners[v] = v_select(v_less(v_set(-INFINITY), top), v_set(1), v_zero());
        top = v_max(top, v_set(-REAL_MAX));
        UNROLL for (int r = 1; r < rows; r++) losers[(r - 1) * count + v] -= top;
        v_store(shifts + v * WIDTH, top);
    }
    v_exps((rows - 1) * count, losers);
    UNROLL for (int v = 0; v < count; v++) {
        real *values = logs + v / TILE_VECTORS * rows * PANEL_LANES + v % TILE_VECTORS * WIDTH;
        vec winner = winners[v];
        UNROLL for (int r = rows - 1; r > 0; r--) {
            int k = (r - 1) * count + v;
            v_store(values + r * PANEL_LANES, v_select(wins[k], winner, losers[k]));
            winner = v_select(wins[k], losers[k], winner);
        }
        v_store(values, winner);
    }
    return poison;
}

INLINE vec exp_few_rows(int rows, panel logs, int steps, panel shifts) {
    int s = 0, together = EXP_ROWS / (rows - 1);
    vec poison = v_zero();
    for (; s + together <= steps; s += together)
        poison += exp_losers(rows, together * TILE_VECTORS, panel_row(logs, s, 0),
                             panel_row(shifts, s, 0));
    for (; together > 1 && s < steps; s++)
        poison += exp_losers(rows, TILE_VECTORS, panel_row(logs, s, 0), panel_row(shifts, s, 0));
    return poison;
}

bool panel_relative(panel logs, ptrdiff_t rows, int steps, panel shifts, bool exponentiate) {
    ptrdiff_t few = !ELMARK_SMALL && logs.stride == rows * PANEL_LANES ? rows : 0;
    /* Logarithms need no shift down, and a huge value of an unreachable state would swamp the
     * rest. */
    vec poison = !exponentiate ? subtract_from_groups(rows, logs, steps, 0, shifts.data)
                 : few == 2    ? exp_few_rows(2, logs, steps, shifts)
                 : few == 3    ? exp_few_rows(3, logs, steps, shifts)
                 : few == 4    ? exp_few_rows(4, logs, steps, shifts)
                               : exp_steps(rows, logs, steps, shifts);
    return v_sum(poison) < INFINITY;
}

/* Where both sides are tight, all steps are one long run. */
static bool is_one_run(panel p, const lane_runs *runs) {
    return runs->stride == runs->columns && p.stride == runs->columns * PANEL_LANES;
}

void panel_gather(panel to, const lane_runs *from, int steps) {
    lane_runs runs = *from;
    int merged = is_one_run(to, from) ? steps : 1;
    for (int s = 0; s < steps; s += merged)
        interleave(panel_row(to, s, 0), (const real *const *)runs.lanes, s * runs.stride,
                   merged * runs.columns);
}

void panel_scatter(const lane_runs *to, panel from, int steps) {
    lane_runs runs = *to;
    int merged = is_one_run(from, to) ? steps : 1;
    for (int s = 0; s < steps; s += merged)
        deinterleave(runs.lanes, s * runs.stride, panel_row(from, s, 0), merged * runs.columns);
}

/* Few processors convert vectors of int64, the usual type of counts. So their bits are gathered,
 * and added to those of a number whose last digit is worth 1. False if any is beyond 2^51. */
static bool read_int64(const frame_block *block, panel out) {
    lane_runs runs = {.columns = block->matrix->columns};
    real *rows = (real *)elmark_matrix_in_place(block->matrix, ELMARK_INT64, &runs.stride);
    if (ELMARK_BITS != 64 || !rows)
        return false;
    for (int lane = 0; lane < PANEL_LANES; lane++)
        runs.lanes[lane] = rows + block->first[lane] * runs.stride;
    panel_gather(out, &runs, block->steps);
    vec magic = v_set(0x1.8p52);
    vbits changed = {0};
    for (int s = 0; s < block->steps; s++) {
        real *values = panel_row(out, s, 0);
        for (ptrdiff_t k = 0; k < runs.columns; k++, values += PANEL_LANES) {
            EACH_HALF(at) {
                vbits sum = (vbits)v_load(values + at) + (vbits)magic;
                changed |= sum ^ (vbits)magic;
                v_store(values + at, (vec)sum - magic);
            }
        }
    }
    uint64_t any = 0;
    UNROLL for (int i = 0; i < WIDTH; i++) any |= changed[i];
    return any >> 52 == 0;
}

/* Bytes are gathered a word at a time, and shifted out of it, which saves turning them as reals. */
static bool read_bytes(const frame_block *block, panel out) {
    enum { WORD = sizeof(real_bits) };
    const elmark_matrix *matrix = block->matrix;
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ ||
        (matrix->type != ELMARK_UINT8 && matrix->type != ELMARK_INT8))
        return false;
    ptrdiff_t stride, length = block->steps * matrix->columns;
    const char *bytes = elmark_matrix_in_place(matrix, matrix->type, &stride);
    if (!bytes || stride != matrix->columns || out.stride != stride * PANEL_LANES || length < WORD)
        return false;
    /* The last digit of `magic` is worth 1. Flipping the sign of a signed byte adds 128. */
    vec magic = v_set(BY_PRECISION(0x1p52, 0x1p23f));
    vbits flips = (vbits)magic | (real_bits)(matrix->type == ELMARK_INT8 ? 128 : 0);
    for (ptrdiff_t next = 0; next < length; next += WORD) {
        ptrdiff_t k = min64(next, length - WORD);
        EACH_HALF(at) {
            vbits words = {0};
            UNROLL for (int i = 0; i < WIDTH; i++) {
                real_bits word;
                memcpy(&word, bytes + block->first[at + i] * stride + k, WORD);
                words[i] = word;
            }
            UNROLL for (int i = 0; i < WORD; i++) v_store(
                panel_row(out, 0, k + i) + at, (vec)((words >> 8 * i & 255) ^ flips) - (vec)flips);
        }
    }
    return true;
}

enum { SHORT_RUN = 64 };

/* Reads frames whose features lie apart, as in a data frame, by turning squares of steps. */
static bool read_columns(const frame_block *block, panel out) {
    elmark_matrix columns = elmark_matrix_transposed(block->matrix);
    ptrdiff_t stride, steps = block->steps;
    const real *data = elmark_matrix_in_place(&columns, PRECISION, &stride);
    if (!data || columns.rows == 1 || steps < WIDTH)
        return false;
    for (ptrdiff_t k = 0; k < columns.rows; k++, data += stride) {
        EACH_HALF(at) {
            for (ptrdiff_t next = 0; next < steps; next += WIDTH) {
                ptrdiff_t s = min64(next, steps - WIDTH);
                vec square[WIDTH];
                UNROLL for (int i = 0; i < WIDTH; i++) square[i] =
                    v_load(data + block->first[at + i] + s);
                v_transpose(square);
                UNROLL for (int i = 0; i < WIDTH; i++)
                    v_store(panel_row(out, s + i, k) + at, square[i]);
            }
        }
        /* No hardware follows so many streams. */
        for (int lane = 0; steps <= SHORT_RUN && lane < PANEL_LANES; lane++)
            for (ptrdiff_t s = steps; s < 2 * steps; s += 64 / sizeof(real))
                __builtin_prefetch(
                    data + min64(block->first[lane] + s + WIDTH, columns.columns - 1), 0, 2);
    }
    return true;
}

void panel_read(const frame_block *block, const double *origin, panel out, real *buffer) {
    if (!origin && (read_int64(block, out) || read_bytes(block, out) || read_columns(block, out)))
        return;
    lane_runs runs = {.stride = block->matrix->columns, .columns = block->matrix->columns};
    real *rows =
        origin ? NULL : (real *)elmark_matrix_in_place(block->matrix, PRECISION, &runs.stride);
    for (int lane = 0; lane < PANEL_LANES; lane++)
        runs.lanes[lane] = rows ? rows + block->first[lane] * runs.stride
                                : (real *)elmark_matrix_rows(
                                      block->matrix, block->first[lane], block->steps, origin,
                                      PRECISION, buffer + lane * block->steps * runs.columns);
    panel_gather(out, &runs, block->steps);
}

/* The sums and their operands fill the registers. */
enum { DOT_ROWS = REGISTERS == 32 ? 6 : 3, DOT_COLUMNS = REGISTERS == 32 ? 4 : 3 };

/* Lane k is the sum of the lanes of x[k], for k < count. */
INLINE vec v_sums(const vec *x, int count) {
    vec square[WIDTH];
    UNROLL for (int k = 0; k < WIDTH; k++) square[k] = x[k < count ? k : 0];
    v_transpose(square);
    UNROLL for (int round = 1; round <= WIDTH_LOG2; round++)
        UNROLL for (int k = 0; k < WIDTH >> round; k++) square[k] += square[k + (WIDTH >> round)];
    return square[0];
}

INLINE void dot_tile(int rows, int columns, const dot_products *p, ptrdiff_t i, ptrdiff_t j,
                     double *out) {
    vec sums[DOT_ROWS * DOT_COLUMNS];
    tile_clear(SUM_PRODUCT, rows, columns, sums);
    const real *left = panel_row(p->left, 0, i), *right = panel_row(p->right, 0, j);
    ptrdiff_t left_stride = p->left.stride, right_stride = p->right.stride;
    for (int s = p->steps; s > 0; s--, left += left_stride, right += right_stride) {
        EACH_HALF(at) {
            vec b[DOT_COLUMNS];
            UNROLL for (int c = 0; c < columns; c++) b[c] =
                v_held(v_load(right + c * PANEL_LANES + at));
            UNROLL for (int r = 0; r < rows; r++) {
                vec a = v_held(v_load(left + r * PANEL_LANES + at));
                UNROLL for (int c = 0; c < columns; c++) sums[r * columns + c] =
                    v_fma(a, b[c], sums[r * columns + c]);
            }
        }
    }
    real totals[DOT_ROWS * DOT_COLUMNS + WIDTH];
    UNROLL for (int k = 0; k < rows * columns; k += WIDTH)
        v_store(totals + k, v_sums(sums + k, (int)min64(rows * columns - k, WIDTH)));
    const double *factors = p->factors;
    UNROLL for (int r = 0; r < rows; r++) {
        ptrdiff_t entry = (i + r) * p->right_rows + j;
        double terms[DOT_COLUMNS];
        UNROLL for (int c = 0; c < columns; c++) terms[c] = totals[r * columns + c];
        if (factors)
            UNROLL for (int c = 0; c < columns; c++) terms[c] *= factors[entry + c];
        UNROLL for (int c = 0; c < columns; c++) out[entry + c] += terms[c];
    }
}

INLINE void dot_rows(int rows, const dot_products *p, ptrdiff_t i, double *out) {
    ptrdiff_t end = p->lower ? i + rows : p->right_rows, j = 0;
    for (; end - j >= DOT_COLUMNS; j += DOT_COLUMNS)
        dot_tile(rows, DOT_COLUMNS, p, i, j, out);
    if (DOT_COLUMNS > 3 && end - j == 3)
        dot_tile(rows, 3, p, i, j, out);
    else if (end - j == 2)
        dot_tile(rows, 2, p, i, j, out);
    else if (end - j == 1)
        dot_tile(rows, 1, p, i, j, out);
}

void panel_dots(const dot_products *products, double *out) {
    ptrdiff_t i = products->left_rows % 3;
    if (i == 1)
        dot_rows(1, products, 0, out);
    else if (i == 2)
        dot_rows(2, products, 0, out);
    if ((products->left_rows - i) % DOT_ROWS) {
        dot_rows(3, products, i, out);
        i += 3;
    }
    for (; i < products->left_rows; i += DOT_ROWS)
        dot_rows(DOT_ROWS, products, i, out);
}
