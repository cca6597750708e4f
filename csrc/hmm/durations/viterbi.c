/* The most probable segmentation, in logarithms. candidates.h says which segments it compares. */
#include "hmm/durations/candidates.h"
#include "hmm/durations/groups.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

/* Beyond so many nats a prefix sum goes into the weights, before it can swallow their digits. */
#define LARGEST_PREFIX 1024.0

/* The best of some paths, by its last segment. */
typedef struct {
    double log_prob;
    int64_t segment;
} best_path;
#define NO_PATH ((best_path){-INFINITY, NO_SEGMENT})

typedef struct {
    group *own;
    const chain *model;
    const segment_chain *segments;
    evidence block;
    segment_tree tree;
    candidates *lists;
    best_path *ending, *entering; /* for each state; each holds a reference */
    const double *table;          /* of the step at hand, if the chain `follows_stages` */
} search;

static void lay_out(arena *memory, void *owner) {
    search *s = owner;
    size_t n = s->segments->n_states;
    s->lists = arena_take(memory, n, sizeof(candidates));
    s->ending = arena_take(memory, n, sizeof(best_path));
    s->entering = arena_take(memory, n, sizeof(best_path));
    s->block.values = arena_take(memory, s->block.capacity * n, sizeof(double));
}

static best_path best_arrival(search *s, const segment_state *state) {
    best_path best = NO_PATH;
    for (const arrival *way = state->arrivals; way < state->arrivals_end; way++) {
        double step = s->table ? log(s->table[way->entry]) : way->log_probability;
        double log_prob = s->ending[way->source].log_prob + step;
        if (log_prob > best.log_prob)
            best = (best_path){log_prob, s->ending[way->source].segment};
    }
    retain_segment(&s->tree, best.segment);
    return best;
}

/* Ages the candidates of a state by a frame, and drops those that cannot last until frame t. */
static void age_candidates(search *s, const segment_state *state, candidates *list, int64_t t) {
    if (s->table)
        elmark_step_stages(list, s->table, s->model->n_states, state->first_stage);
    while (has_candidates(list) &&
           (list->n_stages ? elmark_log_any_stage(list, list->head) == -INFINITY
                           : t - list->items[list->head].start >= state->law.longest))
        drop_oldest(list, &s->tree);
}

/* Whether a segment that starts at frame t with this weight can ever beat the youngest. */
static bool may_lead(const candidates *list, const duration_law *law, double weight, int64_t t) {
    const candidate *youngest = list->items + list->tail - 1;
    double lead = list->n_stages ? *stages_of(list, list->tail - 1)
                                 : (double)(t - youngest->start) * law->log_decay - law->slack;
    return weight > youngest->weight + lead;
}

static bool is_in_first_stage(const candidates *list, int64_t k) {
    return list->n_stages && elmark_log_any_stage(list, k) == *stages_of(list, k) &&
           (list->n_stages == 1 || stages_of(list, k)[1] == -INFINITY);
}

static int admit(search *s, int j, int64_t t) {
    candidates *list = s->lists + j;
    best_path path = s->entering[j];
    list->prefix = has_candidates(list) ? list->prefix : 0;
    double weight = path.log_prob - list->prefix;
    if (weight == -INFINITY ||
        (has_candidates(list) && !may_lead(list, &s->segments->states[j].law, weight, t))) {
        release_segment(&s->tree, path.segment);
        return ELMARK_OK;
    }
    if (has_candidates(list) && is_in_first_stage(list, list->tail - 1))
        release_segment(&s->tree, list->items[--list->tail].segment);
    int64_t id;
    /* A state that is never left has one segment, however many the model makes of it. */
    if (path.segment != NO_SEGMENT && s->tree.segments[path.segment].state == j)
        id = path.segment;
    else if ((id = elmark_new_segment(&s->tree, j, t, path.segment)) < 0)
        return (int)id;
    return elmark_add_candidate(list, (candidate){weight, t, id});
}

static void emit(search *s, candidates *list, double log_likelihood) {
    while (log_likelihood == -INFINITY && has_candidates(list))
        drop_oldest(list, &s->tree);
    if (fabs(list->prefix += log_likelihood) < LARGEST_PREFIX)
        return;
    for (int64_t k = list->head; k < list->tail; k++)
        list->items[k].weight += list->prefix;
    list->prefix = 0;
}

/* The weight of a candidate that ends at frame t; in stages, that is in its last. */
static inline double weight_of_ending(const candidates *list, int64_t k, int64_t t) {
    return list->items[k].weight + (list->n_stages
                                        ? stages_of(list, k + 1)[-1]
                                        : list->table.log_ends[list->items[k].start - t - 1]);
}

static best_path best_ending(search *s, const segment_state *state, candidates *list, int64_t t) {
    double highest = -INFINITY;
    int64_t best = list->head;
    for (int64_t k = list->head; k < list->tail; k++) {
        double weight = weight_of_ending(list, k, t);
        best = weight > highest ? k : best;
        highest = weight > highest ? weight : highest;
    }
    if (highest == -INFINITY)
        return NO_PATH;
    while (list->head < best && weight_of_ending(list, list->head, t) + state->law.slack <= highest)
        drop_oldest(list, &s->tree);
    return (best_path){highest + list->prefix, retain_segment(&s->tree, list->items[best].segment)};
}

