/* Turns a fuzzer's bytes into arguments: valid ones, except where the bytes ask for a fault. Every
 * array has exactly the size that its arguments declare, so a sanitizer sees any step beyond it. */
#ifndef FUZZ_INPUT_H
#define FUZZ_INPUT_H

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "elmark_internal.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define ONE_OF(type, ...) ((type[]){__VA_ARGS__}[pick(COUNT(((type[]){__VA_ARGS__})))])

static struct {
    const uint8_t *next, *end;
    bool is_faulty; /* some argument may be wrong */
    void *arrays[256];
    int n_arrays;
} input;

static int pick(int count) { return input.next < input.end ? *input.next++ % count : 0; }

static bool fault(void) {
    bool wanted = pick(256) >= 252;
    input.is_faulty |= wanted;
    return wanted;
}

static void *array(int64_t count, size_t item_bytes) {
    return input.arrays[input.n_arrays++] = calloc(count > 0 ? count : 0, item_bytes);
}

static void free_arrays(void) {
    while (input.n_arrays > 0)
        free(input.arrays[--input.n_arrays]);
}

static void *or_null(const void *pointer) { return fault() ? NULL : (void *)pointer; }
static int or_no_size(int size) { return fault() ? ONE_OF(int, 0, -1, INT_MIN) : size; }
static int or_no_choice(int choice) { return fault() ? ONE_OF(int, -1, 100, INT_MAX) : choice; }
static int64_t anywhere(int64_t count) { return pick(256) * count / 256; }

static double strange_number(void) {
    return ONE_OF(double, NAN, INFINITY, -INFINITY, -1, 0, -0.0, 0.5, 2, 1e9, 1e19, 1e39, 1e160,
                  -1e160, 1e-40, 1e-160, DBL_MAX, -DBL_MAX, DBL_MIN, DBL_TRUE_MIN);
}

static double *with_faults(double *values, int64_t count) {
    while (count > 0 && fault())
        values[anywhere(count)] = strange_number();
    return values;
}

static double *uniforms(int64_t count, double low, double high) {
    double *values = array(count, sizeof *values);
    for (int64_t k = 0; k < count; k++)
        values[k] = low + (high - low) * drand48();
    return values;
}

static double *reals(int64_t count, double low, double high) {
    return with_faults(uniforms(count, low, high), count);
}

static double *whole_numbers(int64_t count, int limit) {
    double *values = uniforms(count, 0, limit);
    for (int64_t k = 0; k < count; k++)
        values[k] = floor(values[k]);
    return with_faults(values, count);
}

/* Dense, banded, sparse, stay-or-jump, or with vanishing entries. */
static double *distributions(int64_t rows, int columns) {
    double *values = uniforms(rows * columns, 0.01, 1);
    int shape = pick(5);
    for (int64_t i = 0; i < rows; i++) {
        double *row = values + i * columns, total = 0;
        for (int j = 0; j < columns; j++) {
            int64_t offset = j - i % columns;
            if (offset != 0)
                row[j] =
                    (double[]){row[j], offset == 1, row[j] > 0.9, 0.001, pow(row[j], 150)}[shape];
            total += row[j];
        }
        for (int j = 0; j < columns; j++)
            row[j] /= total;
    }
    return with_faults(values, rows * columns);
}

/* The values in some type and order, perhaps backwards. */
static elmark_matrix matrix(const double *values, int64_t rows, int columns, bool is_whole) {
    elmark_type type = ONE_OF(elmark_type, ELMARK_FLOAT64, ELMARK_FLOAT32,
                              is_whole ? ELMARK_INT16 : ELMARK_FLOAT64);
    int bytes = type == ELMARK_FLOAT64   ? 8
                : type == ELMARK_FLOAT32 ? 4
                                         : 2,
        order = rows && columns ? pick(3) : 0;
    int64_t row_stride = order == 1 ? bytes : (order ? -columns : columns) * bytes,
            column_stride = order == 1 ? rows * bytes : bytes;
    char *data = (char *)array(rows * columns, bytes) - (order == 2) * (rows - 1) * row_stride;
    for (int64_t k = 0; k < rows * columns; k++) {
        float single = (float)values[k];
        int16_t whole = fabs(values[k]) < 3e4 ? (int16_t)values[k] : INT16_MIN;
        memcpy(data + k / columns * row_stride + k % columns * column_stride,
               bytes == 8   ? (const void *)(values + k)
               : bytes == 4 ? (void *)&single
                            : &whole,
               bytes);
    }
    return (elmark_matrix){or_null(data),       or_no_choice(type),     or_no_size((int)rows),
                           or_no_size(columns), order ? row_stride : 0, order ? column_stride : 0};
}

#endif
