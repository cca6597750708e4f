#include "hmm/schedule/plan.h"

#include <string.h>

#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum {
    MAX_FORWARD_RECURSIONS =
        64, /* a fixed number, so that scoring needs no memory that grows with T */
    MAX_RECURSIONS = 1024,
    PLANNED_THREADS = 8, /* a plan must not depend on the real number */
    MIN_CACHED_STEPS = 128,
    BURN_INS_PER_CHUNK = 24, /* keeps the frames that are run twice to 4% */
    LIKELY_BURN_IN = 16,
    LIKELY_TEAM_BURN_IN = 48, /* many states take longer to agree */
    MAX_PROBE_STEPS = 16384,
    MIN_MEETING_FRAMES = 32, /* with fewer, laying out the reversed matrix would not pay */
};

static bool may_run_from_both_ends(const job *work) {
    return work->n_sequences == 1 && !is_block(work) && work->way == FORWARD &&
           work->hmm->chain.kind == ELMARK_FIXED && work->backward != BACKTRACE_SAMPLE &&
           !has_forward_outputs(work) && work->frames.rows >= MIN_MEETING_FRAMES &&
           (double)work->frames.rows * elmark_lone_frame_cycles(work) >= 2 * SHARED_JOB_CYCLES;
}

bool elmark_suits_both_ends(const job *work, const plan *cuts) {
    return !ELMARK_SMALL && cuts->n_chunks == 1 && may_run_from_both_ends(work);
}

static bool goes_before(const chunk *a, const chunk *b) {
    return a->span != b->span ? a->span > b->span : a->begin < b->begin;
}

/* Shell's sort, because qsort may allocate. */
static void sort_longest_first(chunk **order, int64_t count) {
    for (int64_t gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (int64_t k = gap; k < count; k++) {
            chunk *moved = order[k];
            int64_t place = k;
            for (; place >= gap && goes_before(moved, order[place - gap]); place -= gap)
                order[place] = order[place - gap];
            order[place] = moved;
        }
        if (gap == 1)
            return;
    }
}

/* Steps of a recursion across chunks whose lattice fits in so many bytes. */
static int64_t steps_within(const job *work, int64_t bytes) {
    const chain *model = &work->hmm->chain;
    int64_t messages = work->backward == SMOOTH ? 2 : 1;
    return bytes / (messages * (model->n_states + 1) * lanes_of(work) *
                    (int64_t)elmark_real_bytes(model->precision));
}

/* The factor in time where a lattice does not fit, and so the forward pass runs twice. */
static double repetition(const job *work, int64_t span, bool alone) {
    int64_t fitting = steps_within(work, LATTICE_BYTES) * (alone ? lanes_of(work) : 1);
    return has_backward_pass(work) && span > fitting ? 1.5 : 1;
}

int64_t elmark_group_chunks(const job *work, plan *self, int64_t count, bool backward) {
    for (int64_t k = 0; k < count; k++)
        self->order[k]->span = span_of(self->order[k], backward);
    /* Chunks that were cut to one length stay in order, and so next to each other in memory. */
    if (!self->has_boundaries || count < self->n_chunks)
        sort_longest_first(self->order, count);
    double needed = elmark_break_even(work);
    /* Threads can share teams, but not a single recursion across chunks, which is little faster. */
    if (elmark_teams_keep_step(work) && count < 2 * lanes_of(work) &&
        needed > 0.75 * lanes_of(work))
        needed = INFINITY;
    int64_t n_recursions = 0;
    for (int64_t first = 0; first < count; n_recursions++) {
        int64_t end = min64(first + lanes_of(work), count), frames = 0, longest = 0;
        for (int64_t k = first; k < end; k++) {
            frames += self->order[k]->span;
            longest = max64(longest, self->order[k]->span);
        }
        self->recursion_starts[n_recursions] = first;
        double share = backward && elmark_teams_keep_step(work)
                           ? repetition(work, longest, false) / repetition(work, longest, true)
                           : 1;
        first = (double)frames >= needed * share * (double)longest ? end : first + 1;
    }
    self->recursion_starts[n_recursions] = count;
    return n_recursions;
}

