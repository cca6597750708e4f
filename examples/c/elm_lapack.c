/* Trains an extreme learning machine on noisy samples of sin(x) / x, a batch at a time.
 * The library sums H'H and T'H, and LAPACK solves for the output weights. */
#include <math.h>

#include <lapacke.h>

#include "check.h"

enum { NEURONS = 50, BATCH = 1000, BATCHES = 20 };
static const double RANGE = 10, NOISE = 0.2, RIDGE = 1e-6;

static double uniform(double radius) { return radius * (2 * (rand() / (RAND_MAX + 1.0)) - 1); }

static double sinc(double x) { return x == 0 ? 1 : sin(x) / x; }

static elmark_matrix matrix(const double *values, int64_t rows, int64_t columns) {
    return (elmark_matrix){
        .data = values, .type = ELMARK_FLOAT64, .rows = rows, .columns = columns};
}

static elmark_elm *random_layer(void) {
    double weights[NEURONS], biases[NEURONS], scale = 1 / RANGE;
    for (int i = 0; i < NEURONS; i++) {
        weights[i] = uniform(6);
        biases[i] = weights[i] * uniform(1); /* the neuron bends within the range */
    }
    elmark_neurons neurons = {ELMARK_TANH, matrix(weights, 1, NEURONS), biases};
    elmark_elm *elm;
    check(elmark_elm_create(ELMARK_FLOAT64, &neurons, 1, NULL, &scale, &elm));
    return elm;
}

int main(void) {
    static double x[BATCH], y[BATCH], hh[NEURONS * NEURONS], beta[NEURONS];
    elmark_matrix inputs = matrix(x, BATCH, 1), targets = matrix(y, BATCH, 1);
    elmark_sums sums = {.hh = hh, .hh_stride = NEURONS, .th = beta};
    elmark_elm *elm = random_layer();

    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < BATCH; i++) {
            x[i] = uniform(RANGE);
            y[i] = sinc(x[i]) + uniform(NOISE);
        }
        check(elmark_elm_accumulate(elm, &inputs, &targets, NULL, &sums));
    }

    for (int i = 0; i < NEURONS; i++)
        hh[i * NEURONS + i] += RIDGE;
    /* The lower triangle by rows is the upper one by columns. The solution replaces T'H. */
    if (LAPACKE_dposv(LAPACK_COL_MAJOR, 'U', NEURONS, 1, hh, NEURONS, beta, NEURONS) != 0) {
        fputs("H'H is not positive definite; raise RIDGE\n", stderr);
        return EXIT_FAILURE;
    }

    for (int i = 0; i < BATCH; i++)
        x[i] = uniform(RANGE);
    check(elmark_elm_predict(elm, &inputs, beta, 1, y));
    elmark_elm_destroy(elm);

    double squares = 0;
    for (int i = 0; i < BATCH; i++)
        squares += pow(y[i] - sinc(x[i]), 2);
    double error = sqrt(squares / BATCH);
    printf("root-mean-square error %.4f, from samples with noise of %.4f\n", error,
           NOISE / sqrt(3));
    return error < 0.01 ? EXIT_SUCCESS : EXIT_FAILURE;
}
