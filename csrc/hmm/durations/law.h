/* The distribution of one state's durations. A segment's age is the number of its frames so far. */
#ifndef ELMARK_DURATIONS_LAW_H
#define ELMARK_DURATIONS_LAW_H

#include <stdbool.h>

#include "elmark.h"
#include "hmm/durations/extended.h"

#define NO_LONGEST INT64_MAX
#define LARGEST_MEAN 1e12
#define SMALLEST_SHAPE 0.01
#define LARGEST_SHAPE 1e12

typedef struct {
    int64_t shortest, longest;

    /* Either a table, whose last hazard holds from then on, */
    const double *hazards;
    int n_hazards;
    /* or Panjer's recursion from the shortest: p(k + 1) = p(k) (rate + growth k) / (k + 1). */
    double log_first, rate, growth;

    /* Two segments of one state that are both under way will emit the same frames, so their odds
     * of ending at a later frame depend on p alone. These two bound p(a + lead) / p(a) as the age
     * a grows: it never rises by more than `slack` nats, which is 0 for a log-concave p, and never
     * falls below lead * log_decay - slack. */
    double slack, log_decay;
} duration_law;

/* How many values of duration_parameters each state has. */
static inline int64_t duration_width(elmark_durations kind, int max_duration) {
    return kind == ELMARK_DURATION_TABLE                ? max_duration
           : kind == ELMARK_NEGATIVE_BINOMIAL_DURATIONS ? 2
                                                        : kind == ELMARK_POISSON_DURATIONS;
}

int elmark_check_durations(elmark_durations kind, int max_duration, int64_t n_states,
                           const double *parameters);

/* From one state's checked parameters, which must outlive the law. */
duration_law elmark_duration_law(elmark_durations kind, int max_duration, const double *parameters);
/* The time that it takes to pass through so many stages. `stay` and `leave` sum to 1. */
duration_law elmark_law_of_stages(int64_t n_stages, double stay, double leave);

/* Values for each age, at the index -age: a vector of segments in the order of their starts then
 * reads consecutive ones. AGE_PADDING zeros stand for those that have yet to start. */
typedef struct {
    double *mantissas, *exponents;
} by_age;
enum { AGE_PADDING = 8 };

static inline extended at_age(by_age values, int64_t age) {
    return (extended){values.mantissas[-age], values.exponents[-age]};
}

/* Starts as all zeros. Free it with elmark_release(memory). */
typedef struct {
    int64_t oldest;
    by_age ends, lasts; /* P(duration = age) and P(duration >= age) */
    double *log_ends;   /* indexed by -age too */
    void *memory;
} duration_table;

/* Fills the table anew for the ages up to `oldest`. Gives a bare status. */
int elmark_tabulate(const duration_law *law, int64_t oldest, duration_table *table);

/* Makes sure that the table has an age. */
static inline int cover_age(const duration_law *law, int64_t age, duration_table *table) {
    return age <= table->oldest ? ELMARK_OK : elmark_tabulate(law, 2 * age + 62, table);
}

#endif
