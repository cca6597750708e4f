/* The public graph interface on every back end that runs here, against the enumeration of paths. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "elmark.h"

enum { N = 3, C = 5, T = 4, B = 40, ROWS = B * T };

static const int columns[N] = {3, 0, 3};
static double start[N], transitions[N * N], end[N], scores[ROWS * C], factors[B];
static int64_t lengths[B];

typedef struct {
    double log_z[B], best[B], start[N], transitions[N * N], end[N], scores[ROWS * C];
    double posteriors[ROWS * N];
} results;

static int row_of(elmark_layout layout, int k, int t) {
    int row = layout == ELMARK_TIME_MAJOR    ? t * B + k
              : layout == ELMARK_BATCH_MAJOR ? k * T + t
                                             : t;
    for (int earlier = 0; layout == ELMARK_PACKED && earlier < k; earlier++)
        row += (int)lengths[earlier];
    return row;
}

static void randomise(double *values, int count, double spread) {
    for (int i = 0; i < count; i++)
        values[i] = (float)(spread * (2 * drand48() - 1));
}

/* Returns the weight of sequence k's part of `path`, and adds `share` to each count that it uses.
 */
static double follow(elmark_layout layout, int k, const int64_t *path, double share, results *out) {
    double weight = 0, weighted = share * factors[k];
    for (int t = 0; t < lengths[k]; t++) {
        int row = row_of(layout, k, t), state = (int)path[row],
            step = t ? (int)path[row_of(layout, k, t - 1)] * N + state : 0;
        weight += (t ? transitions[step] : start[state]) + scores[row * C + columns[state]];
        *(t ? out->transitions + step : out->start + state) += weighted;
        out->scores[row * C + columns[state]] += weighted;
        out->posteriors[row * N + state] += share;
        if (t == lengths[k] - 1)
            weight += end[state], out->end[state] += weighted;
    }
    return weight;
}

static void enumerate(elmark_layout layout, int k, results *out) {
    int64_t path[ROWS];
    double total = 0;
    out->best[k] = -INFINITY;
    for (int pass = 0; pass < 3; pass++) {
        for (int code = 0; code < (int)pow(N, (double)lengths[k]); code++) {
            for (int t = 0, rest = code; t < lengths[k]; t++, rest /= N)
                path[row_of(layout, k, t)] = rest % N;
            double weight = follow(layout, k, path, 0, out);
            if (pass == 0)
                out->best[k] = fmax(out->best[k], weight);
            else if (pass == 1)
                total += exp(weight - out->best[k]);
            else
                follow(layout, k, path, exp(weight - out->best[k]) / total, out);
        }
    }
    out->log_z[k] = out->best[k] + log(total);
}

static bool agree(const void *got, bool is_single, const double *wanted, int count, double within) {
    for (int i = 0; i < count; i++) {
        double value = is_single ? ((const float *)got)[i] : ((const double *)got)[i];
        if (!(fabs(value - wanted[i]) <= within * (1 + fabs(wanted[i]))))
            return false;
    }
    return true;
}

static bool gradients_agree(const results *got, const results *wanted, int rows, bool is_single,
                            double within) {
    return agree(got->log_z, false, wanted->log_z, B, within) &&
           agree(got->start, false, wanted->start, N, within) &&
           agree(got->transitions, false, wanted->transitions, N * N, within) &&
           agree(got->end, false, wanted->end, N, within) &&
           agree(got->scores, is_single, wanted->scores, rows * C, within);
}

