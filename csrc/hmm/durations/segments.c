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
    int64_t n_tables = model->kind == ELMARK_TABLES ? model->n_inputs : 1;
    for (int64_t row = 0; row < n_tables * model->n_states; row++)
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

/* Counts the arrivals of each state in `counts`, or if that is NULL lists them. */
static void visit_arrivals(segment_chain *self, const chain *model, int64_t *counts) {
    for (int i = 0; i < self->n_states; i++) {
        const segment_state *source = self->states + i;
        int row = source->first_stage + source->n_stages - 1;
        double leave = self->has_stages && !source->absorbs ? sum_row(model, row).leave : 1;
        for (int64_t e = row_start(model, row); e < row_start(model, row + 1); e++) {
            int next = column_of(model, row, e), j = emitter_of(model, next);
            bool is_way = self->follows_stages
                              ? j != i && is_first_stage(model, next)
                              : model->values[e] > 0 && (j != i || source->absorbs);
            if (is_way && counts) {
                counts[j]++;
            } else if (is_way) {
                double probability = self->follows_stages ? 0 : model->values[e] / leave;
                *self->states[j].arrivals_end++ =
                    (arrival){extended_of(probability), log(probability), e, i};
            }
        }
    }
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
    int64_t n_parameters, *counts;
    double *parameters;
    arrival *arrivals;
} storage;

static void lay_out(arena *memory, void *owner) {
    storage *plan = owner;
    plan->self = arena_take(memory, 1, sizeof *plan->self);
    plan->draft.states = arena_take(memory, plan->draft.n_states, sizeof(segment_state));
    plan->counts = arena_take(memory, plan->draft.n_states, sizeof(int64_t));
    plan->parameters = arena_take(memory, plan->n_parameters, sizeof(double));
    plan->arrivals = arena_take(memory, plan->draft.n_arrivals, sizeof(arrival));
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
                     .n_arrivals = n * n < model->n_entries ? n * n : model->n_entries,
                     .kernels = elmark_segment_kernels(ELMARK_FLOAT64),
                     .statistics = elmark_statistics_kernel(model->precision)},
                    .n_parameters = n * width};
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
    memset(plan.counts, 0, n * sizeof(int64_t));
    visit_arrivals(self, model, plan.counts);
    for (int64_t j = 0, used = 0; j < n; used += plan.counts[j++])
        self->states[j].arrivals = self->states[j].arrivals_end = plan.arrivals + used;
    visit_arrivals(self, model, NULL);
    return ELMARK_OK;
}
