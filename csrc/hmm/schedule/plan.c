#include "hmm/schedule/plan.h"

#include <string.h>

#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum {
    MAX_FORWARD_WALKS = 64, /* a fixed number, so that scoring needs no memory that grows with T */
    MAX_WALKS = 1024,
    PLANNED_THREADS = 8, /* a plan must not depend on the real number */
    MIN_CACHED_STEPS = 128,
    MARGINS_PER_PIECE = 24, /* keeps the frames that are run twice to 4% */
    LIKELY_MARGIN = 16,
    MAX_PROBE_STEPS = 16384,
    MIN_MEETING_FRAMES = 32, /* with fewer, laying out the reversed matrix would not pay */
};

static bool may_run_from_both_ends(const job *work) {
    bool has_forward_outputs = work->filtered || work->log_filtered || work->log_predicted;
    return work->n_sequences == 1 && !is_stretch(work) && work->way == FORWARD &&
           work->hmm->chain.kind == ELMARK_FIXED && work->backward != TRACE_SAMPLE &&
           !has_forward_outputs && work->frames.rows >= MIN_MEETING_FRAMES &&
           (double)work->frames.rows * elmark_lone_frame_cycles(work) >= 2 * SHARED_JOB_CYCLES;
}

bool elmark_suits_both_ends(const job *work, const plan *cuts) {
    return cuts->n_pieces == 1 && may_run_from_both_ends(work);
}

static bool goes_before(const piece *a, const piece *b) {
    return a->span != b->span ? a->span > b->span : a->begin < b->begin;
}

/* Shell's sort, because qsort may allocate. */
static void sort_longest_first(piece **order, int64_t count) {
    for (int64_t gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (int64_t k = gap; k < count; k++) {
            piece *moved = order[k];
            int64_t place = k;
            for (; place >= gap && goes_before(moved, order[place - gap]); place -= gap)
                order[place] = order[place - gap];
            order[place] = moved;
        }
        if (gap == 1)
            return;
    }
}

int64_t elmark_group_pieces(const job *work, plan *self, int64_t count, bool backward) {
    for (int64_t k = 0; k < count; k++)
        self->order[k]->span = span_of(self->order[k], backward);
    /* Pieces that were cut to one length stay in order, and so next to each other in memory. */
    if (!self->has_seams || count < self->n_pieces)
        sort_longest_first(self->order, count);
    double needed = elmark_break_even(work);
    int64_t n_walks = 0;
    for (int64_t first = 0; first < count; n_walks++) {
        int64_t end = min64(first + lanes_of(work), count), frames = 0, longest = 0;
        for (int64_t k = first; k < end; k++) {
            frames += self->order[k]->span;
            longest = max64(longest, self->order[k]->span);
        }
        self->walk_starts[n_walks] = first;
        first = (double)frames >= needed * (double)longest ? end : first + 1;
    }
    self->walk_starts[n_walks] = count;
    return n_walks;
}

typedef struct {
    plan *plan;
    int64_t capacity, seam_values;
    double *seams;
} storage;

static void lay_out(arena *memory, void *owner) {
    storage *s = owner;
    s->plan->pieces = arena_take(memory, s->capacity, sizeof(piece));
    s->plan->order = arena_take(memory, s->capacity, sizeof(piece *));
    s->plan->walk_starts = arena_take(memory, s->capacity + 1, sizeof(int64_t));
    s->seams = arena_take(memory, s->capacity * s->seam_values, sizeof(double));
}

static piece *add_piece(plan *self, int64_t begin, int64_t end) {
    piece *p = self->order[self->n_pieces] = self->pieces + self->n_pieces;
    self->n_pieces++;
    *p = (piece){.begin = begin, .end = end};
    return p;
}

/* Where the k-th of `count` equal parts of the frames begins. */
static int64_t cut(const job *work, int64_t k, int64_t count) {
    int64_t frames = work->frames.rows;
    return k * (frames / count) + min64(k, frames % count);
}

