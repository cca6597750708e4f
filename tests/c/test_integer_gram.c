/* Layers of ELMARK_INT8: each integer kernel that runs here must give the exact sums. */
#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "elm/layer.h"
#include "runtime/dispatch.h"

ELMARK_EACH_DOT(ELMARK_DECLARE_DOT_, integer_kernels, elmark_integer_kernels)
#define DESCRIBE(dot, isa, name) {#isa, &name##_##dot##_f32},
static const struct {
    const char *backend;
    const integer_kernels *kernels;
} dots[] = {ELMARK_EACH_DOT(DESCRIBE, elmark_integer_kernels)};

enum { INPUTS = 2, GROUPS = 4 };
static const elmark_neuron_kind KINDS[GROUPS] = {ELMARK_SIGM, ELMARK_TANH, ELMARK_RELU,
                                                 ELMARK_SIGM};

static double *random_values(int count, double reach) {
    double *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = reach * (2.0 * rand() / RAND_MAX - 1);
    return values;
}

static elmark_matrix view(const double *data, int rows, int columns) {
    return (elmark_matrix){data, ELMARK_FLOAT64, rows, columns, 0, 0};
}

static void check_rounding(const elmark_neurons *group, int j, const double *x, double h) {
    const double *w = group->weights.data;
    double sum = group->biases[j] + x[0] * w[j] + x[1] * w[group->weights.columns + j];
    double steps = group->kind == ELMARK_SIGM ? 256 : 128;
    double exact = group->kind == ELMARK_SIGM ? 1 / (1 + exp(sum)) : tanh(sum);
    if (group->kind == ELMARK_RELU)
        CHECK(fabs(h - fmax(sum, 0)) < 1e-3);
    else
        CHECK(h * steps == rint(h * steps) &&
              fabs(h * steps - fmin(exact * steps, steps - 1)) < 0.51);
}

/* A large `reach` saturates the neurons, for the largest sums. All samples have one weight. */
static void check_sums(const integer_kernels *kernels, int samples, int n_groups, int per_group,
                       double reach, double weight) {
    int size = n_groups * per_group;
    double *x = random_values(samples * INPUTS, 1), *t = random_values(samples, 1);
    double *w = random_values(INPUTS * per_group, 2), *b = random_values(per_group, reach);
    double *weights = random_values(samples, 0);
    for (int n = 0; n < samples; n++)
        weights[n] = weight;
    elmark_neurons groups[GROUPS];
    for (int g = 0; g < n_groups; g++)
        groups[g] = (elmark_neurons){KINDS[g], view(w, INPUTS, per_group), b};
    elmark_elm *elm;
    CHECK(elmark_elm_create(ELMARK_INT8, groups, n_groups, NULL, NULL, &elm) == ELMARK_OK);
    elm->integers = kernels;

    elmark_matrix inputs = view(x, samples, INPUTS), targets = view(t, samples, 1);
    float *h = malloc(samples * size * sizeof *h);
    elmark_sums sums = {calloc(size * size, sizeof(double)), size, calloc(size, sizeof(double))};
    CHECK(elmark_elm_project(elm, &inputs, h) == ELMARK_OK);
    CHECK(elmark_elm_accumulate(elm, &inputs, &targets, weight == 1 ? NULL : weights, &sums) ==
          ELMARK_OK);
    for (int j = 0; j < size; j++) {
        check_rounding(groups + j / per_group, j % per_group, x, h[j]);
        for (int i = j % 5; i < size; i += 5) {
            double hh = 0;
            for (int n = 0; i >= j && n < samples; n++)
                hh += weight * h[n * size + i] * h[n * size + j];
            bool is_exact = kernels && KINDS[i / per_group] != ELMARK_RELU &&
                            KINDS[j / per_group] != ELMARK_RELU;
            CHECK(fabs(sums.hh[i * size + j] - hh) <= (is_exact ? 0 : 1e-4 * (samples + fabs(hh))));
        }
        double th = 0;
        for (int n = 0; n < samples; n++)
            th += weight * t[n] * h[n * size + j];
        CHECK(fabs(sums.th[j] - th) <= 1e-4 * (samples + fabs(th)));
    }
    elmark_elm_destroy(elm);
    free(x), free(t), free(w), free(b), free(weights), free(h), free(sums.hh), free(sums.th);
}

int main(void) {
    elmark_set_num_threads(3);
    for (int i = 0; i < (int)(sizeof dots / sizeof *dots); i++) {
        if (elmark_set_backend(dots[i].backend) != ELMARK_OK || i > elmark_dot_index())
            continue;
        check_sums(dots[i].kernels, 1, 1, 1, 1, 1);
        check_sums(dots[i].kernels, 7, GROUPS, 53, 1, 3);
        check_sums(dots[i].kernels, 771, 2, 200, 1, 1);
        check_sums(dots[i].kernels, 2311, GROUPS, 35, 20, 1);
        check_sums(dots[i].kernels, 40001, 2, 5, 20, 0.5);
        check_sums(NULL, 771, GROUPS, 17, 1, 3);
    }
    return finish();
}
