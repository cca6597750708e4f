/* Checks and copies a chain, and finds the structure of its matrix. */
#include "hmm/chain/chain.h"

#include <math.h>
#include <string.h>

#include "hmm/chain/inputs.h"
#include "hmm/chain/weights.h"
#include "hmm/probabilities.h"
#include "linalg/logarithm.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(softmax_kernel, elmark_softmax)

/* Edges pay where a step reads at most one entry in SPARSITY, from MIN_STRUCTURED_STATES on. */
enum { SPARSITY = 5, MIN_STRUCTURED_STATES = 16 };
enum { SOFTMAX_OPERATIONS = 24 };

static int check_sparse_rows(const elmark_chain *given) {
    REQUIRE(given->columns && given->row_starts[0] == 0,
            "a sparse transmat needs columns, and row_starts from 0");
    for (int i = 0; i < given->n_states; i++) {
        REQUIRE(given->row_starts[i] <= given->row_starts[i + 1], "row_starts falls after row %d",
                i);
        int previous = -1;
        for (int64_t e = given->row_starts[i]; e < given->row_starts[i + 1]; e++) {
            REQUIRE(given->columns[e] > previous && given->columns[e] < given->n_states,
                    "the columns of transmat row %d must ascend from 0 to at most %d", i,
                    given->n_states - 1);
            previous = given->columns[e];
        }
    }
    return ELMARK_OK;
}

static int check(const elmark_chain *given, elmark_type precision) {
    REQUIRE(given && given->startprob && given->transmat, "the chain lacks startprob or transmat");
    int64_t n = given->n_states;
    REQUIRE(n >= 1 && n <= ELMARK_MAX_STATES, "the number of states must be from 1 to %d, not %d",
            ELMARK_MAX_STATES, given->n_states);
    bool graph = given->kind == ELMARK_LOG_WEIGHTS;
    if (!graph)
        TRY(elmark_check_distribution(given->startprob, n, "startprob", -1, NULL));
    if (given->kind != ELMARK_FIXED && !graph)
        TRY(elmark_check_varying(given, precision));
    REQUIRE(!given->stationary || given->kind == ELMARK_LOGISTIC,
            "only logistic transitions take a stationary start");
    if (given->row_starts)
        TRY(check_sparse_rows(given));
    for (int i = 0, limit = graph ? ELMARK_MAX_STATES : (int)n; i < n; i++) {
        int emitter = given->emitter_of_state ? given->emitter_of_state[i] : 0;
        REQUIRE(emitter >= 0 && emitter < limit,
                "emitter_of_state[%d] is %d; it must be from 0 to %d", i, emitter, limit - 1);
    }
    return ELMARK_OK;
}

/* Checks the rows after compression, which leaves a sparse matrix little to check. */
static int store_probabilities(chain *self, const elmark_chain *given) {
    memcpy(self->start, given->startprob, self->n_states * sizeof(double));
    elmark_logarithms(self->start, self->n_states, self->log_start);
    for (int64_t i = 0; self->kind == ELMARK_FIXED && i < self->n_states; i++) {
        int64_t first = row_start(self, i);
        TRY(elmark_check_distribution(self->values + first, row_start(self, i + 1) - first,
                                      "transmat", i, self->columns ? self->columns + first : NULL));
    }
    return ELMARK_OK;
}

enum { RUN = 8 };

/* Most runs of a sparse matrix can be passed over at once. */
static bool is_zero_run(const double *values) {
    uint64_t bits, any = 0;
    for (int k = 0; k < RUN; k++) {
        memcpy(&bits, values + k, sizeof bits);
        any |= bits;
    }
    return any == 0;
}

/* The number of values that are not zero, and the smallest above it. */
static int64_t count_nonzero(const double *values, int64_t count, double *smallest) {
    /* Positive doubles order as their bits do. Less one, zero and the negative ones come last. */
    uint64_t bits, lowest = UINT64_MAX;
    int64_t nonzero = 0;
    for (int64_t k = 0; k < count; k++) {
        memcpy(&bits, values + k, sizeof bits);
        nonzero += bits << 1 != 0;
        lowest = bits - 1 < lowest ? bits - 1 : lowest;
    }
    lowest++;
    memcpy(smallest, &lowest, sizeof lowest);
    *smallest = *smallest > 0 && *smallest < 1 ? *smallest : 1;
    return nonzero;
}

typedef struct {
    chain *self;
    bool sparse, tied, shifted, graph, has_end;
} storage;

