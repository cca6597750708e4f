/* State reduction (Grassmann, Taksar and Heyman 1985), which never subtracts, and so keeps every
 * digit in a sticky chain. */
#include "hmm/chain/stationary.h"

#include <math.h>
#include <string.h>

#include "hmm/chain/inputs.h"
#include "runtime/memory.h"
#include "runtime/status.h"

/* Removes the states from the last down. Left of its diagonal, row k then says where state k goes
 * among those before it; the diagonal has the probability that it goes to any. */
static void reduce(int64_t n, double *matrix) {
    for (int64_t k = n - 1; k > 0; k--) {
        double *exits = matrix + k * n, total = 0;
        for (int64_t j = 0; j < k; j++)
            total += exits[j];
        exits[k] = total;
        for (int64_t j = 0; total > 0 && j < k; j++)
            exits[j] /= total;
        for (double *row = matrix; row < exits; row += n)
            for (int64_t j = 0; row[k] > 0 && j < k; j++)
                row[j] += row[k] * exits[j];
    }
}

/* Returns whether the distribution is the only stationary one. */
static bool solve_shares(int64_t n, const double *matrix, double *reduced, double *shares) {
    reduce(n, memcpy(reduced, matrix, n * n * sizeof(double)));
    bool is_unique = true;
    shares[0] = 1;
    for (int64_t k = 1; k < n; k++) {
        double in = 0, out = reduced[k * n + k];
        for (int64_t i = 0; i < k; i++)
            in += shares[i] * reduced[i * n + k];
        if (in + out == 0) {
            is_unique = false;
            in = 1;
            out = (double)k;
        }
        for (int64_t i = 0; i < k; i++)
            shares[i] *= out / (in + out);
        shares[k] = in / (in + out);
    }
    return is_unique;
}

/* Replaces the matrix P by the gradient of sum(counts * log(shares)) by its logits. That is
 * shares[i] P[i][j] (h[j] - P[i] h), where h solves Poisson's equation (Schweitzer 1968)
 * h - P h = counts / shares - sum(counts). */
static void differentiate(int64_t n, const double *reduced, const double *shares,
                          const double *counts, double *h, double *matrix) {
    double total = 0, size = 0;
    for (int64_t k = 0; k < n; k++)
        total += counts[k], size += fabs(counts[k]);
    for (int64_t k = 0; k < n; k++)
        h[k] = shares[k] > 0 ? counts[k] / shares[k] - total : 0;
    for (int64_t k = n - 1; k > 0; k--) {
        h[k] = reduced[k * n + k] > 0 ? h[k] / reduced[k * n + k] : 0;
        for (int64_t i = 0; i < k; i++)
            h[i] += reduced[i * n + k] * h[k];
    }
    h[0] = 0;
    for (int64_t k = 1; k < n; k++)
        for (int64_t j = 0; j < k; j++)
            h[k] += reduced[k * n + j] * h[j];
    for (int64_t i = 0; i < n; i++) {
        double *row = matrix + i * n, mean = 0;
        for (int64_t j = 0; j < n; j++)
            mean += row[j] * (h[j] - h[i]);
        for (int64_t j = 0; j < n; j++) {
            row[j] *= shares[i] * (h[j] - h[i] - mean);
            /* By the Markov chain tree theorem, more is rounding: the chain has all but split. */
            if (!(fabs(row[j]) <= 2 * size))
                row[j] = 0;
        }
    }
}

int elmark_stationary(int64_t n_models, int64_t n, const double *matrices, const double *counts,
                      double *shares, double *gradients) {
    double *reduced = elmark_allocate((n + 1) * n * sizeof(double));
    if (!reduced)
        return elmark_report(ELMARK_NO_MEMORY);
    bool is_unique = true;
    for (int64_t k = 0; k < n_models; k++) {
        const double *matrix = matrices + k * n * n;
        is_unique &= solve_shares(n, matrix, reduced, shares + k * n);
        if (counts)
            differentiate(n, reduced, shares + k * n, counts + k * n, reduced + n * n,
                          memcpy(gradients + k * n * n, matrix, n * n * sizeof(double)));
    }
    elmark_release(reduced);
    return is_unique;
}

/* It holds the shares, h, the matrix, the reduced matrix, and the room of a step. */
size_t elmark_start_room(const chain *model) {
    size_t n = model->n_states;
    return model->stationary ? 2 * n * (n + 1) + elmark_step_room(model) : 0;
}

double *elmark_stationary_start(const chain *model, const elmark_matrix *inputs, int64_t row,
                                double *room) {
    int64_t n = model->n_states;
    double *matrix = room + 2 * n, *reduced = matrix + n * n;
    for (int i = 0; i < n; i++)
        elmark_log_step(model, inputs, row, i, matrix + i * n, reduced + n * n);
    for (int64_t cell = 0; cell < n * n; cell++)
        matrix[cell] = exp(matrix[cell]);
    solve_shares(n, matrix, reduced, room);
    return room;
}

void elmark_count_stationary_start(const chain *model, const elmark_matrix *inputs, int64_t row,
                                   const double *posterior, double *counts, double *room) {
    int64_t n = model->n_states, terms = 1 + model->n_inputs;
    double *shares = elmark_stationary_start(model, inputs, row, room), *matrix = room + 2 * n;
    differentiate(n, matrix + n * n, shares, posterior, room + n, matrix);
    for (int k = 0; k < terms; k++) {
        double factor = k ? elmark_covariate(model, inputs, row, k - 1) : 1;
        for (int64_t cell = 0; cell < n * n; cell++)
            counts[cell * terms + k] += factor * matrix[cell];
    }
}
