/* Finds closed classes by Tarjan's search for strongly connected components, and their periods as
 * the greatest common divisor of the differences in depth along their edges (Denardo 1977). */
#include "hmm/chain/mixing.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/memory.h"

/* The rare transitions of a state have less than this probability together. */
static const double RARE = 1e-3;

typedef struct {
    int order, lowest; /* of its discovery, from 1; the lowest that it is known to reach */
    int parent, depth, period;
    int64_t next_entry;
    double threshold; /* of a transition that is not rare */
} vertex;

typedef struct {
    const chain *model;
    int64_t first_row; /* of the matrix */
    vertex *vertices;
    int n_found;
} search;

static int gcd(int a, int b) { return a == 1 || b == 0 ? a : gcd(b, a % b); }

static void discover(search *self, int state, int parent) {
    int64_t first = row_start(self->model, self->first_row + state), nonzero = 0;
    double total = 0; /* which is not 1 in a graph */
    for (int64_t k = first, end = row_start(self->model, self->first_row + state + 1); k < end;
         k++) {
        nonzero += self->model->values[k] > 0;
        total += self->model->values[k];
    }
    int order = ++self->n_found, depth = parent < 0 ? 0 : self->vertices[parent].depth + 1;
    self->vertices[state] = (vertex){
        order, order, parent, depth, 0, first, nonzero ? RARE * total / (double)nonzero : 1};
}

/* Searches until it meets an earlier search, and gives NULL, or until a component is complete, and
 * gives its root. Being the first, that one is closed; every state found so far leads to it. */
static const vertex *find_closed_class(search *self, int state) {
    int n_earlier = self->n_found;
    discover(self, state, -1);
    for (;;) {
        vertex *here = self->vertices + state;
        int64_t row = self->first_row + state, entry = here->next_entry++;
        if (entry == row_start(self->model, row + 1)) {
            if (here->lowest == here->order)
                return here;
            vertex *parent = self->vertices + (state = here->parent);
            parent->lowest = here->lowest < parent->lowest ? here->lowest : parent->lowest;
            parent->period = gcd(parent->period, here->period);
        } else if (self->model->values[entry] >= here->threshold) {
            int next = column_of(self->model, row, entry);
            const vertex *there = self->vertices + next;
            if (!there->order) {
                discover(self, next, state);
                state = next;
            } else if (there->order <= n_earlier) {
                return NULL;
            } else {
                here->lowest = there->order < here->lowest ? there->order : here->lowest;
                here->period = gcd(here->period, abs(here->depth + 1 - there->depth));
            }
        }
    }
}

static bool matrix_mixes_fast(search *self) {
    memset(self->vertices, 0, self->model->n_states * sizeof(vertex));
    if (find_closed_class(self, 0)->period != 1)
        return false;
    for (int state = 1; state < self->model->n_states; state++)
        if (!self->vertices[state].order && find_closed_class(self, state))
            return false;
    return true;
}

int elmark_chain_mixes_fast(const chain *model) {
    if (model->kind == ELMARK_LOGISTIC)
        return true;
    vertex *vertices = elmark_allocate_lasting(model->n_states * sizeof(vertex));
    if (!vertices)
        return ELMARK_NO_MEMORY;
    bool fast = true;
    for (int64_t k = 0; fast && k < (model->kind == ELMARK_TABLES ? model->n_inputs : 1); k++)
        fast = matrix_mixes_fast(&(search){model, k * model->n_states, vertices, 0});
    elmark_release(vertices);
    return fast;
}
