/* A tile skips an input only if it is zero in all its rows. So sparse rows, such as images, are
 * dealt into tiles by where their zeros are. No result changes. */
#ifndef ELMARK_ELM_GROUPING_H
#define ELMARK_ELM_GROUPING_H

#include "elm/kernels/panel.h"
#include "runtime/sizes.h"

enum {
    GROUPED_ROWS = 96,         /* searched at once, at a cost of their square */
    PATTERN_WORDS = 16,        /* later inputs are not compared */
    LEAST_GROUPED_PANELS = 48, /* with fewer, the search costs more than it saves */
};

typedef struct {
    uint64_t nonzero[PATTERN_WORDS];
} pattern;

static pattern pattern_of(const real *row, int64_t inputs) {
    pattern result = {{0}};
    for (int64_t first = 0; first < min64(inputs, 64 * PATTERN_WORDS); first += 64) {
        uint64_t word = 0;
        for (int64_t k = first; k < min64(first + 64, inputs); k++)
            word = 2 * word + (row[k] != 0);
        result.nonzero[first / 64] = word;
    }
    return result;
}

INLINE int differences(const pattern *a, const pattern *b) {
    int count = 0;
    UNROLL for (int w = 0; w < PATTERN_WORDS; w++) count +=
        __builtin_popcountll(a->nonzero[w] ^ b->nonzero[w]);
    return count;
}

static bool is_sparse(const real *row, int64_t inputs) {
    pattern nonzeros = pattern_of(row, inputs), none = {{0}};
    return inputs >= 128 && 2 * differences(&nonzeros, &none) < min64(inputs, 64 * PATTERN_WORDS);
}

/* Permutes `order`, which lists `count` rows of `x`. Each tile takes the nearest rows left. */
static void group_rows(const real *x, int64_t inputs, int32_t *order, int count) {
    pattern patterns[GROUPED_ROWS], tile = {{0}};
    for (int i = 0; i < count; i++)
        patterns[i] = pattern_of(x + order[i] * inputs, inputs);
    for (int place = 0; place < count; place++) {
        int best = place, least = INT32_MAX;
        for (int i = place; i < count && place % ROWS; i++) {
            int distance = differences(&tile, patterns + i);
            best = distance < least ? i : best;
            least = distance < least ? distance : least;
        }
        for (int w = 0; w < PATTERN_WORDS; w++)
            tile.nonzero[w] = patterns[best].nonzero[w] | (place % ROWS ? tile.nonzero[w] : 0);
        int32_t chosen = order[best];
        order[best] = order[place];
        order[place] = chosen;
        patterns[best] = patterns[place];
    }
}

#endif
