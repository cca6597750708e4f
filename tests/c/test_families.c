/* The univariate families and their product, against textbook formulas, on every back end. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "elmark.h"

enum { E = 2, T = 203, F = 8, MOST_SUMS = 4 };

/* E x P parameters of each family. The second state of some is sharp. */
static const struct {
    elmark_family family;
    int n_parameters, n_sums;
    double parameters[E * 3];
} cases[F] = {
    {ELMARK_STUDENT_T, 3, 4, {0, 1, 3, 1, 0.5, 30}},
    {ELMARK_LOG_NORMAL, 2, 3, {0, 1, -1, 0.002}},
    {ELMARK_GAMMA, 2, 3, {1, 0.5, 0.3, 1e5}},
    {ELMARK_GAMMA_WITH_ZEROS, 3, 4, {1, 2, 0.1, 0.5, 20, 0.6}},
    {ELMARK_BETA, 2, 3, {0.5, 2, 1e5, 2e5}},
    {ELMARK_VON_MISES, 2, 3, {3, 0, -1, 40}},
    {ELMARK_BERNOULLI, 1, 2, {0.2, 0.7}},
    {ELMARK_NEGATIVE_BINOMIAL, 2, 3, {4, 0.7, 300, 25}},
};

/* The trapezoid rule is exact for a periodic function. */
static double circle_integral(double kappa) {
    double sum = 0;
    for (int k = 0; k < 200; k++)
        sum += exp(kappa * cos(k * M_PI / 100)) * M_PI / 100;
    return sum;
}

static double log_density(elmark_family family, const double *p, double x) {
    switch (family) {
    case ELMARK_STUDENT_T:
        return lgamma((p[2] + 1) / 2) - lgamma(p[2] / 2) - log(p[1] * sqrt(M_PI * p[2])) -
               (p[2] + 1) / 2 * log1p(pow((x - p[0]) / p[1], 2) / p[2]);
    case ELMARK_LOG_NORMAL:
        return -pow((log(x) - p[0]) / p[1], 2) / 2 - log(x * p[1] * sqrt(2 * M_PI));
    case ELMARK_GAMMA:
        return p[1] * (log(p[1] * x / p[0]) - x / p[0]) - log(x) - lgamma(p[1]);
    case ELMARK_GAMMA_WITH_ZEROS:
        return x == 0 ? log(p[2]) : log(1 - p[2]) + log_density(ELMARK_GAMMA, p, x);
    case ELMARK_BETA:
        return (p[0] - 1) * log(x) + (p[1] - 1) * log(1 - x) + lgamma(p[0] + p[1]) - lgamma(p[0]) -
               lgamma(p[1]);
    case ELMARK_VON_MISES:
        return p[1] * cos(x - p[0]) - log(circle_integral(p[1]));
    case ELMARK_BERNOULLI:
        return log(x ? p[0] : 1 - p[0]);
    default:
        return lgamma(x + p[1]) - lgamma(p[1]) - lgamma(x + 1) - p[1] * log1p(p[0] / p[1]) -
               x * log1p(p[1] / p[0]);
    }
}

static double frames[T][F];

static void make_frames(void) {
    for (int t = 0; t < T; t++) {
        double u = (t + 0.5) / T;
        double row[F] = {20 * u - 10, u, u, t % 5 ? u : 0, u, 25 * u - 12.5, t % 3 == 0, 4 * t};
        memcpy(frames[t], row, sizeof row);
        frames[t][t % F] = t > T / 2 ? NAN : frames[t][t % F];
    }
}

static bool is_close(double a, double b) { return fabs(a - b) <= 1e-8 + 1e-12 * fabs(b); }

static void test_product(void) {
    elmark_emissions factors[F];
    for (int i = 0; i < F; i++)
        factors[i] =
            (elmark_emissions){cases[i].family, E, 1, cases[i].parameters, .first_column = i};
    elmark_emissions product = {ELMARK_PRODUCT, E, F, .n_factors = F, .factors = factors};
    elmark_chain chain = {E, (double[]){0.5, 0.5}, (double[]){0.9, 0.1, 0.2, 0.8}};
    elmark_sequences data = {.frames = {frames, ELMARK_FLOAT64, T, F}};
    elmark_hmm *hmm = NULL;
    CHECK(elmark_hmm_create(&chain, &product, ELMARK_FLOAT64, &hmm) == ELMARK_OK);

    double logs[T][E];
    CHECK(elmark_hmm_log_likelihoods(hmm, &data, logs) == ELMARK_OK);
    for (int t = 0; t < T; t++) {
        for (int e = 0; e < E; e++) {
            double sum = 0;
            for (int i = 0; i < F; i++) {
                const double *own = cases[i].parameters + e * cases[i].n_parameters;
                sum += isnan(frames[t][i]) ? 0 : log_density(cases[i].family, own, frames[t][i]);
            }
            CHECK(is_close(logs[t][e], sum));
        }
    }

    /* A row has each factor's weight, sums and weights of missing values. */
    double weights[E], rows[E * F * (1 + 2 * MOST_SUMS)], posteriors[T][E];
    elmark_counts counts = {.weights = weights, .first = rows, .posteriors = posteriors};
    CHECK(elmark_hmm_expected_counts(hmm, &data, NULL, &counts) == ELMARK_OK);
    CHECK(is_close(weights[0] + weights[1], T));
    const double *sums = rows;
    for (int e = 0; e < E; e++) {
        for (int i = 0; i < F; sums += 1 + 2 * cases[i++].n_sums) {
            double seen = 0, sines = 0;
            for (int t = 0; t < T; t++)
                if (!isnan(frames[t][i]))
                    seen += posteriors[t][e], sines += posteriors[t][e] * sin(frames[t][i]);
            CHECK(is_close(sums[0], seen));
            CHECK(cases[i].family != ELMARK_VON_MISES || is_close(sums[3], sines));
        }
    }
    CHECK(sums == rows + E * elmark_first_width(&product));

    double log_prob;
    frames[7][4] = 1;
    CHECK(elmark_hmm_score(hmm, &data, &log_prob, NULL) == ELMARK_INVALID);
    CHECK(elmark_last_error_row(NULL) == 7 && elmark_last_error_column() == 4);
    elmark_hmm_destroy(hmm);

    make_frames();
    elmark_update update = {.transmat = (double[E * E]){0}};
    CHECK(elmark_hmm_em_step(&chain, &product, &data, &update, &log_prob, NULL) == ELMARK_OK);
    update.means = rows;
    CHECK(elmark_hmm_em_step(&chain, &product, &data, &update, &log_prob, NULL) == ELMARK_INVALID);
    factors[F - 1].first_column = F;
    CHECK(elmark_hmm_create(&chain, &product, ELMARK_FLOAT64, &hmm) == ELMARK_INVALID);
    CHECK(elmark_last_error_column() == -1);
}

int main(void) {
    make_frames();
    const char *backends[] = {"generic", "avx2", "avx512", "neon"};
    for (size_t i = 0; i < sizeof backends / sizeof *backends; i++)
        if (elmark_set_backend(backends[i]) == ELMARK_OK)
            test_product();
    return finish();
}
