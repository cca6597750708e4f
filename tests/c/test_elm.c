/* The ELM functions against plain loops, on arrays of exact size, for the sanitizers and qemu. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "elmark_internal.h"

enum { KINDS = ELMARK_RBF_LINF + 1 };

typedef struct {
    int samples, inputs, outputs, per_kind;
} shape;

static double *random_values(size_t count, double least) {
    double *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = least + (rand() % 3 ? 0 : rand() / (double)RAND_MAX);
    return values;
}

static elmark_matrix view(const double *data, int rows, int columns) {
    return (elmark_matrix){data, ELMARK_FLOAT64, rows, columns, 0, 0};
}

static double at(const void *values, elmark_type precision, int i) {
    return precision == ELMARK_FLOAT32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static double neuron(const elmark_neurons *group, int j, const double *x) {
    double product = group->biases[j], l1 = 0, l2 = 0, largest = 0;
    for (int k = 0; k < group->weights.rows; k++) {
        double w = ((const double *)group->weights.data)[k * group->weights.columns + j];
        product += x[k] * w;
        l1 += fabs(x[k] - w);
        l2 += (x[k] - w) * (x[k] - w);
        largest = fmax(largest, fabs(x[k] - w));
    }
    double b = group->biases[j];
    return (double[]){
        product,           1 / (1 + exp(product)), tanh(product),
        exp(-l1 * l1 / b), exp(-l2 / b),           exp(-largest * largest / b)}[group->kind];
}

static bool near(double actual, double expected, double tolerance) {
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

/* Column i of `a` times column j of `b`, over weighted samples. */
static double product_of(elmark_matrix a, int i, elmark_matrix b, int j, const double *weights) {
    double sum = 0;
    for (int n = 0; n < a.rows; n++)
        sum += weights[n] * at(a.data, a.type, n * a.columns + i) *
               at(b.data, b.type, n * b.columns + j);
    return sum;
}

static void check_sums(const elmark_elm *elm, elmark_matrix x, elmark_matrix h, elmark_matrix t,
                       double tolerance) {
    int size = (int)h.columns;
    double *weights = random_values(x.rows, 0);
    elmark_sums sums = {calloc(size * size, sizeof(double)), size,
                        calloc(t.columns * size, sizeof(double))};
    CHECK(elmark_elm_accumulate(elm, &x, &t, weights, &sums) == ELMARK_OK);
    CHECK(elmark_gram_update(h.type, 2, &h, &t, weights, &sums) == ELMARK_OK);
    for (int j = 0; j < size; j++) {
        for (int i = j % 7; i < size; i += 7)
            CHECK(near(sums.hh[i * size + j], j > i ? 0 : 3 * product_of(h, i, h, j, weights),
                       tolerance));
        for (int c = 0; c < t.columns; c++)
            CHECK(near(sums.th[c * size + j], 3 * product_of(t, c, h, j, weights), tolerance));
    }
    free(weights), free(sums.hh), free(sums.th);
}

static void check_layer(shape s, int n_groups, elmark_type precision) {
    int size = n_groups * s.per_kind, bytes = precision == ELMARK_FLOAT32 ? 4 : 8;
    double tolerance = precision == ELMARK_FLOAT32 ? 1e-3 : 1e-11;
    double *x = random_values(s.samples * s.inputs, 0),
           *t = random_values(s.samples * s.outputs, 0);
    double *weights = random_values(s.inputs * s.per_kind, -0.3),
           *biases = random_values(s.per_kind, 1);
    elmark_neurons groups[KINDS];
    for (int g = 0; g < n_groups; g++)
        groups[g] = (elmark_neurons){g, view(weights, s.inputs, s.per_kind), biases};
    elmark_elm *elm;
    CHECK(elmark_elm_create(precision, groups, n_groups, NULL, NULL, &elm) == ELMARK_OK);

    /* Rows of H serve as output weights. */
    elmark_matrix inputs = view(x, s.samples, s.inputs);
    void *h = malloc(s.samples * size * bytes), *y = malloc(s.samples * s.outputs * bytes);
    CHECK(elmark_elm_project(elm, &inputs, h) == ELMARK_OK);
    CHECK(elmark_elm_predict(elm, &inputs, h, s.outputs, y) == ELMARK_OK);
    for (int n = 0; n < s.samples; n++) {
        double last_output = 0;
        for (int j = 0; j < size; j++) {
            double expected = neuron(groups + j / s.per_kind, j % s.per_kind, x + n * s.inputs);
            CHECK(near(at(h, precision, n * size + j), expected, tolerance));
            last_output += expected * at(h, precision, (s.outputs - 1) * size + j);
        }
        CHECK(near(at(y, precision, (n + 1) * s.outputs - 1), last_output, tolerance));
    }
    check_sums(elm, inputs, (elmark_matrix){h, precision, s.samples, size, 0, 0},
               view(t, s.samples, s.outputs), tolerance);

    x[s.samples * s.inputs - 1] = NAN;
    CHECK(elmark_elm_project(elm, &inputs, h) == ELMARK_INVALID);
    CHECK(strstr(elmark_last_error(), "NaN"));
    elmark_elm_destroy(elm);
    free(x), free(t), free(weights), free(biases), free(h), free(y);
}

