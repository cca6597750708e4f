#include "hmm/durations/law.h"

#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

#define LOG_MOST_FRAMES 28.0 /* of 2^40 */

static int check_hazards(const double *hazards, int count, long long state) {
    for (int k = 0; k < count; k++)
        REQUIRE(hazards[k] >= 0 && hazards[k] <= 1,
                "duration_hazards[%lld, %d] is %g; it must be a probability", state, k, hazards[k]);
    REQUIRE(hazards[count - 1] > 0,
            "the last of duration_hazards[%lld] is 0; for a state that never ends, "
            "put 1 on the diagonal of transmat",
            state);
    return ELMARK_OK;
}

int elmark_check_durations(elmark_durations kind, int max_duration, int64_t n_states,
                           const double *parameters) {
    int fewest = kind == ELMARK_DURATION_TABLE;
    REQUIRE(max_duration >= fewest && max_duration <= ELMARK_MAX_DURATION,
            "max_duration must be from %d to %d, not %d", fewest, ELMARK_MAX_DURATION,
            max_duration);
    int64_t width = duration_width(kind, max_duration);
    REQUIRE(width, "the chain has no semi-Markov kind of durations");
    REQUIRE(parameters, "the chain lacks duration_parameters");
    for (long long i = 0; i < n_states; i++, parameters += width) {
        if (kind == ELMARK_DURATION_TABLE) {
            TRY(check_hazards(parameters, max_duration, i));
            continue;
        }
        REQUIRE(parameters[0] >= 1 && parameters[0] <= LARGEST_MEAN,
                "duration_means[%lld] is %g; it must be from 1 to %g", i, parameters[0],
                LARGEST_MEAN);
        REQUIRE(width == 1 || (parameters[1] >= SMALLEST_SHAPE && parameters[1] <= LARGEST_SHAPE),
                "duration_shapes[%lld] is %g; it must be from %g to %g", i, parameters[1],
                SMALLEST_SHAPE, LARGEST_SHAPE);
    }
    return ELMARK_OK;
}

/* Twice the range of log p about a line, between the shortest duration and the last hazard. */
static double slack_of_table(const duration_law *law) {
    int64_t first = law->shortest - 1, last = min64(law->longest, law->n_hazards) - 1;
    double slope = law->log_decay;
    if (law->longest != NO_LONGEST) { /* any line will do: take the chord */
        slope = -log(law->hazards[first]);
        for (int64_t k = first; k < last; k++)
            slope += log1p(-law->hazards[k]);
        slope /= (double)max64(last - first, 1);
    }
    double log_lasts = 0, lowest = INFINITY, highest = -INFINITY;
    for (int64_t k = first; k <= last; k++) {
        double residual = log_lasts + log(law->hazards[k]);
        lowest = fmin(lowest, residual);
        highest = fmax(highest, residual);
        log_lasts += log1p(-law->hazards[k]) - slope;
    }
    return 2 * (highest - lowest);
}

static duration_law law_of_table(const double *hazards, int count) {
    duration_law law = {1, NO_LONGEST, hazards, count};
    while (hazards[law.shortest - 1] == 0)
        law.shortest++;
    for (int age = count; age >= 1; age--)
        law.longest = hazards[age - 1] == 1 ? age : law.longest;
    law.log_decay = law.longest == NO_LONGEST ? log1p(-hazards[count - 1]) : -INFINITY;
    law.slack = slack_of_table(&law);
    return law;
}

duration_law elmark_duration_law(elmark_durations kind, int max_duration,
                                 const double *parameters) {
    if (kind == ELMARK_DURATION_TABLE)
        return law_of_table(parameters, max_duration);
    double excess = parameters[0] - 1;
    duration_law law = {1,
                        excess == 0    ? 1
                        : max_duration ? max_duration
                                       : NO_LONGEST,
                        .log_first = -excess, .rate = excess, .log_decay = -INFINITY};
    if (kind == ELMARK_NEGATIVE_BINOMIAL_DURATIONS) {
        double shape = parameters[1];
        law.growth = excess / (excess + shape);
        law.rate = shape * law.growth;
        law.log_first = -shape * log1p(excess / shape);
        /* Below a shape of 1, p is geometric but for a factor that falls as age^(shape - 1). */
        law.slack = shape < 1 ? (1 - shape) * LOG_MOST_FRAMES - log(shape) : 0;
        law.log_decay = law.longest == NO_LONGEST ? log(law.growth) : -INFINITY;
    }
    return law;
}

duration_law elmark_law_of_stages(int64_t n_stages, double stay, double leave) {
    return (duration_law){n_stages,
                          stay > 0 ? NO_LONGEST : n_stages,
                          .log_first = (double)n_stages * log(leave),
                          .rate = (double)n_stages * stay,
                          .growth = stay,
                          .log_decay = log(stay)};
}

