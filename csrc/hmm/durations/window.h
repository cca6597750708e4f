/* The segments of one state that are under way, in extended range.
 *
 * A segment's probability is that of its start, times the likelihoods of its frames, times that of
 * its duration. The likelihoods are a quotient of prefix products, which loses no digits, so each
 * start keeps one weight for good and a frame costs one dot product with the table of durations. */
#ifndef ELMARK_DURATIONS_WINDOW_H
#define ELMARK_DURATIONS_WINDOW_H

#include "hmm/durations/law.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "simd/math.h"

_Static_assert((int)WIDTH <= (int)AGE_PADDING, "a vector may reach past the latest frame");

/* A segment is dropped once it is so many bits behind a younger one, and can never catch up. */
enum { NEGLIGIBLE_BITS = 62 };

/* The frames from `oldest` up to `end`. */
typedef struct {
    int64_t oldest, end;
} start_range;

/* The exponents that some weights had before frame `t`; see `rebase`. */
typedef struct rebasing {
    struct rebasing *before;
    int64_t t;
    start_range starts;
    double exponents[];
} rebasing;

typedef struct {
    start_range starts; /* of the segments under way; the last has a weight above zero */
    extended prefix;    /* the product of the likelihoods since the window was last empty */
    /* For each frame from `first` on: P(a segment starts there, earlier frames) / the prefix then.
     * A vector of zeros follows the latest. */
    double *mantissas, *exponents;
    /* For smoothing: P(a segment starts there, and ends at the frame at hand or later). */
    double *begins;
    int64_t first, capacity;
    duration_table table;
    bool goes_back;
    rebasing *latest_rebasing; /* if it `goes_back` */
} window;

INLINE bool is_empty(start_range starts) { return starts.oldest >= starts.end; }

INLINE double *begins_at(const window *w, int64_t t) { return w->begins + (t - w->first); }

/* Moves to new memory, and keeps the weights from frame `first` up to `end`. */
static int move_window(window *self, int64_t first, int64_t end, int64_t capacity) {
    double *mantissas = elmark_allocate((2 + self->goes_back) * capacity * sizeof(double));
    if (!mantissas)
        return ELMARK_NO_MEMORY;
    for (int64_t s = first; s < end; s++) {
        mantissas[s - first] = self->mantissas[s - self->first];
        mantissas[s - first + capacity] = self->exponents[s - self->first];
    }
    elmark_release(self->mantissas);
    self->mantissas = mantissas;
    self->exponents = mantissas + capacity;
    self->begins = mantissas + 2 * capacity;
    self->first = first;
    self->capacity = capacity;
    return ELMARK_OK;
}

/* A wild outlier leaves the prefix an exponent so large that the weights of new segments would lose
 * their digits to it. So it goes into the weights of the segments that emitted the outlier. */
#define LARGEST_PREFIX_BITS 0x1p48

static int rebase(window *self, int64_t t) {
    double *exponents = self->exponents + (self->starts.oldest - self->first);
    int64_t count = self->starts.end - self->starts.oldest;
    if (self->goes_back) {
        rebasing *record = elmark_allocate(sizeof *record + count * sizeof(double));
        if (!record)
            return ELMARK_NO_MEMORY;
        *record = (rebasing){self->latest_rebasing, t, self->starts};
        memcpy(record->exponents, exponents, count * sizeof(double));
        self->latest_rebasing = record;
    }
    for (int64_t k = 0; k < count; k++)
        exponents[k] += self->prefix.exponent;
    self->prefix.exponent = 0;
    return ELMARK_OK;
}

/* Gives the weights the values that they had at frame t. */
INLINE void rewind_window(window *self, int64_t t) {
    for (rebasing *record; (record = self->latest_rebasing) && record->t > t;) {
        memcpy(self->exponents + (record->starts.oldest - self->first), record->exponents,
               (record->starts.end - record->starts.oldest) * sizeof(double));
        self->latest_rebasing = record->before;
        elmark_release(record);
    }
}

static void release_window(window *self) {
    rewind_window(self, -1);
    elmark_release(self->mantissas);
    elmark_release(self->table.memory);
}