static void lay_out(arena *memory, void *owner) {
    const storage *plan = owner;
    chain *self = plan->self;
    size_t n = (size_t)self->n_states, entries = (size_t)self->n_entries;
    self->start = arena_take(memory, n, sizeof(double));
    self->log_start = arena_take(memory, n, sizeof(double));
    self->values = arena_take(memory, entries, sizeof(double));
    if (plan->graph)
        self->log_values = arena_take(memory, entries, sizeof(double));
    if (plan->has_end) {
        self->end = arena_take(memory, n, sizeof(double));
        self->log_end = arena_take(memory, n, sizeof(double));
    }
    if (plan->tied)
        self->emitter_of_state = arena_take(memory, n, sizeof(int));
    if (plan->shifted)
        self->input_origin = arena_take(memory, self->n_inputs, sizeof(double));
    if (plan->sparse) {
        self->row_starts = arena_take(memory, n + 1, sizeof(int64_t));
        self->columns = arena_take(memory, entries, sizeof(int));
    } else {
        self->jump_from = arena_take(memory, n, sizeof(double));
        self->jump_to = arena_take(memory, n, sizeof(double));
    }
}

static void compress(chain *self, const double *dense) {
    int64_t n = self->n_states, entry = 0;
    for (int64_t i = 0; i < n; i++) {
        self->row_starts[i] = entry;
        for (int j = 0; j < n; j++) {
            if (j % RUN == 0 && n - j >= RUN && is_zero_run(dense + i * n + j)) {
                j += RUN - 1;
            } else if (dense[i * n + j] != 0) {
                self->columns[entry] = j;
                self->values[entry++] = dense[i * n + j];
            }
        }
    }
    self->row_starts[n] = entry;
}

static bool is_band(const chain *self) {
    int64_t spanned = 0;
    for (int i = 0; i < self->n_states; i++) {
        int64_t first = self->row_starts[i], last = self->row_starts[i + 1] - 1;
        int64_t width =
            last < first ? 0 : max64(self->columns[last], i) - min64(self->columns[first], i);
        spanned += width + BAND_ROWS;
    }
    return spanned <= 2 * self->n_entries;
}

/* `entered` is room for N values. */
static bool has_origin_state(const chain *self, double *entered) {
    int64_t n = self->n_states, rows = self->kind == ELMARK_TABLES ? self->n_inputs * n : n;
    memset(entered, 0, n * sizeof(double));
    for (int64_t row = 0; row < rows; row++) {
        double own = entered[row % n];
        for (int64_t e = row_start(self, row), end = row_start(self, row + 1); e < end; e++)
            entered[column_of(self, row, e)] += self->values[e];
        entered[row % n] = own;
    }
    for (int i = 0; i < n; i++) {
        int64_t e = entered[i] == 0 ? elmark_chain_entry(self, i, i) : -1;
        if (n > 1 && e >= 0 && self->values[e] > 0)
            return true;
    }
    return false;
}

/* Takes each row's minimum as its jump, or else each column's, and counts what stands out. */
static bool try_jump(chain *self, bool by_row) {
    int64_t n = self->n_states, limit = n * n / SPARSITY - 2 * n;
    for (int64_t i = 0; i < n; i++)
        self->jump_from[i] = self->jump_to[i] = 1;
    /* The minimum of some rows is no lower than that of all, so a dense matrix fails early. */
    int64_t above = 0;
    for (int64_t rows = MIN_STRUCTURED_STATES / 2; rows; rows = rows < n ? n : 0) {
        for (int64_t i = 0; i < rows; i++) {
            for (int64_t j = 0; j < n; j++) {
                double *lowest = by_row ? self->jump_from + i : self->jump_to + j;
                *lowest = self->values[i * n + j] < *lowest ? self->values[i * n + j] : *lowest;
            }
        }
        above = 0;
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < n; j++)
                above += is_above_jump(self, i, j, self->values[i * n + j]);
        if (above > (rows < n ? rows * n / 2 : limit))
            return false;
    }
    self->n_cells = above + 2 * n;
    return true;
}