static void test_graph(elmark_layout layout, elmark_type precision, double spread) {
    static results wanted, got;
    memset(&wanted, 0, sizeof wanted);
    randomise(start, N, spread), randomise(transitions, N * N, spread), randomise(end, N, spread);
    randomise(scores, ROWS * C, spread), randomise(factors, B, 2);
    transitions[1] = end[2] = -INFINITY;
    for (int k = 0; k < B; k++)
        lengths[k] = lrand48() % (T + 1);
    for (int k = 0; k < B; k++)
        enumerate(layout, k, &wanted);

    bool is_single = precision == ELMARK_FLOAT32;
    double within = is_single ? 1e-5 + 1e-6 * spread : 1e-9;
    int rows = layout == ELMARK_PACKED ? row_of(layout, B, 0) : ROWS;
    elmark_batch batch = {{scores, ELMARK_FLOAT64, rows, C}, layout, B, lengths};
    elmark_chain chain = {
        N, start, transitions, .emitter_of_state = columns, .kind = ELMARK_LOG_WEIGHTS, .end = end};
    elmark_hmm *graph;
    CHECK(elmark_hmm_create(&chain, &(elmark_emissions){ELMARK_LOG_LIKELIHOODS, C}, precision,
                            &graph) == ELMARK_OK);
    CHECK(elmark_graph_log_partition(graph, &batch, got.log_z) == ELMARK_OK);
    CHECK(agree(got.log_z, false, wanted.log_z, B, within));
    CHECK(elmark_graph_posteriors(graph, &batch, got.log_z, got.posteriors) == ELMARK_OK);
    CHECK(agree(got.posteriors, is_single, wanted.posteriors, rows * N, within));
    elmark_gradient gradient = {factors, got.start, got.transitions, got.end, got.scores};
    CHECK(elmark_graph_expected_counts(graph, &batch, got.log_z, &gradient) == ELMARK_OK);
    CHECK(gradients_agree(&got, &wanted, rows, is_single, within));

    int64_t path[ROWS];
    CHECK(elmark_graph_viterbi(graph, &batch, got.best, path) == ELMARK_OK);
    CHECK(agree(got.best, false, wanted.best, B, within));
    for (int k = 0; k < B; k++)
        wanted.log_z[k] -= got.best[k] = follow(layout, k, path, -1, &wanted);
    CHECK(agree(got.best, false, wanted.best, B, within));
    CHECK(elmark_graph_path_loss(graph, &batch, got.log_z, path, &gradient) == ELMARK_OK);
    CHECK(gradients_agree(&got, &wanted, rows, is_single, within));
    elmark_hmm_destroy(graph);
}

/* What a variational step does: rows that do not sum to 1, with emissions of the library's own. */
static void test_built_in_emissions(void) {
    double logs[] = {-1, -2, -0.5, -3}, ends[] = {4, 7}, table[] = {0.9, 0.1, 0.3, 0.7};
    int symbols[] = {0, 1};
    double z = 0, log_z, first, second, message[2];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            z += exp(logs[i] + logs[2 * i + j] + ends[j]) * table[2 * i] * table[2 * j + 1];
    elmark_chain chain = {2, logs, logs, .kind = ELMARK_LOG_WEIGHTS, .end = ends};
    elmark_hmm *graph;
    CHECK(elmark_hmm_create(&chain, &(elmark_emissions){ELMARK_CATEGORICAL, 2, 2, table},
                            ELMARK_FLOAT64, &graph) == ELMARK_OK);
    elmark_sequences data = {{symbols, ELMARK_INT32, 2, 1}};
    double weights[2];
    CHECK(elmark_hmm_expected_counts(graph, &data, &log_z, &(elmark_counts){.weights = weights}) ==
          ELMARK_OK);
    CHECK(fabs(log_z - log(z)) < 1e-12 && fabs(weights[0] + weights[1] - 2) < 1e-12);

    data.frames.rows = 1;
    data.seams = &(elmark_seams){.next_prediction = message};
    CHECK(elmark_hmm_score(graph, &data, &first, NULL) == ELMARK_OK);
    data.frames.data = symbols + 1;
    data.seams = &(elmark_seams){.prediction = message, .frames_before = 1};
    CHECK(elmark_hmm_score(graph, &data, &second, NULL) == ELMARK_OK);
    CHECK(fabs(first + second - log(z)) < 1e-12);

    elmark_stream *stream;
    CHECK(elmark_stream_create(graph, 0, &stream) == ELMARK_INVALID);
    elmark_hmm_destroy(graph);
}

int main(void) {
    const char *backends[] = {"generic", "neon", "avx2", "avx512"};
    for (int b = 0; b < 4; b++) {
        if (elmark_set_backend(backends[b]) != ELMARK_OK)
            continue;
        for (elmark_layout layout = ELMARK_PACKED; layout <= ELMARK_TIME_MAJOR; layout++)
            for (int variant = 0; variant < 4; variant++)
                test_graph(layout, variant % 2 ? ELMARK_FLOAT32 : ELMARK_FLOAT64,
                           variant / 2 ? 1000 : 2);
        test_built_in_emissions();
    }
    return finish();
}
