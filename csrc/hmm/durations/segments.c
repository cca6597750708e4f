/* Checks a chain with durations or stages, and lists the ways into each of its states. */
#include "hmm/durations/segments.h"

#include "hmm/durations/groups.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/status.h"

ELMARK_DISPATCH(segment_kernels, elmark_segment_kernels)
ELMARK_DISPATCH(statistics_kernel, elmark_statistics_kernel)

static int emitter_of(const chain *model, int stage) {
    return model->emitter_of_state ? model->emitter_of_state[stage] : stage;
}

static bool is_first_stage(const chain *model, int stage) {
    return stage == 0 || emitter_of(model, stage - 1) != emitter_of(model, stage);
}

static bool is_last_stage(const chain *model, int stage) {
    return stage == model->n_states - 1 || is_first_stage(model, stage + 1);
}

typedef struct {
    double stay, leave;
} row_sums;

static row_sums sum_row(const chain *model, int row) {
    row_sums sums = {0};
    for (int64_t e = row_start(model, row); e < row_start(model, row + 1); e++)
        *(column_of(model, row, e) == row ? &sums.stay : &sums.leave) += model->values[e];
    return sums;
}

static int check_steps_of_stage(const chain *model, int64_t row) {
    int stage = (int)(row % model->n_states);
    for (int64_t e = row_start(model, row); e < row_start(model, row + 1); e++) {
        int next = column_of(model, row, e);
        bool exits =
            is_first_stage(model, next) && emitter_of(model, next) != emitter_of(model, stage);
        REQUIRE(model->values[e] == 0 || next == stage ||
                    (is_last_stage(model, stage) ? exits : next == stage + 1),
                "in a row of stages, stage %d cannot lead to stage %d", stage, next);
    }
    if (model->kind != ELMARK_FIXED || is_first_stage(model, stage))
        return ELMARK_OK;
    row_sums own = sum_row(model, stage), before = sum_row(model, stage - 1);
    REQUIRE(own.stay == before.stay && fabs(own.leave - before.leave) <= 1e-12 * own.leave,
            "stage %d must be repeated and left as the stage before it is", stage);
    return ELMARK_OK;
}

static int64_t count_tables(const chain *model) {
    return model->kind == ELMARK_TABLES ? model->n_inputs : 1;
}

static int check_stages(const chain *model) {
    REQUIRE(model->kind == ELMARK_FIXED || model->kind == ELMARK_TABLES,
            "stages need fixed transitions or tables");
    for (int stage = 0; stage < model->n_states; stage++) {
        int before = stage ? emitter_of(model, stage - 1) : -1;
        REQUIRE(emitter_of(model, stage) == before + is_first_stage(model, stage),
                "for stages, emitter_of_state must rise from 0 in steps of 1");
        REQUIRE(is_first_stage(model, stage) || model->start[stage] == 0,
                "a sequence starts in a first stage, but startprob[%d] is not 0", stage);
    }
    for (int64_t row = 0; row < count_tables(model) * model->n_states; row++)
        TRY(check_steps_of_stage(model, row));
    return ELMARK_OK;
}

static int check_semi_markov(const elmark_chain *given, const chain *model) {
    REQUIRE(model->kind == ELMARK_FIXED && !is_graph(model) && !model->emitter_of_state,
            "durations need fixed transitions, and an emitter for each state");
    for (int i = 0; i < model->n_states; i++) {
        row_sums sums = sum_row(model, i);
        REQUIRE(sums.stay == 0 || sums.leave == 0,
                "transmat[%d, %d] is %g, but with durations a state cannot follow itself: "
                "the diagonal must be 0, or 1 for a state that is never left",
                i, i, sums.stay);
    }
    return elmark_check_durations(given->durations, given->max_duration, model->n_states,
                                  given->duration_parameters);
}

static int64_t most_arrival_rows(const chain *model) {
    int64_t n_blocks = ceil_div(model->n_emitters, ARRIVAL_LANES), count = 0;
    for (int stage = 0; stage < model->n_states; stage++)
        if (is_last_stage(model, stage))
            count += min64(row_start(model, stage + 1) - row_start(model, stage), n_blocks);
    return count;
}

static void clear_arrivals(const arrivals *ways, const chain *model) {
    int64_t count = ways->n_rows * ARRIVAL_LANES;
    for (int64_t at = 0; at < count; at++) {
        ways->mantissas[at] = 0;
        ways->exponents[at] = -INFINITY;
        ways->entries[at] = -1;
    }
    for (int64_t at = 0; at < count_tables(model) * count; at++)
        ways->logs[at] = -INFINITY;
}

static void store_arrival(const arrivals *ways, const chain *model, int64_t at, int64_t entry,
                          double divisor) {
    extended probability = extended_of(model->values[entry] / divisor);
    ways->mantissas[at] = probability.mantissa;
    ways->exponents[at] = probability.exponent;
    ways->entries[at] = entry;
    for (int64_t k = 0, n = model->n_states; k < count_tables(model); k++)
        ways->logs[k * ways->n_rows * ARRIVAL_LANES + at] =
            log(model->values[k * n * n + entry] / divisor);
}

/* Moves each block's end past its rows, and if it `stores` fills them. `latest` is room for each
 * block's latest source. */