/* At most `count` pieces of whole sequences. */
static int cut_between_sequences(const job *work, int64_t count, plan *out) {
    *out = (plan){0};
    count = min64(count, 2 * work->n_sequences);
    if (!(out->memory = arena_allocate(lay_out, &(storage){out, count, 0, NULL})))
        return ELMARK_NO_MEMORY;
    for (int64_t k = 1, begin = 0; k <= count; k++) {
        int64_t target = cut(work, k, count);
        const int64_t *before = work->offsets + sequence_of(work, target);
        int64_t end =
            *before == target || target - before[0] <= before[1] - target ? before[0] : before[1];
        if (end > begin)
            begin = add_piece(out, begin, end)->end;
    }
    return ELMARK_OK;
}

static int cut_evenly(const job *work, int64_t count, int64_t margin, plan *out) {
    int64_t n = work->hmm->chain.n_states, frames = work->frames.rows;
    int64_t backward_values = work->backward == SMOOTH ? n : has_backward_pass(work);
    *out = (plan){.has_seams = true};
    storage s = {out, count, 2 * (n + backward_values), NULL};
    if (!(out->memory = arena_allocate(lay_out, &s)))
        return ELMARK_NO_MEMORY;
    for (int64_t k = 0; k < count; k++) {
        piece *p = add_piece(out, cut(work, k, count), cut(work, k + 1, count));
        double *values = s.seams + k * s.seam_values;
        /* Nothing beyond the ends of the piece's own sequences matters. */
        int64_t sequence_start = max64(work->offsets[sequence_of(work, p->begin)], 0);
        int64_t sequence_end = min64(work->offsets[sequence_of(work, p->end - 1) + 1], frames);
        p->forward = (seam){values, values + n, false, min64(margin, p->begin - sequence_start)};
        p->backward = (seam){values + 2 * n, values + 2 * n + backward_values, false,
                             min64(margin, sequence_end - p->end)};
    }
    seam *first = &out->pieces[0].forward, *last = &out->pieces[count - 1].backward;
    if ((first->given = work->seams.prediction != NULL))
        memcpy(first->entering, work->seams.prediction, n * sizeof(double));
    if ((last->given = backward_values && work->seams.next_prediction))
        memcpy(last->entering, work->seams.next_posterior, backward_values * sizeof(double));
    return ELMARK_OK;
}

/* Steps of a walk across pieces whose lattice fits in so many bytes. */
static int64_t steps_within(const job *work, int64_t bytes) {
    const chain *model = &work->hmm->chain;
    int64_t messages = work->backward == SMOOTH ? 2 : 1;
    return bytes / (messages * (model->n_states + 1) * lanes_of(work) *
                    (int64_t)elmark_real_bytes(model->precision));
}

/* As many walks as the work can pay for; with a lattice, enough for it to stay in cache. */
static int64_t wanted_walks(const job *work) {
    double cycles = elmark_job_cycles(work);
    int64_t walks = cycles < SHARED_JOB_CYCLES ? 1 : 2;
    while (walks < MAX_FORWARD_WALKS && 2.0 * (double)walks * WALK_CYCLES <= cycles)
        walks *= 2;
    int64_t cached_frames =
        max64(steps_within(work, CACHE_BYTES), MIN_CACHED_STEPS) * lanes_of(work);
    while (has_backward_pass(work) && walks < MAX_WALKS &&
           walks * cached_frames < work->frames.rows)
        walks *= 2;
    return walks;
}

/* Time is counted in steps of a walk across pieces. */
static double makespan(double total, double longest, int64_t wanted) {
    double shared = total / (double)min64(wanted, PLANNED_THREADS);
    return shared > longest ? shared : longest;
}

