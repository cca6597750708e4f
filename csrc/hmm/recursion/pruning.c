#include "hmm/recursion/pruning.h"

enum { WORD_BITS = 64, LONGEST_PAUSE = 1024, LONGEST_REACH = 30 };

/* One lane's step, with its states across the vectors. */
typedef struct {
    const real *scores;
    real *maxima, *offers;
    int *sources; /* to be read next */
    ptrdiff_t count;
    real best, tried, lowest; /* of the offers; all above this one are listed; of the maxima */
} search;

/* Starts the maxima from the states that stay. */
INLINE void make_offers(const pruning *self, search *lane) {
    const real *stay = self->rows + self->n_states * self->stride, *scores = lane->scores;
    real *maxima = lane->maxima, *offers = lane->offers;
    vec best = v_set(-REAL_MAX);
    UNROLL_4 for (ptrdiff_t at = 0; at < self->n_states; at += WIDTH) {
        vec score = v_load(scores + at),
            offer = v_add_aside(score, v_load(stay + self->stride + at));
        v_store(maxima + at, v_add_aside(score, v_load(stay + at)));
        v_store(offers + at, offer);
        best = v_max(best, offer);
    }
    lane->best = v_across_max(best)[0];
}

/* Lists the sources whose offer is above `low`; if `again`, only those that are new. */
INLINE void list_sources(const pruning *self, search *lane, real low, bool again) {
    ptrdiff_t count = 0, n = self->n_states;
    int *sources = lane->sources;
    const real *offers = lane->offers;
    vec high = v_set(lane->tried);
    for (ptrdiff_t first = 0; first < n; first += WORD_BITS) {
        uint64_t word = 0;
        UNROLL_4 for (ptrdiff_t at = (min64(first + WORD_BITS, n) - 1) & -WIDTH; at >= first;
                      at -= WIDTH) {
            vec offer = v_load(offers + at);
            word = word << WIDTH |
                   (v_bits(v_less(v_set(low), offer)) - (again ? v_bits(v_less(high, offer)) : 0));
        }
        /* A group at a time, since a branch for each bit could not be predicted. */
        do {
            UNROLL for (int k = 0; k < PRUNED_GROUP; k++, word &= word - 1) {
                sources[count] = (int)first + __builtin_ctzll(word | UINT64_C(1) << 63);
                count += word != 0;
            }
        } while (word);
    }
    lane->count = count;
    lane->tried = low;
}

/* Raises the maxima by the listed sources. */
INLINE void raise_maxima(const pruning *self, const search *lane) {
    real *maxima = lane->maxima;
    for (ptrdiff_t first = 0, count = lane->count; first < count; first += PRUNED_GROUP) {
        const real *rows[PRUNED_GROUP];
        vec from[PRUNED_GROUP];
        UNROLL for (int k = 0; k < PRUNED_GROUP; k++) {
            int source = lane->sources[min64(first + k, count - 1)];
            rows[k] = self->rows + source * self->stride;
            from[k] = v_set(lane->scores[source]);
        }
        for (ptrdiff_t at = 0; at < self->n_states; at += WIDTH) {
            vec best = v_load(maxima + at);
            UNROLL for (int k = 0; k < PRUNED_GROUP; k++) best =
                v_max(best, v_add_aside(v_load(rows[k] + at), from[k]));
            v_store(maxima + at, best);
        }
    }
}

INLINE real lowest_maximum(const real *maxima, ptrdiff_t n) {
    vec lowest = v_load(maxima + n - WIDTH); /* overlaps the rest, and so skips the padding */
    UNROLL_4 for (ptrdiff_t at = 0; at < n - WIDTH; at += WIDTH) lowest =
        v_min(lowest, v_load(maxima + at));
    return -v_across_max(-lowest)[0];
}

/* Tries the likely sources first, and then any others that could still win. Each stage runs for all
 * lanes, so that one's latency hides another's. Returns the number of sources that it read. */
INLINE ptrdiff_t prune(const pruning *self, search *lanes) {
    search *end = lanes + self->lanes;
    ptrdiff_t read = 0;
    for (search *lane = lanes; lane < end; lane++)
        make_offers(self, lane);
    for (search *lane = lanes; lane < end; lane++)
        list_sources(self, lane, lane->best - self->reach, false);
    for (search *lane = lanes; lane < end; read += lane++->count)
        raise_maxima(self, lane);
    for (search *lane = lanes; lane < end; lane++)
        lane->lowest = lowest_maximum(lane->maxima, self->n_states);
    for (search *lane = lanes; lane < end; lane++) {
        lane->count = 0;
        if (lane->lowest < lane->tried)
            list_sources(self, lane, lane->lowest, true);
    }
    for (search *lane = lanes; lane < end; read += lane++->count)
        raise_maxima(self, lane);
    return read;
}

bool multiply_pruned(pruning *self, const real *in, real *out) {
    if (self->pause > 0) {
        self->pause--;
        return false;
    }
    const pruning step = *self;
    search lanes[PANEL_LANES];
    real *scores[PANEL_LANES], *maxima[PANEL_LANES], reach = 0;
    for (int k = 0; k < step.lanes; k++) {
        real *offers = step.by_lane + 3 * k * step.stride;
        scores[k] = step.lanes > 1 ? offers + step.stride : (real *)in;
        maxima[k] = step.lanes > 1 ? offers + 2 * step.stride : out;
        lanes[k] = (search){scores[k], maxima[k], offers,
                            .sources = step.sources + k * (step.n_states + PRUNED_GROUP)};
    }
    if (step.lanes > 1)
        deinterleave(scores, 0, in, step.n_states);
    ptrdiff_t read = prune(&step, lanes);
    if (step.lanes > 1)
        interleave(out, (const real *const *)maxima, 0, step.n_states);
    for (int k = 0; k < step.lanes; k++)
        reach += v_clamp(v_set(lanes[k].best - lanes[k].lowest), 0, LONGEST_REACH)[0];
    self->reach += (reach / (real)step.lanes - step.reach) / 8;

    /* Exponential backoff: each failure doubles the pause, and each success halves it. */
    bool paid = read * (step.lanes > 1 ? 3 : 2) <= step.lanes * step.n_states;
    self->pause = paid ? 0 : step.backoff / 4;
    self->backoff = paid ? step.backoff / 2 : (int)min64(2 * step.backoff + 1, LONGEST_PAUSE);
    return true;
}