/* `values` stands for the given transmat: itself, or a graph's scaled weights. */
static int build(chain *self, const elmark_chain *given, const double *values) {
    int64_t n = given->n_states;
    bool graph = given->kind == ELMARK_LOG_WEIGHTS;
    self->kind = graph ? ELMARK_FIXED : given->kind;
    bool fixed = self->kind == ELMARK_FIXED, logistic = self->kind == ELMARK_LOGISTIC;
    self->n_inputs = fixed ? 0 : given->n_inputs;
    int64_t depth = fixed ? 1 : self->n_inputs + logistic;
    self->n_entries = self->given_dense ? n * n * depth : given->row_starts[n];
    int64_t nonzero = logistic ? 0 : count_nonzero(values, self->n_entries, &self->smallest);
    bool large = fixed && n >= MIN_STRUCTURED_STATES;
    bool compressible = self->given_dense && large && nonzero <= n * n / SPARSITY;
    self->n_entries = compressible ? nonzero : self->n_entries;
    self->n_cells = fixed ? self->n_entries : n * n * (logistic ? depth + SOFTMAX_OPERATIONS : 1);

    storage plan = {self,
                    compressible || !self->given_dense,
                    given->emitter_of_state != NULL,
                    logistic && given->input_origin,
                    graph,
                    graph && given->end};
    if (!(self->memory = arena_allocate_lasting(lay_out, &plan)))
        return elmark_report(ELMARK_NO_MEMORY);
    if (compressible)
        compress(self, values);
    else
        memcpy(self->values, values, self->n_entries * sizeof(double));
    if (!self->given_dense) {
        memcpy(self->row_starts, given->row_starts, (n + 1) * sizeof(int64_t));
        memcpy(self->columns, given->columns, self->n_entries * sizeof(int));
    }
    self->has_zeros = !logistic && (plan.sparse || nonzero < self->n_entries);
    self->has_origin_state = self->has_zeros && has_origin_state(self, self->log_start);
    TRY(graph ? elmark_store_log_weights(self, given) : store_probabilities(self, given));
    if (plan.shifted)
        memcpy(self->input_origin, given->input_origin, self->n_inputs * sizeof(double));
    if (plan.tied) {
        memcpy(self->emitter_of_state, given->emitter_of_state, n * sizeof(int));
        self->n_emitters = 0;
        for (int i = 0; i < n; i++)
            if (self->emitter_of_state[i] >= self->n_emitters)
                self->n_emitters = self->emitter_of_state[i] + 1;
    }
    bool underflows = graph && self->smallest <= DBL_MIN;
    bool jumps =
        !plan.sparse && large && !underflows && (try_jump(self, true) || try_jump(self, false));
    if (!jumps)
        self->jump_from = self->jump_to = NULL;
    self->is_band = plan.sparse && is_band(self);
    self->use_edges = plan.sparse || jumps;
    return ELMARK_OK;
}

int elmark_chain_init(chain *self, const elmark_chain *given, elmark_type precision,
                      int vector_width) {
    TRY(check(given, precision));
    int64_t n = given->n_states;
    *self = (chain){.n_states = given->n_states,
                    .n_emitters = given->n_states,
                    .precision = precision,
                    .vector_width = vector_width,
                    .stationary = given->stationary,
                    .softmax = elmark_softmax(ELMARK_FLOAT64),
                    .given_dense = !given->row_starts};
    if (given->kind != ELMARK_LOG_WEIGHTS)
        return build(self, given, given->transmat);
    int64_t count = self->given_dense ? n * n : given->row_starts[n];
    double *values = elmark_allocate_lasting((count + 1) * sizeof(double));
    int status = values ? elmark_scale_transitions(given, values, &self->step_shift)
                        : elmark_report(ELMARK_NO_MEMORY);
    if (status == ELMARK_OK)
        status = build(self, given, values);
    elmark_release(values);
    return status;
}

void elmark_chain_free(chain *self) {
    for (direction way = FORWARD; way <= BACKWARD; way++) {
        elmark_release(self->strip_views[way]);
        for (number_form form = PROBABILITIES; form <= EXTENDED_RANGE; form++) {
            if (form != EXTENDED_RANGE)
                elmark_release(self->dense_views[way][form]);
            for (edge_blocking blocking = SINGLY; blocking < N_BLOCKINGS; blocking++)
                elmark_release(self->edge_views[way][form][blocking]);
        }
    }
    elmark_release(self->memory);
}

int64_t elmark_chain_entry(const chain *self, int from, int to) {
    int64_t low = row_start(self, from), high = row_start(self, from + 1) - 1;
    if (!self->columns)
        return low + to;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (self->columns[middle] < to)
            low = middle + 1;
        else
            high = middle;
    }
    return low == high && self->columns[low] == to ? low : -1;
}

static void export_transitions(const chain *self, const double *per_entry, double *out) {
    int64_t n = self->n_states;
    if (!self->given_dense || !self->columns) {
        memcpy(out, per_entry, self->n_entries * sizeof(double));
        return;
    }
    memset(out, 0, n * n * sizeof(double));
    for (int64_t i = 0; i < n; i++)
        for (int64_t e = self->row_starts[i]; e < self->row_starts[i + 1]; e++)
            out[i * n + self->columns[e]] = per_entry[e];
}

void elmark_chain_export(const chain *self, const double *statistics, const elmark_counts *out) {
    int64_t n = self->n_states, terms = 1 + self->n_inputs;
    if (out->start)
        memcpy(out->start, statistics, n * sizeof(double));
    if (out->transitions)
        export_transitions(self, statistics + n, out->transitions);
    const double *pair = statistics + n + self->n_entries;
    for (int64_t cell = 0; out->curvature && self->kind == ELMARK_LOGISTIC && cell < n * n; cell++)
        for (int64_t k = 0; k < terms; k++)
            for (int64_t l = 0; l <= k; l++)
                out->curvature[(cell * terms + k) * terms + l] =
                    out->curvature[(cell * terms + l) * terms + k] = *pair++;
}