static double time_of_plan(const job *work, plan *self, int64_t wanted) {
    int64_t n_walks = elmark_group_pieces(work, self, self->n_pieces, has_backward_pass(work));
    double total = 0, longest = 0;
    for (int64_t k = 0; k < n_walks; k++) {
        int64_t first = self->walk_starts[k], span = self->order[first]->span;
        bool alone = self->walk_starts[k + 1] == first + 1;
        double steps = alone ? (double)span / elmark_break_even(work) : (double)span;
        if (has_backward_pass(work) &&
            span > steps_within(work, LATTICE_BYTES) * (alone ? lanes_of(work) : 1))
            steps *= 1.5; /* the forward pass runs twice */
        total += steps;
        longest = steps > longest ? steps : longest;
    }
    if (elmark_suits_both_ends(work, self))
        longest = longest / 2 + SHARED_JOB_CYCLES / (elmark_frame_cycles(work) * lanes_of(work));
    return makespan(total, longest, wanted);
}

typedef struct {
    int64_t n_walks, margin;
    double time;
} even_cut;

static even_cut choose_even_cut(const job *work, int64_t wanted, int64_t margin) {
    int64_t steps = work->frames.rows / lanes_of(work), sides = has_backward_pass(work) ? 2 : 1;
    int64_t extra = sides * margin, walks = wanted;
    /* A second thread is worth a larger share of repeated frames. */
    while (walks > 1 && steps / walks < (walks == 2 ? extra / 2 : extra * MARGINS_PER_PIECE))
        walks /= 2;
    int64_t room = steps_within(work, LATTICE_BYTES) * 7 / 8 - extra;
    if (has_backward_pass(work) && room >= 2 * extra && steps / walks > room)
        walks = round_up(ceil_div(steps, room), 2);
    /* A wrong guess costs several times its piece, so long pieces buy a safer margin. The time that
     * best paths take to merge varies much more than the time that sums take to agree; but among
     * many pieces, the wrong ones fill the lanes of their second run. */
    int64_t length = steps / walks, safe = margin * (work->maximise ? 4 : 2);
    margin = max64(max64(margin, length / 128),
                   min64(safe, length / (work->maximise && walks < 64 ? 16 : 48)));
    double span = (double)(length + sides * margin);
    return (even_cut){walks, margin, makespan((double)walks * span, span, wanted)};
}

int64_t elmark_most_pieces(const job *work) {
    /* Beyond the wanted walks, pieces are cut only to fit the lattice, and are then a quarter of
     * it. */
    int64_t fitting =
        4 * work->frames.rows / max64(steps_within(work, LATTICE_BYTES), 1) + 2 * lanes_of(work);
    return max64(wanted_walks(work) * lanes_of(work), min64(fitting, work->frames.rows));
}

size_t elmark_plan_bytes(const job *work) {
    return arena_size(lay_out, &(storage){&(plan){0}, elmark_most_pieces(work),
                                          4 * (int64_t)work->hmm->chain.n_states, NULL});
}

int elmark_plan(const job *work, plan *out) {
    int64_t wanted = wanted_walks(work), lanes = lanes_of(work), frames = work->frames.rows;
    TRY(is_stretch(work) ? cut_evenly(work, 1, 0, out)
                         : cut_between_sequences(work, wanted * lanes, out));
    double uncut_time = time_of_plan(work, out, wanted);
    double probe_time = LIKELY_MARGIN + 4000 / (elmark_frame_cycles(work) * (double)lanes);
    bool remembers = work->hmm->chain.has_origin_state && work->way == FORWARD && !work->labels;
    if (remembers || frames < 2 * lanes * LIKELY_MARGIN ||
        uncut_time <= 1.2 * choose_even_cut(work, wanted, LIKELY_MARGIN).time + probe_time)
        return ELMARK_OK;

    /* A probe that fails is wasted, so it gets a small share of the time. */
    int64_t forgetting, budget = min64((int64_t)(uncut_time / 8), MAX_PROBE_STEPS);
    if (budget < 2 * LIKELY_MARGIN)
        return ELMARK_OK;
    TRY(work->hmm->across_pieces->time_to_forget(work, min64(budget, frames), &forgetting));
    even_cut even = choose_even_cut(work, wanted, forgetting + forgetting / 2 + 4);
    if (forgetting < 0 || even.time >= uncut_time)
        return ELMARK_OK;
    elmark_release(out->memory);
    return cut_evenly(work, even.n_walks * lanes, even.margin, out);
}