typedef struct {
    plan *plan;
    int64_t capacity, boundary_values;
    double *boundaries;
} storage;

static void lay_out(arena *memory, void *owner) {
    storage *s = owner;
    s->plan->chunks = arena_take(memory, s->capacity, sizeof(chunk));
    s->plan->order = arena_take(memory, s->capacity, sizeof(chunk *));
    s->plan->recursion_starts = arena_take(memory, s->capacity + 1, sizeof(int64_t));
    s->boundaries = arena_take(memory, s->capacity * s->boundary_values, sizeof(double));
}

static chunk *add_chunk(plan *self, int64_t begin, int64_t end) {
    chunk *p = self->order[self->n_chunks] = self->chunks + self->n_chunks;
    self->n_chunks++;
    *p = (chunk){.begin = begin, .end = end};
    return p;
}

/* Where the k-th of `count` equal parts of the frames begins. */
static int64_t cut(const job *work, int64_t k, int64_t count) {
    int64_t frames = work->frames.rows;
    return k * (frames / count) + min64(k, frames % count);
}

/* At most `count` chunks of whole sequences. */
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
            begin = add_chunk(out, begin, end)->end;
    }
    return ELMARK_OK;
}

/* Nothing beyond the ends of the chunk's own sequences matters. */
static void set_burn_ins(const job *work, int64_t burn_in, chunk *p) {
    int64_t start = max64(work->offsets[sequence_of(work, p->begin)], 0),
            end = min64(work->offsets[sequence_of(work, p->end - 1) + 1], work->frames.rows);
    p->forward.burn_in = min64(burn_in, p->begin - start);
    p->backward.burn_in = min64(burn_in, end - p->end);
}

/* Chunks in step are as slow as the longest, so those with less burn-in take more frames. */
static void level_spans(const job *work, int64_t burn_in, plan *self) {
    int64_t count = self->n_chunks, extra[2 * MAX_TEAM], total = 0, before = 0;
    for (int64_t k = 0; k < count; k++) {
        const chunk *p = self->chunks + k;
        int64_t length = p->end - p->begin;
        total += extra[k] = min64(span_of(p, has_backward_pass(work)) - length, length - 1);
    }
    for (int64_t k = 0; k < count; k++) {
        chunk *p = self->chunks + k;
        p->begin = k ? p[-1].end : 0;
        p->end += total * (k + 1) / count - (before += extra[k]);
        set_burn_ins(work, burn_in, p);
    }
}

static int cut_evenly(const job *work, int64_t count, int64_t burn_in, plan *out) {
    int64_t n = work->hmm->chain.n_states;
    int64_t backward_values = work->backward == SMOOTH ? n : has_backward_pass(work);
    *out = (plan){.has_boundaries = true};
    storage s = {out, count, 2 * (n + backward_values), NULL};
    if (!(out->memory = arena_allocate(lay_out, &s)))
        return ELMARK_NO_MEMORY;
    for (int64_t k = 0; k < count; k++) {
        chunk *p = add_chunk(out, cut(work, k, count), cut(work, k + 1, count));
        double *values = s.boundaries + k * s.boundary_values;
        p->forward = (boundary){values, values + n};
        p->backward = (boundary){values + 2 * n, values + 2 * n + backward_values};
        set_burn_ins(work, burn_in, p);
    }
    if (!ELMARK_SMALL && count <= 2 * MAX_TEAM)
        level_spans(work, burn_in, out);
    boundary *first = &out->chunks[0].forward, *last = &out->chunks[count - 1].backward;
    if ((first->given = work->boundaries.prediction != NULL))
        memcpy(first->entering, work->boundaries.prediction, n * sizeof(double));
    if ((last->given = backward_values && work->boundaries.next_prediction))
        memcpy(last->entering, work->boundaries.next_posterior, backward_values * sizeof(double));
    return ELMARK_OK;
}