/* The last segment is censored: it counts with the probability of lasting so long at least. */
static best_path best_at_end(const search *s, int64_t t) {
    best_path best = NO_PATH;
    for (int j = 0; j < s->segments->n_states; j++) {
        const candidates *list = s->lists + j;
        for (int64_t k = list->head; k < list->tail; k++) {
            const candidate *item = list->items + k;
            double lasts = list->n_stages
                               ? elmark_log_any_stage(list, k)
                               : extended_log(at_age(list->table.lasts, t + 1 - item->start));
            double log_prob =
                item->weight + list->prefix + lasts - s->segments->states[j].log_row_sum;
            if (log_prob > best.log_prob)
                best = (best_path){log_prob, item->segment};
        }
    }
    return best;
}

static int start_segments(search *s, int64_t frame, int64_t t) {
    const segment_state *states = s->segments->states;
    int n = s->segments->n_states, symbol = 0;
    s->table = NULL;
    if (t && s->segments->follows_stages) {
        if (elmark_matrix_indices(&s->own->work->inputs, frame, 1, s->model->n_inputs, &symbol))
            return ELMARK_INVALID;
        s->table = s->model->values + (int64_t)symbol * s->model->n_states * s->model->n_states;
    }
    for (int j = 0; j < n; j++)
        s->entering[j] = t ? best_arrival(s, states + j)
                           : (best_path){s->model->log_start[states[j].first_stage], NO_SEGMENT};
    for (int j = 0; j < n; j++) {
        release_segment(&s->tree, t ? s->ending[j].segment : NO_SEGMENT);
        age_candidates(s, states + j, s->lists + j, t);
        TRY(admit(s, j, t));
    }
    return ELMARK_OK;
}

/* `shift` gets what has been taken from the frame's log-likelihoods: -inf if it is impossible. */
static int step(search *s, int64_t frame, int64_t t, double *shift) {
    int n = s->segments->n_states;
    if (frame >= s->block.end)
        TRY(elmark_load_evidence(&s->block, frame, s->own->end));
    const double *log_likelihoods = s->block.values + (frame - s->block.begin) * n;
    TRY(start_segments(s, frame, t));
    *shift = -INFINITY;
    for (int j = 0; j < n; j++)
        if (has_candidates(s->lists + j) && log_likelihoods[j] > *shift)
            *shift = log_likelihoods[j];
    for (int j = 0; j < n && *shift > -INFINITY; j++) {
        const segment_state *state = s->segments->states + j;
        candidates *list = s->lists + j;
        emit(s, list, log_likelihoods[j] - *shift + state->log_row_sum);
        if (has_candidates(list) && !list->n_stages)
            TRY(cover_age(&state->law, t + 1 - list->items[list->head].start, &list->table));
        s->ending[j] = best_ending(s, state, list, t);
        s->own->operations += (list->tail - list->head) * (1 + 32 * list->n_stages);
    }
    return spend(s->own, 16 * (int64_t)n + s->segments->n_arrivals);
}

static int decode(search *s, int64_t k) {
    const job *work = s->own->work;
    int64_t begin = work->offsets[k], length = length_of(work, k), t = 0;
    s->tree = (segment_tree){s->tree.segments, 0, s->tree.capacity, NO_SEGMENT};
    for (int j = 0; j < s->segments->n_states; j++)
        s->lists[j].head = s->lists[j].tail = 0;
    double shifts = 0, shift;
    for (; t < length && shifts > -INFINITY; t++, shifts += shift)
        TRY(step(s, begin + t, t, &shift));
    best_path best = shifts > -INFINITY ? best_at_end(s, length - 1) : NO_PATH;
    note_sequence(s->own, k, best.log_prob + shifts, begin + t - 1);
    for (int64_t id = best.segment; id != NO_SEGMENT; id = s->tree.segments[id].before)
        for (; t > s->tree.segments[id].start; t--)
            work->path[begin + t - 1] = s->tree.segments[id].state;
    return ELMARK_OK;
}

int elmark_segment_viterbi(group *own) {
    const elmark_hmm *hmm = own->work->hmm;
    search s = {own, &hmm->chain, hmm->segments, {own->work, elmark_evidence_capacity(own)}};
    void *memory = arena_allocate(lay_out, &s);
    if (!memory)
        return ELMARK_NO_MEMORY;
    for (int j = 0; j < s.segments->n_states; j++)
        s.lists[j] = (candidates){
            .n_stages = s.segments->follows_stages ? s.segments->states[j].n_stages : 0};
    int status = ELMARK_OK;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t k = own->first_sequence; k < own->end_sequence && status == ELMARK_OK; k++)
        status = length_of(own->work, k) ? decode(&s, k) : ELMARK_OK;
    fpmode_restore(mode);
    for (int j = 0; j < s.segments->n_states; j++) {
        elmark_release(s.lists[j].items);
        elmark_release(s.lists[j].table.memory);
    }
    elmark_release(s.tree.segments);
    elmark_release(memory);
    return status;
}
