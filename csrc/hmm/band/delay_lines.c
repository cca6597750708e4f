/* Finds the delay lines of a sparse chain. */
#include "hmm/band/delay_lines.h"

#include <string.h>

#include "runtime/memory.h"
#include "runtime/sizes.h"

enum {
    NONE = -1,
    MOST_SOURCES = UINT16_MAX, /* of a head, for its back-pointers */
    MOST_WINDOW_VALUES = 1
        << 21, /* the kernel keeps a longest line's frames of each column and line */
    LARGEST_INNER_WEIGHT = 1
        << 10 /* weights within a line are subtracted again, and must not cancel */
};

typedef struct {
    delay_lines *lines;
    int *n_sources, *next, *line_of; /* by state; `next` is NONE for a tail */
    bool *has_previous;
    int *slot_of_column;
} finder;

static void lay_out(arena *memory, void *owner) {
    finder *f = owner;
    delay_lines *lines = f->lines;
    size_t n = lines->model->n_states, entries = lines->model->n_entries;
    int **by_state[] = {&f->n_sources,    &f->next,        &f->line_of,    &lines->line_starts,
                        &lines->state_at, &lines->slot_at, &lines->columns};
    for (size_t k = 0; k < sizeof by_state / sizeof *by_state; k++)
        *by_state[k] = arena_take(memory, n + 1, sizeof(int));
    f->has_previous = arena_take(memory, n, sizeof(bool));
    f->slot_of_column = arena_take(memory, lines->model->n_emitters, sizeof(int));
    lines->from_head = arena_take(memory, n, sizeof(double));
    lines->edge_starts = arena_take(memory, n + 2, sizeof(int64_t));
    lines->source_lines = arena_take(memory, entries, sizeof(int));
    lines->weights = arena_take(memory, entries, sizeof(double));
}

/* A step is inside a line if it is the only one out of its source and into its target. */
static void link_states(const finder *f) {
    const chain *model = f->lines->model;
    int n = model->n_states;
    memset(f->n_sources, 0, n * sizeof(int));
    memset(f->has_previous, 0, n * sizeof(bool));
    for (int64_t e = 0; e < model->n_entries; e++)
        f->n_sources[model->columns[e]]++;
    for (int i = 0; i < n; i++) {
        int64_t e = model->row_starts[i];
        bool is_inner = model->row_starts[i + 1] == e + 1 && f->n_sources[model->columns[e]] == 1 &&
                        fabs(log_value(model, e)) <= LARGEST_INNER_WEIGHT;
        f->next[i] = is_inner ? model->columns[e] : NONE;
        f->line_of[i] = NONE;
        if (is_inner)
            f->has_previous[f->next[i]] = true;
    }
}

static void add_line(const finder *f, int head) {
    delay_lines *lines = f->lines;
    const chain *model = lines->model;
    int line = lines->n_lines++, place = lines->line_starts[line];
    double weight = 0;
    for (int i = head; i != NONE; i = f->next[i], place++) {
        int column = model->emitter_of_state ? model->emitter_of_state[i] : i;
        if (f->slot_of_column[column] == NONE)
            lines->columns[f->slot_of_column[column] = lines->n_columns++] = column;
        f->line_of[i] = line;
        lines->state_at[place] = i;
        lines->slot_at[place] = f->slot_of_column[column];
        lines->from_head[place] = weight;
        if (f->next[i] == head) /* a ring */
            f->next[i] = NONE;
        if (f->next[i] != NONE)
            weight += log_value(model, model->row_starts[i]);
    }
    lines->line_starts[line + 1] = place;
    lines->shortest = (int)min64(lines->shortest, line_length(lines, line));
    lines->longest = (int)max64(lines->longest, line_length(lines, line));
}

/* Returns false if some head has too many sources. */
static bool list_edges(const finder *f) {
    const delay_lines *lines = f->lines;
    const chain *model = lines->model;
    int64_t *ends = lines->edge_starts + 1; /* they move from each head's start to its end */
    lines->edge_starts[0] = ends[0] = 0;
    for (int line = 0; line < lines->n_lines; line++) {
        int count = f->n_sources[lines->state_at[lines->line_starts[line]]];
        if (count > MOST_SOURCES)
            return false;
        ends[line + 1] = ends[line] + count;
    }
    for (int i = 0; i < model->n_states; i++) {
        if (f->next[i] != NONE)
            continue;
        double whole_line = lines->from_head[lines->line_starts[f->line_of[i] + 1] - 1];
        for (int64_t e = model->row_starts[i]; e < model->row_starts[i + 1]; e++) {
            int64_t edge = ends[f->line_of[model->columns[e]]]++;
            lines->source_lines[edge] = f->line_of[i];
            lines->weights[edge] = whole_line + log_value(model, e);
        }
    }
    return true;
}

int elmark_find_delay_lines(const chain *model, delay_lines *lines) {
    int n = model->n_states, n_forks = 0;
    *lines = (delay_lines){model, .shortest = n};
    for (int i = 0; i < n; i++)
        n_forks += model->row_starts[i + 1] - model->row_starts[i] > 1;
    if (n_forks > n / SHORTEST_DELAY_LINE)
        return ELMARK_OK;
    finder f = {lines};
    if (!(lines->memory = arena_allocate(lay_out, &f)))
        return ELMARK_NO_MEMORY;
    link_states(&f);
    memset(f.slot_of_column, NONE, model->n_emitters * sizeof(int));
    lines->line_starts[0] = 0;
    for (int rings = 0; rings < 2; rings++)
        for (int i = 0; i < n; i++)
            if (f.line_of[i] == NONE && (rings || !f.has_previous[i]))
                add_line(&f, i);
    if (lines->shortest < SHORTEST_DELAY_LINE ||
        ((int64_t)lines->n_columns + lines->n_lines) * lines->longest > MOST_WINDOW_VALUES ||
        !list_edges(&f))
        lines->n_lines = 0;
    return ELMARK_OK;
}