/* As many recursions as the work can pay for; with a lattice, enough for it to stay in cache. */
static int64_t wanted_recursions(const job *work) {
    double cycles = elmark_job_cycles(work);
    int64_t recursions = cycles < SHARED_JOB_CYCLES ? 1 : 2;
    while (recursions < MAX_FORWARD_RECURSIONS &&
           2.0 * (double)recursions * RECURSION_CYCLES <= cycles)
        recursions *= 2;
    int64_t cached_frames =
        max64(steps_within(work, CACHE_BYTES), MIN_CACHED_STEPS) * lanes_of(work);
    while (has_backward_pass(work) && recursions < MAX_RECURSIONS &&
           recursions * cached_frames < work->frames.rows)
        recursions *= 2;
    return recursions;
}

/* Time is counted in steps of a recursion across chunks. This is a step of each of so many
 * recursions across states on one thread. */
static double lone_step(const job *work, int64_t recursions) {
    return elmark_team_frame_cycles(work, recursions) /
           (elmark_frame_cycles(work) * lanes_of(work) + 20);
}

/* Teams adapt to the threads, so their plans are judged on one thread and on many alike. */
static double makespan(const job *work, double total, double longest, int64_t wanted) {
    double shared = fmax(total / (double)min64(wanted, PLANNED_THREADS), longest);
    return elmark_teams_keep_step(work) ? (total + shared) / 2 : shared;
}

static double time_of_plan(const job *work, plan *self, int64_t wanted) {
    int64_t n_recursions = elmark_group_chunks(work, self, self->n_chunks, has_backward_pass(work));
    double total = 0, longest = 0, slowest = lone_step(work, 1);
    for (int64_t k = 0; k < n_recursions; k++) {
        int64_t first = self->recursion_starts[k], span = self->order[first]->span;
        bool alone = self->recursion_starts[k + 1] == first + 1;
        double steps = (double)span * repetition(work, span, alone);
        total += steps * (alone ? lone_step(work, ceil_div(work->frames.rows, span)) : 1);
        longest = fmax(longest, steps * (alone ? slowest : 1));
    }
    if (elmark_suits_both_ends(work, self))
        longest = longest / 2 + SHARED_JOB_CYCLES / (elmark_frame_cycles(work) * lanes_of(work));
    return makespan(work, total, longest, wanted);
}

typedef struct {
    int64_t n_chunks, burn_in;
    double time;
} even_cut;

static even_cut cut_for_lanes(const job *work, int64_t wanted, int64_t burn_in) {
    int64_t steps = work->frames.rows / lanes_of(work), sides = has_backward_pass(work) ? 2 : 1;
    int64_t extra = sides * burn_in, recursions = wanted;
    /* A second thread is worth a larger share of repeated frames. */
    while (recursions > 1 &&
           steps / recursions < (recursions == 2 ? extra / 2 : extra * BURN_INS_PER_CHUNK))
        recursions /= 2;
    int64_t room = steps_within(work, LATTICE_BYTES) * 7 / 8 - extra;
    if (has_backward_pass(work) && room >= 2 * extra && steps / recursions > room)
        recursions = round_up(ceil_div(steps, room), 2);
    /* A wrong boundary message costs several times its chunk, so long chunks buy a safer burn-in.
     * The time that best paths take to merge varies much more than the time that sums take to
     * agree; but among many chunks, the wrong ones fill the lanes of their second run. */
    int64_t length = steps / recursions, safe = burn_in * (work->maximise ? 4 : 2);
    burn_in = max64(max64(burn_in, length / 128),
                    min64(safe, length / (work->maximise && recursions < 64 ? 16 : 48)));
    double span = (double)(length + sides * burn_in);
    return (even_cut){recursions * lanes_of(work), burn_in,
                      makespan(work, (double)recursions * span, span, wanted)};
}