static void check_selection(int samples, int size) {
    double *factor = random_values(size * size, 0), *h = random_values(samples * size, 0);
    double *z = random_values(size, 0), *t = random_values(samples, 0),
           *weights = random_values(samples, 0);
    double *q = malloc(samples * size * sizeof *q), *errors = malloc(size * sizeof *errors);
    for (int j = 0; j < size; j++)
        factor[j * size + j] = size + 1;
    elmark_matrix hidden = view(h, samples, size);
    CHECK(elmark_forward_substitute(factor, &hidden, q) == ELMARK_OK);
    elmark_scoring scoring = {ELMARK_SQUARED_ERROR, samples, size, 1, q, z, t, weights, weights};
    CHECK(elmark_elm_error_curve(&scoring, errors) == ELMARK_OK);
    double expected = 0;
    for (int n = 0; n < samples; n++) {
        double residual = t[n], leverage = 0, last_h = 0;
        for (int j = 0; j < size; j++) {
            last_h += q[n * size + j] * factor[(size - 1) * size + j];
            residual -= q[n * size + j] * z[j];
            leverage += weights[n] * q[n * size + j] * q[n * size + j];
        }
        CHECK(near(last_h, h[(n + 1) * size - 1], 1e-12));
        expected += weights[n] * pow(residual / (1 - leverage), 2);
    }
    CHECK(near(errors[size - 1], expected, 1e-12));
    free(factor), free(h), free(z), free(t), free(weights), free(q), free(errors);
}

static void check_solve(const double *square, const double *factor, int size, int rows) {
    double *h = random_values(rows * size, 0), *q = malloc(rows * size * sizeof *q);
    elmark_matrix given = view(h, rows, size);
    CHECK(elmark_solve_factored(factor, &given, q) == ELMARK_OK);
    for (int at = 0; at < rows * size; at += 7) {
        double sum = 0;
        for (int k = 0, j = at % size; k < size; k++)
            sum += q[at - j + k] * square[k > j ? k * size + j : j * size + k];
        CHECK(near(sum, h[at], 1e-12));
    }
    free(h), free(q);
}

/* Every neuron comes once: first the one most correlated with the targets, and last an idle one. */
static void check_ranking(const double *square, int size) {
    double *hh = malloc(size * size * sizeof *hh), *th = random_values(2 * size, 0);
    int64_t *order = malloc(size * sizeof *order);
    memcpy(hh, square, size * size * sizeof *hh);
    for (int i = 0; i < size; i++)
        hh[i * size] = 0;
    th[size / 2] = -5;
    CHECK(elmark_elm_rank(hh, th, size, 2, 1e-9, size, order) == ELMARK_OK);
    CHECK(order[0] == size / 2 && order[size - 1] == 0);
    for (int i = 0; i < size; i++)
        for (int j = 0; j < i; j++)
            CHECK(order[i] != order[j] && order[i] >= 0 && order[i] < size);
    free(hh), free(th), free(order);
}

static void check_factor(int size) {
    double *square = random_values(size * size, 0), *factor = malloc(size * size * sizeof *factor);
    for (int j = 0; j < size; j++)
        square[j * size + j] = size;
    memcpy(factor, square, size * size * sizeof *factor);
    int is_definite;
    CHECK(elmark_factor(factor, size, &is_definite) == ELMARK_OK && is_definite);
    for (int i = size - 1; i >= 0; i -= 13)
        for (int j = 0; j <= i; j++) {
            double sum = 0;
            for (int k = 0; k <= j; k++)
                sum += factor[i * size + k] * factor[j * size + k];
            CHECK(near(sum, square[i * size + j], 1e-12));
        }
    check_solve(square, factor, size, 2);
    check_solve(square, factor, size, 27);
    check_ranking(square, size);
    square[size * size - 1] = NAN;
    CHECK(elmark_factor(square, size, &is_definite) == ELMARK_OK && !is_definite);
    free(square), free(factor);
}

int main(void) {
    static const char *const backends[] = {"generic", "avx2", "avx512", "neon"};
    static const shape shapes[] = {
        {1, 1, 1, 1}, {5, 1030, 4, 49}, {1603, 3, 2, 11}, {397, 6, 50, 67}, {13, 130, 1, 390}};
    elmark_set_num_threads(3);
    for (size_t b = 0; b < sizeof backends / sizeof *backends; b++) {
        if (elmark_set_backend(backends[b]) != ELMARK_OK)
            continue;
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
            check_layer(shapes[i], i % 2 ? ELMARK_RBF_L1 : KINDS, ELMARK_FLOAT64);
            check_layer(shapes[i], i % 2 ? KINDS : ELMARK_RBF_L1, ELMARK_FLOAT32);
            check_selection(shapes[i].samples, 3 * shapes[i].per_kind);
            check_factor(shapes[i].per_kind + 100 * (i == 4));
        }
    }
    return finish();
}