/* Empties it before frame t, with room for the weights from `first` on and for `more` frames. */
static int restart_window(window *self, int64_t first, int64_t t, int64_t more) {
    rewind_window(self, -1);
    int64_t capacity = t - first + more + WIDTH;
    if (capacity > self->capacity && move_window(self, first, first, capacity) != ELMARK_OK)
        return ELMARK_NO_MEMORY;
    self->starts = (start_range){first, first};
    self->first = first;
    v_store(self->mantissas + (t - first), v_zero());
    v_store(self->exponents + (t - first), v_set(-INFINITY));
    return ELMARK_OK;
}

/* Makes room for frame t by forgetting the segments that have been dropped. */
static int slide_window(window *self, int64_t t) {
    int64_t first = is_empty(self->starts) ? t : self->starts.oldest, count = t + WIDTH - first;
    if (2 * count > self->capacity)
        return move_window(self, first, t + WIDTH, 2 * self->capacity);
    memmove(self->mantissas, self->mantissas + (first - self->first), count * sizeof(double));
    memmove(self->exponents, self->exponents + (first - self->first), count * sizeof(double));
    self->first = first;
    return ELMARK_OK;
}

/* Moves on to frame t, at which a segment starts with the probability `entering`. */
INLINE int open_segment(window *self, const duration_law *law, int64_t t, extended entering) {
    self->starts.oldest = max64(self->starts.oldest, t + 1 - law->longest);
    if (is_empty(self->starts)) {
        self->starts = (start_range){t, t};
        self->prefix = EXTENDED_ONE;
    }
    if (t + WIDTH >= self->first + self->capacity && slide_window(self, t) != ELMARK_OK)
        return ELMARK_NO_MEMORY;
    if (fabs(self->prefix.exponent) > LARGEST_PREFIX_BITS &&
        fabs(self->prefix.exponent) > fabs(entering.exponent) && rebase(self, t) != ELMARK_OK)
        return ELMARK_NO_MEMORY;
    double *mantissa = self->mantissas + (t - self->first),
           *exponent = self->exponents + (t - self->first);
    mantissa[0] = entering.mantissa / self->prefix.mantissa;
    exponent[0] = entering.exponent - self->prefix.exponent;
    mantissa[WIDTH] = 0;
    exponent[WIDTH] = -INFINITY;
    self->starts.end = entering.mantissa > 0 ? t + 1 : self->starts.end;
    return cover_age(law, t + 1 - self->starts.oldest, &self->table);
}

/* The weights of some segments, beside the probabilities of their ages at one frame. */
typedef struct {
    const double *mantissas, *exponents, *age_mantissas, *age_exponents;
    int64_t count;
} terms;

INLINE terms terms_of(const window *self, start_range starts, by_age ages, int64_t t) {
    int64_t slot = starts.oldest - self->first, age = t + 1 - starts.oldest;
    return (terms){self->mantissas + slot, self->exponents + slot, ages.mantissas - age,
                   ages.exponents - age, starts.end - starts.oldest};
}

INLINE vec exponents_at(const terms *some, int64_t k) {
    return v_load(some->exponents + k) + v_load(some->age_exponents + k);
}

/* A vector of terms, in units of 2^top. */
INLINE vec terms_at(const terms *some, int64_t k, vec top) {
    return v_load(some->mantissas + k) * v_load(some->age_mantissas + k) *
           v_pow2(exponents_at(some, k) - top);
}

/* Its exponent is the highest of any term. */
INLINE extended sum_terms(const terms *some) {
    vec top = v_set(-DBL_MAX), sum = v_zero();
    for (int64_t k = 0; k < some->count; k += WIDTH)
        top = v_max(top, exponents_at(some, k));
    top = v_across_max(top);
    for (int64_t k = 0; k < some->count; k += WIDTH)
        sum += terms_at(some, k, top);
    return (extended){v_sum(sum), top[0]};
}

/* `ending` are the terms for ending at this frame, and `total` is their sum. */
INLINE void drop_negligible(window *self, const duration_law *law, const terms *ending,
                            extended total) {
    vec least = v_set(total.exponent - NEGLIGIBLE_BITS - law->slack * LOG2E);
    for (int64_t k = 0; total.mantissa > 0 && k + WIDTH < ending->count; k += WIDTH) {
        if (v_bits(v_less(exponents_at(ending, k), least)) != (1u << WIDTH) - 1)
            break;
        self->starts.oldest += WIDTH;
    }
}

#endif
