/* Learns from its rolls alone how a casino switches between a fair die and a loaded one. */
#include <math.h>

#include "check.h"

enum { N = 2, FACES = 6, T = 100000, MAX_ITERATIONS = 1000 };

typedef struct {
    double start[N], transitions[N * N], emissions[N * FACES];
} casino;

static const casino truth = {{1, 0},
                             {0.95, 0.05, 0.1, 0.9},
                             {1 / 6., 1 / 6., 1 / 6., 1 / 6., 1 / 6., 1 / 6., /* fair */
                              0.1, 0.1, 0.1, 0.1, 0.1, 0.5}};

static int draw(const double *probabilities, int count) {
    double rest = rand() / (RAND_MAX + 1.0);
    int choice = 0;
    while (choice < count - 1 && (rest -= probabilities[choice]) >= 0)
        choice++;
    return choice;
}

static void roll_dice(uint8_t *rolls) {
    int state = draw(truth.start, N);
    for (int t = 0; t < T; t++) {
        rolls[t] = (uint8_t)draw(&truth.emissions[state * FACES], FACES);
        state = draw(&truth.transitions[state * N], N);
    }
}

/* Returns the log-likelihood before the update. */
static double improve(casino *model, const elmark_sequences *data) {
    elmark_chain chain = {.n_states = N, .startprob = model->start, .transmat = model->transitions};
    elmark_emissions emissions = {.family = ELMARK_CATEGORICAL,
                                  .n_emitters = N,
                                  .n_features = FACES,
                                  .means = model->emissions};
    elmark_update in_place = {
        .startprob = model->start, .transmat = model->transitions, .means = model->emissions};
    double log_prob;
    check(elmark_hmm_em_step(&chain, &emissions, data, &in_place, &log_prob, NULL));
    return log_prob;
}

/* Returns the largest error. */
static double report(const char *name, const double *learned, const double *actual, int count) {
    double error = 0;
    printf("%-12s", name);
    for (int i = 0; i < count; i++) {
        printf(" %.3f", learned[i]);
        error = fmax(error, fabs(learned[i] - actual[i]));
    }
    printf("  (within %.3f of the truth)\n", error);
    return error;
}

int main(void) {
    static uint8_t rolls[T];
    roll_dice(rolls);
    elmark_sequences data = {
        .frames = {.data = rolls, .type = ELMARK_UINT8, .rows = T, .columns = 1}, .n_sequences = 1};

    casino model = {{0.5, 0.5},
                    {0.7, 0.3, 0.3, 0.7},
                    {0.2, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.2, 0.2, 0.3}};
    double log_prob = -HUGE_VAL, gain = HUGE_VAL;
    int iterations = 0;
    for (; iterations < MAX_ITERATIONS && gain > 1e-4; iterations++) {
        double before = log_prob;
        log_prob = improve(&model, &data);
        gain = log_prob - before;
    }

    printf("log-likelihood %.2f after %d iterations\n", log_prob, iterations);
    double error = report("transitions", model.transitions, truth.transitions, N * N);
    error = fmax(error, report("emissions", model.emissions, truth.emissions, N * FACES));
    return error < 0.03 ? EXIT_SUCCESS : EXIT_FAILURE;
}
