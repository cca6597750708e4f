/* The most probable segmentation, in logarithms. candidates.h says which segments it compares. */
#include "hmm/durations/blocks.h"
#include "hmm/durations/candidates.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

/* Beyond so many nats a prefix sum goes into the weights, before it can swallow their digits. */
#define LARGEST_PREFIX 1024.0

/* A block ends when its paths have so many segments, which take 16 MB. */
enum { MOST_SEGMENTS = 500000 };

#define NO_PATH ((best_path){-INFINITY, NO_SEGMENT})

typedef struct {
    group *own;
    const chain *model;
    const segment_chain *segments;
    segment_block block;
    evidence likelihoods;
    segment_tree tree;
    candidates *lists;
    best_path *ending, *entering; /* for each state; each holds a reference */
    best_path best;               /* at the end of a sequence */
    const double *table;          /* of the step at hand, if the chain `follows_stages` */
} search;

static void lay_out(arena *memory, void *owner) {
    search *s = owner;
    size_t n = s->segments->n_states;
    s->lists = arena_take(memory, n, sizeof(candidates));
    s->ending = arena_take(memory, n, sizeof(best_path));
    s->entering = arena_take(memory, n, sizeof(best_path));
    s->likelihoods.values = arena_take(memory, s->likelihoods.capacity * n, sizeof(double));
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
    else if ((id = new_segment(&s->tree, j, t, path.segment)) < 0)
        return (int)id;
    return add_candidate(list, (candidate){weight, t, id});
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

static int start_segments(search *s, int64_t t) {
    bool is_first = starts_sequence(&s->block, t);
    const segment_state *states = s->segments->states;
    int n = s->segments->n_states, symbol = 0;
    s->table = NULL;
    if (!is_first && s->segments->follows_stages) {
        if (elmark_matrix_indices(&s->own->work->inputs, t, 1, s->model->n_inputs, &symbol))
            return ELMARK_INVALID;
        s->table = s->model->values + (int64_t)symbol * s->model->n_states * s->model->n_states;
    }
    if (!is_first)
        s->segments->kernels->best_arrivals(s->segments, symbol, s->ending, s->entering);
    for (int j = 0; j < n; j++) {
        if (is_first)
            s->entering[j] = (best_path){s->model->log_start[states[j].first_stage], NO_SEGMENT};
        retain_segment(&s->tree, s->entering[j].segment);
    }
    for (int j = 0; j < n; j++) {
        release_segment(&s->tree, s->ending[j].segment);
        age_candidates(s, states + j, s->lists + j, t);
        TRY(admit(s, j, t));
    }
    return ELMARK_OK;
}

/* `shift` gets what has been taken from the frame's log-likelihoods: -inf if it is impossible. */
static int step(search *s, int64_t t, double *shift) {
    int n = s->segments->n_states;
    if (t < s->likelihoods.begin || t >= s->likelihoods.end)
        TRY(elmark_load_evidence(&s->likelihoods, t, s->own->end));
    const double *log_likelihoods = s->likelihoods.values + (t - s->likelihoods.begin) * n;
    TRY(start_segments(s, t));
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
    return spend(s->own, 16 * (int64_t)n + 2 * s->segments->arrivals.n_rows);
}

/* A state's row in a forward message: the prefix, the log probability of the best ending and its
 * place among the candidates or -1, the number of those; and each one's age, weight and stages. */

static double *forward_message(const void *self) {
    const search *s = self;
    int64_t n = s->segments->n_states, n_values = 0;
    for (const candidates *list = s->lists; list < s->lists + n; list++)
        n_values += FORWARD_HEADER + (list->tail - list->head) * (2 + list->n_stages);
    double *message = new_message(n, n_values);
    for (int64_t j = 0, at = 1; message && j < n; j++) {
        const candidates *list = s->lists + j;
        int64_t count = list->tail - list->head;
        message[at++] = (double)(FORWARD_HEADER + count * (2 + list->n_stages));
        double *header = message + at;
        memcpy(header, (double[]){list->prefix, s->ending[j].log_prob, -1, (double)count},
               FORWARD_HEADER * sizeof(double));
        at += FORWARD_HEADER;
        for (int64_t k = list->head; k < list->tail; k++) {
            if (list->items[k].segment == s->ending[j].segment)
                header[2] = (double)(k - list->head);
            message[at++] = (double)(s->block.end - list->items[k].start);
            message[at++] = list->items[k].weight;
            for (int64_t stage = 0; stage < list->n_stages; stage++)
                message[at++] = stages_of(list, k)[stage];
        }
    }
    return message;
}

static int read_candidates(search *s, int j, message_row row) {
    candidates *list = s->lists + j;
    int64_t width = 2 + list->n_stages, age = INT64_MAX;
    list->prefix = row.values[0];
    for (int64_t k = 0; k < (row.count - FORWARD_HEADER) / width; k++) {
        const double *values = row.values + FORWARD_HEADER + k * width;
        age = clamp64(age_in_message(values[0]), 1, age);
        int64_t id = new_segment(&s->tree, j, s->block.begin - age, NO_SEGMENT);
        TRY(id < 0 ? (int)id
                   : add_candidate(list, (candidate){values[1], s->block.begin - age, id}));
        for (int64_t stage = 0; stage < list->n_stages; stage++)
            stages_of(list, list->tail - 1)[stage] = values[2 + stage];
        if ((double)k == row.values[2])
            s->ending[j] = (best_path){row.values[1], retain_segment(&s->tree, id)};
    }
    return ELMARK_OK;
}

static int enter_block(search *s) {
    const double *cursor = s->block.entering ? s->block.entering + 1 : NULL;
    s->tree = (segment_tree){s->tree.segments, 0, s->tree.capacity, NO_SEGMENT};
    for (int j = 0; j < s->segments->n_states; j++) {
        candidates *list = s->lists + j;
        list->head = list->tail = 0;
        list->table.oldest = s->block.runs_once ? list->table.oldest : 0;
        s->ending[j] = NO_PATH;
        if (cursor)
            TRY(read_candidates(s, j, next_row(&cursor)));
    }
    return ELMARK_OK;
}

static int forward(void *self, segment_block *block, double *log_prob) {
    search *s = self;
    s->block = *block;
    TRY(enter_block(s));
    double shifts = 0, shift;
    int64_t t = block->begin;
    do {
        TRY(step(s, t++, &shift));
        shifts += shift;
    } while (t < block->end && shifts > -INFINITY &&
             (s->tree.used < MOST_SEGMENTS || t - block->begin < s->own->block_frames));
    if (t < block->end)
        end_block_at(block, t);
    s->block = *block;
    *log_prob = shifts;
    if (!block->goes_on && shifts > -INFINITY) {
        s->best = best_at_end(s, t - 1);
        *log_prob += s->best.log_prob;
    }
    return ELMARK_OK;
}

/* Another processor may have broken a tie otherwise, and then the nearest candidate will do. */
static int64_t segment_at(const search *s, crossing where) {
    const candidates *list = s->lists + where.state;
    int64_t k = list->head;
    while (k < list->tail - 1 && list->items[k].start < s->block.end - where.age)
        k++;
    return has_candidates(list) ? list->items[k].segment : NO_SEGMENT;
}

static int backtrace(void *self, const double *after, double **before) {
    const search *s = self;
    int64_t n = s->segments->n_states, begin = s->block.begin, t = s->block.end;
    int64_t id = s->block.goes_on ? segment_at(s, elmark_read_crossing(n, after)) : s->best.segment;
    if (id == NO_SEGMENT)
        return ELMARK_INVALID;
    const segment *own;
    for (; id != NO_SEGMENT; id = own->before)
        for (own = s->tree.segments + id; t > max64(own->start, begin); t--)
            s->own->work->path[t - 1] = own->state;
    if (s->block.entering &&
        !(*before = elmark_crossing_message(n, (crossing){own->state, begin - own->start})))
        return ELMARK_NO_MEMORY;
    return ELMARK_OK;
}

int elmark_segment_viterbi(group *own) {
    const elmark_hmm *hmm = own->work->hmm;
    search s = {own, &hmm->chain, hmm->segments,
                .likelihoods = {own->work, elmark_evidence_capacity(own)}};
    void *memory = arena_allocate(lay_out, &s);
    if (!memory)
        return ELMARK_NO_MEMORY;
    for (int j = 0; j < s.segments->n_states; j++)
        s.lists[j] = (candidates){
            .n_stages = s.segments->follows_stages ? s.segments->states[j].n_stages : 0};
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = elmark_run_blocks(own, &(segment_passes){forward, forward_message, backtrace}, &s);
    fpmode_restore(mode);
    for (int j = 0; j < s.segments->n_states; j++) {
        elmark_release(s.lists[j].items);
        elmark_release(s.lists[j].table.memory);
    }
    elmark_release(s.tree.segments);
    elmark_release(memory);
    return status;
}