static void set_age(by_age values, int64_t age, extended value) {
    values.mantissas[-age] = value.mantissa;
    values.exponents[-age] = value.exponent;
}

static void tabulate_hazards(const duration_law *law, const duration_table *table) {
    extended lasts = EXTENDED_ONE;
    for (int64_t age = 1; age <= table->oldest; age++) {
        double hazard = law->hazards[min64(age, law->n_hazards) - 1];
        set_age(table->lasts, age, lasts);
        set_age(table->ends, age, extended_product(lasts, extended_of(hazard)));
        lasts = extended_product(lasts, extended_of(1 - hazard));
    }
}

/* p(age + 1) / p(age), from the shortest on. */
static double ratio_at(const duration_law *law, int64_t age) {
    double k = (double)(age - law->shortest);
    return age < law->longest ? (law->rate + law->growth * k) / (k + 1) : 0;
}

/* The sum of p from `age` on, where `term` is p(age). */
static int sum_tail(const duration_law *law, int64_t age, extended term, extended *sum) {
    for (*sum = term; term.mantissa > 0; age++) {
        double ratio = ratio_at(law, age), later_ratios = fmax(ratio, law->growth);
        if (share_of(term, *sum) < 0x1p-60 * (1 - later_ratios))
            break;
        term = extended_product(term, extended_of(ratio));
        *sum = extended_sum(*sum, term);
        TRY(age % VALUES_PER_POLL ? ELMARK_OK : elmark_poll());
    }
    return ELMARK_OK;
}

static int tabulate_recursion(const duration_law *law, const duration_table *table) {
    extended term = extended_exp(law->log_first), head = EXTENDED_ZERO, lasts;
    for (int64_t age = 1; age <= table->oldest; age++) {
        set_age(table->ends, age, age < law->shortest ? EXTENDED_ZERO : term);
        if (age >= law->shortest) {
            head = extended_sum(head, term);
            term = extended_product(term, extended_of(ratio_at(law, age)));
        }
    }
    /* A large tail may be very long, and a small one would lose its digits in a difference. */
    double rest = 1 - share_of(head, EXTENDED_ONE);
    if (law->longest == NO_LONGEST && rest > 0.01)
        lasts = extended_of(rest);
    else
        TRY(sum_tail(law, max64(table->oldest + 1, law->shortest), term, &lasts));
    extended total = extended_sum(head, lasts), scale = {1 / total.mantissa, -total.exponent};
    for (int64_t age = table->oldest; age >= 1; age--) {
        lasts = extended_sum(lasts, at_age(table->ends, age));
        set_age(table->lasts, age, extended_product(lasts, scale));
        set_age(table->ends, age, extended_product(at_age(table->ends, age), scale));
    }
    return ELMARK_OK;
}

static void lay_out(arena *memory, void *owner) {
    duration_table *table = owner;
    double **arrays[] = {&table->ends.mantissas, &table->ends.exponents, &table->lasts.mantissas,
                         &table->lasts.exponents, &table->log_ends};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++) {
        double *values = arena_take(memory, table->oldest + AGE_PADDING, sizeof(double));
        *arrays[k] = values ? values + table->oldest : NULL;
    }
}

int elmark_tabulate(const duration_law *law, int64_t oldest, duration_table *table) {
    elmark_release(table->memory);
    table->oldest = oldest;
    if (!(table->memory = arena_allocate(lay_out, table)))
        return ELMARK_NO_MEMORY;
    for (int age = 0; age > -AGE_PADDING; age--) {
        set_age(table->ends, age, EXTENDED_ZERO);
        set_age(table->lasts, age, EXTENDED_ZERO);
    }
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = ELMARK_OK;
    if (law->hazards)
        tabulate_hazards(law, table);
    else
        status = tabulate_recursion(law, table);
    for (int64_t age = 1; age <= oldest && status == ELMARK_OK; age++) {
        table->log_ends[-age] = extended_log(at_age(table->ends, age));
        status = age % VALUES_PER_POLL ? ELMARK_OK : elmark_poll();
    }
    fpmode_restore(mode);
    return status;
}

int elmark_duration_probabilities(elmark_durations kind, int max_duration, int64_t n_states,
                                  const double *parameters, int64_t count, double *log_ends,
                                  double *log_lasts) {
    TRY(elmark_check_durations(kind, max_duration, n_states, parameters));
    duration_table table = {0};
    int status = ELMARK_OK;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t i = 0; i < n_states && status == ELMARK_OK; i++) {
        const double *own = parameters + i * duration_width(kind, max_duration);
        duration_law law = elmark_duration_law(kind, max_duration, own);
        status = elmark_tabulate(&law, count, &table);
        for (int64_t age = 1; age <= count && status == ELMARK_OK; age++) {
            *log_ends++ = table.log_ends[-age];
            *log_lasts++ = extended_log(at_age(table.lasts, age));
        }
    }
    fpmode_restore(mode);
    elmark_release(table.memory);
    return elmark_report(status);
}