static void visit_arrivals(segment_chain *self, const chain *model, int *latest, bool stores) {
    int64_t *ends = self->arrivals.starts + 1;
    memset(latest, -1, ceil_div(self->n_states, ARRIVAL_LANES) * sizeof *latest);
    for (int i = 0; i < self->n_states; i++) {
        const segment_state *source = self->states + i;
        int row = source->first_stage + source->n_stages - 1;
        bool has_law = self->has_stages && !self->follows_stages && !source->absorbs;
        double leave = has_law ? sum_row(model, row).leave : 1;
        for (int64_t e = row_start(model, row); e < row_start(model, row + 1); e++) {
            int next = column_of(model, row, e), j = emitter_of(model, next),
                block = j / ARRIVAL_LANES;
            bool is_way = self->follows_stages
                              ? j != i && is_first_stage(model, next)
                              : model->values[e] > 0 && (j != i || source->absorbs);
            if (!is_way)
                continue;
            ends[block] += latest[block] != i;
            latest[block] = i;
            if (stores) {
                self->arrivals.sources[ends[block] - 1] = i;
                store_arrival(&self->arrivals, model, lane_of_arrival(ends[block] - 1, j), e,
                              leave);
            }
        }
    }
}

static void list_arrivals(segment_chain *self, const chain *model, int *latest) {
    arrivals *ways = &self->arrivals;
    int64_t n_blocks = ceil_div(self->n_states, ARRIVAL_LANES);
    memset(ways->starts, 0, (n_blocks + 1) * sizeof *ways->starts);
    visit_arrivals(self, model, latest, false);
    for (int64_t block = 1; block <= n_blocks; block++) {
        int64_t count = ways->starts[block];
        ways->starts[block] = ways->n_rows;
        ways->n_rows += count;
    }
    clear_arrivals(ways, model);
    visit_arrivals(self, model, latest, true);
}

static void describe_state(segment_state *state, const elmark_chain *given, const chain *model,
                           const double *parameters) {
    row_sums sums = sum_row(model, state->first_stage + state->n_stages - 1);
    double total = sums.stay + sums.leave;
    state->absorbs = sums.leave == 0;
    if (state->absorbs) {
        state->law = elmark_law_of_stages(1, 0, 1);
    } else if (given->durations == ELMARK_STAGES) {
        state->law = elmark_law_of_stages(state->n_stages, sums.stay / total, sums.leave / total);
        state->log_row_sum = log(total);
    } else {
        state->law = elmark_duration_law(given->durations, given->max_duration, parameters);
    }
}

typedef struct {
    segment_chain draft, *self;
    int64_t n_parameters, n_tables, most_rows;
    double *parameters;
    int *latest_sources;
} storage;

static void lay_out(arena *memory, void *owner) {
    storage *plan = owner;
    plan->self = arena_take(memory, 1, sizeof *plan->self);
    plan->draft.states = arena_take(memory, plan->draft.n_states, sizeof(segment_state));
    plan->parameters = arena_take(memory, plan->n_parameters, sizeof(double));
    arrivals *ways = &plan->draft.arrivals;
    size_t n_blocks = ceil_div(plan->draft.n_states, ARRIVAL_LANES);
    size_t n_lanes = plan->most_rows * ARRIVAL_LANES;
    plan->latest_sources = arena_take(memory, n_blocks, sizeof(int));
    ways->starts = arena_take(memory, n_blocks + 1, sizeof(int64_t));
    ways->sources = arena_take(memory, plan->most_rows, sizeof(int));
    ways->mantissas = arena_take(memory, n_lanes, sizeof(double));
    ways->exponents = arena_take(memory, n_lanes, sizeof(double));
    ways->logs = arena_take(memory, n_lanes, plan->n_tables * sizeof(double));
    ways->entries = arena_take(memory, n_lanes, sizeof(int64_t));
}

int elmark_segments_create(const elmark_chain *given, const chain *model, segment_chain **out) {
    *out = NULL;
    if (given->durations == ELMARK_GEOMETRIC)
        return ELMARK_OK;
    bool has_stages = given->durations == ELMARK_STAGES;
    REQUIRE(!is_graph(model), "a graph of log weights has no durations");
    TRY(has_stages ? check_stages(model) : check_semi_markov(given, model));
    int64_t n = model->n_emitters, width = duration_width(given->durations, given->max_duration);
    storage plan = {{(int)n, has_stages, model->kind == ELMARK_TABLES,
                     .kernels = elmark_segment_kernels(ELMARK_FLOAT64),
                     .statistics = elmark_statistics_kernel(model->precision)},
                    .n_parameters = n * width,
                    .n_tables = count_tables(model),
                    .most_rows = most_arrival_rows(model)};
    if (!arena_allocate_lasting(lay_out, &plan))
        return elmark_report(ELMARK_NO_MEMORY);
    segment_chain *self = *out = plan.self;
    *self = plan.draft;
    if (width)
        memcpy(plan.parameters, given->duration_parameters, plan.n_parameters * sizeof(double));
    memset(self->states, 0, n * sizeof *self->states);
    for (int stage = model->n_states - 1; stage >= 0; stage--) {
        self->states[emitter_of(model, stage)].first_stage = stage;
        self->states[emitter_of(model, stage)].n_stages++;
    }
    for (int64_t i = 0; i < n && !self->follows_stages; i++)
        describe_state(self->states + i, given, model, plan.parameters + i * width);
    list_arrivals(self, model, plan.latest_sources);
    return ELMARK_OK;
}
