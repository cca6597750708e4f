#include "hmm/chain/inputs.h"

#include <math.h>
#include <string.h>

#include "hmm/probabilities.h"
#include "linalg/logarithm.h"
#include "linalg/matrix.h"
#include "runtime/status.h"

static int check_tables(const elmark_chain *given) {
    int64_t n = given->n_states;
    for (int k = 0; k < given->n_inputs; k++) {
        char name[32];
        elmark_format(name, sizeof name, "transmat[%d]", k);
        for (int64_t i = 0; i < n; i++)
            TRY(elmark_check_distribution(given->transmat + (k * n + i) * n, n, name, i, NULL));
    }
    return ELMARK_OK;
}

static int check_logistic(const elmark_chain *given, double limit) {
    int n = given->n_states;
    REQUIRE(n <= ELMARK_MAX_LOGISTIC_SIZE && given->n_inputs <= ELMARK_MAX_LOGISTIC_SIZE,
            "logistic transitions take at most %d states and as many covariates",
            ELMARK_MAX_LOGISTIC_SIZE);
    const double *value = given->transmat;
    for (int i = 0; i < n; i++) {
        bool can_move = false;
        for (int j = 0; j < n; j++) {
            can_move |= *value > -INFINITY;
            for (int k = 0; k <= given->n_inputs; k++, value++)
                REQUIRE(fabs(*value) <= limit || (k == 0 && *value == -INFINITY),
                        "the transition %s from state %d to %d is %g; its size must be at most %g",
                        k ? "coefficient" : "intercept", i, j, *value, limit);
        }
        REQUIRE(can_move, "every transition from state %d has the intercept -inf", i);
    }
    for (int k = 0; given->input_origin && k < given->n_inputs; k++)
        REQUIRE(isfinite(given->input_origin[k]), "the origin of the inputs must be finite");
    return ELMARK_OK;
}

int elmark_check_varying(const elmark_chain *given, elmark_type precision) {
    REQUIRE(given->kind == ELMARK_TABLES || given->kind == ELMARK_LOGISTIC,
            "unknown kind of transitions");
    REQUIRE(!given->row_starts, "transitions that depend on inputs cannot be sparse");
    REQUIRE(given->n_inputs >= 1 && given->n_inputs <= ELMARK_MAX_STATES,
            "the number of inputs must be from 1 to %d, not %d", ELMARK_MAX_STATES,
            given->n_inputs);
    return given->kind == ELMARK_TABLES ? check_tables(given)
                                        : check_logistic(given, largest_covariate(precision));
}

int elmark_check_input_shape(const chain *model, const elmark_matrix *inputs, int64_t n_frames) {
    bool given = inputs && inputs->columns != 0;
    if (model->kind == ELMARK_FIXED) {
        REQUIRE(!given, "inputs were given, but the transitions do not depend on any");
        return ELMARK_OK;
    }
    REQUIRE(given, "these transitions need inputs");
    TRY(elmark_matrix_check(inputs, "inputs"));
    REQUIRE(inputs->rows == n_frames && inputs->columns == input_columns(model),
            "inputs must have shape (%lld, %d), not (%lld, %lld)", (long long)n_frames,
            input_columns(model), (long long)inputs->rows, (long long)inputs->columns);
    return ELMARK_OK;
}

double elmark_covariate(const chain *model, const elmark_matrix *inputs, int64_t row, int column) {
    return elmark_matrix_at(inputs, row, column) -
           (model->input_origin ? model->input_origin[column] : 0);
}

int elmark_check_input(const chain *model, const elmark_matrix *inputs, int64_t row) {
    if (model->kind == ELMARK_TABLES) {
        int symbol;
        REQUIRE_AT_ROW(elmark_matrix_indices(inputs, row, 1, model->n_inputs, &symbol) == 0,
                       "inputs", row,
                       "inputs[{row}] is %.15g, but input symbols are whole numbers from 0 to %d",
                       elmark_matrix_at(inputs, row, 0), model->n_inputs - 1);
    }
    for (int k = 0; model->kind == ELMARK_LOGISTIC && k < model->n_inputs; k++)
        REQUIRE_AT_ROW(fabs(elmark_covariate(model, inputs, row, k)) <=
                           largest_covariate(model->precision),
                       "inputs", row,
                       "inputs[{row}, %d] is %g, but covariates must be numbers of size at most %g",
                       k, elmark_matrix_at(inputs, row, k), largest_covariate(model->precision));
    return ELMARK_OK;
}

size_t elmark_step_room(const chain *model) {
    return model->kind == ELMARK_LOGISTIC
               ? (2 * (size_t)model->n_states + 1) * model->softmax->lanes
               : 0;
}

/* Uses the first lane of a panel in `room`. */
static void logistic_log_steps(const chain *model, const elmark_matrix *inputs, int64_t row,
                               int from, double *room) {
    int64_t n = model->n_states, terms = 1 + model->n_inputs, lanes = model->softmax->lanes;
    memset(room, 0, n * lanes * sizeof(double));
    for (int k = 0; k < terms; k++) {
        double factor = k ? elmark_covariate(model, inputs, row, k - 1) : 1;

        for (int64_t j = 0; j < n; j++)
            room[j * lanes] += factor * model->values[(from * n + j) * terms + k];
    }
    softmax_request request = {
        1, n, room, room + n * lanes, room + 2 * n * lanes, .log_totals = true, .logs = true};
    model->softmax->subtract_highest(&request);
    model->softmax->normalise(&request);
}

void elmark_log_step(const chain *model, const elmark_matrix *inputs, int64_t row, int from,
                     double *logs, double *room) {
    int64_t n = model->n_states;
    if (model->kind == ELMARK_TABLES) {
        elmark_logarithms(
            model->values + ((int64_t)elmark_matrix_at(inputs, row, 0) * n + from) * n, n, logs);
        return;
    }
    logistic_log_steps(model, inputs, row, from, room);
    for (int64_t j = 0; j < n; j++)
        logs[j] = room[j * model->softmax->lanes];
}