/* Where the frames are too few to fill the lanes with long chunks, one or two teams take them. */
static even_cut choose_even_cut(const job *work, int64_t wanted, int64_t burn_in) {
    even_cut best = cut_for_lanes(work, wanted, burn_in);
    int64_t extra = (has_backward_pass(work) ? 2 : 1) * burn_in;
    if (!elmark_teams_keep_step(work) || best.n_chunks > 2 * lanes_of(work))
        return best;
    for (int64_t count = MAX_TEAM; count <= 2 * MAX_TEAM && count < elmark_break_even(work);
         count *= 2) {
        int64_t steps = work->frames.rows / count + extra;
        if (repetition(work, steps, true) > 1)
            continue;
        double time = makespan(work, (double)(count * steps) * lone_step(work, count),
                               (double)steps * lone_step(work, 1), wanted);
        if (time < best.time)
            best = (even_cut){count, burn_in, time};
    }
    return best;
}

int64_t elmark_most_chunks(const job *work) {
    /* Beyond the wanted recursions, chunks are cut only to fit the lattice, and are then a quarter
     * of it. */
    int64_t fitting =
        4 * work->frames.rows / max64(steps_within(work, LATTICE_BYTES), 1) + 2 * lanes_of(work);
    return max64(wanted_recursions(work) * lanes_of(work), min64(fitting, work->frames.rows));
}

size_t elmark_plan_bytes(const job *work) {
    return arena_size(lay_out, &(storage){&(plan){0}, elmark_most_chunks(work),
                                          4 * (int64_t)work->hmm->chain.n_states, NULL});
}

int elmark_plan(const job *work, plan *out) {
    if (ELMARK_SMALL)
        return is_block(work) ? cut_evenly(work, 1, 0, out) : cut_between_sequences(work, 1, out);
    int64_t wanted = wanted_recursions(work), lanes = lanes_of(work), frames = work->frames.rows;
    TRY(is_block(work) ? cut_evenly(work, 1, 0, out)
                       : cut_between_sequences(work, wanted * lanes, out));
    double uncut_time = time_of_plan(work, out, wanted);
    /* A probe across states is cheaper, but looks at one place: enough for a few chunks. */
    int64_t guess = elmark_teams_keep_step(work) ? LIKELY_TEAM_BURN_IN : LIKELY_BURN_IN;
    even_cut likely = choose_even_cut(work, wanted, guess);
    bool probes_in_team =
        elmark_teams_keep_step(work) && likely.n_chunks <= 2 * lanes && lanes > MAX_TEAM;
    double probe_step = probes_in_team ? 2 * lone_step(work, 2) : 1;
    double probe_time =
        (double)guess * probe_step + 4000 / (elmark_frame_cycles(work) * (double)lanes);
    bool remembers = work->hmm->chain.has_origin_state && work->way == FORWARD && !work->labels;
    if (remembers || frames < 2 * lanes * LIKELY_BURN_IN ||
        uncut_time <= 1.2 * likely.time + probe_time)
        return ELMARK_OK;

    /* A probe that fails is wasted, so it gets a small share of the time. */
    int64_t forgetting, budget = min64((int64_t)(uncut_time / 8 / probe_step), MAX_PROBE_STEPS);
    if (budget < 2 * LIKELY_BURN_IN)
        return ELMARK_OK;
    TRY((probes_in_team ? work->hmm->across_states : work->hmm->across_chunks)
            ->measure_burn_in(work, min64(budget, frames), &forgetting));
    /* The slower of two places needs less of a margin than one. */
    int64_t margin = forgetting / (probes_in_team && has_backward_pass(work) ? 4 : 2) + 4;
    even_cut even = choose_even_cut(work, wanted, forgetting + margin);
    if (forgetting < 0 || even.time >= uncut_time)
        return ELMARK_OK;
    elmark_release(out->memory);
    return cut_evenly(work, even.n_chunks, even.burn_in, out);
}
