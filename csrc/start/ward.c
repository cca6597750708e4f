#include "start/ward.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

static float *mean_of(const clusters *all, ptrdiff_t c) { return all->means + c * all->width; }

static double cost_of(const clusters *all, int a, int b) {
    const float *first = mean_of(all, a), *second = mean_of(all, b);
    double squares = 0, product = all->sizes[a] * all->sizes[b];
    for (int j = 0; j < all->width; j++)
        squares += (first[j] - second[j]) * (first[j] - second[j]);
    return product > 0 ? squares * product / (all->sizes[a] + all->sizes[b]) : 0;
}

static void find_partner(clusters *all, int a) {
    all->costs[a] = INFINITY;
    all->partners[a] = a == 0;
    for (int b = 0; b < all->count; b++) {
        double cost = b == a ? INFINITY : cost_of(all, a, b);
        if (cost < all->costs[a]) {
            all->costs[a] = cost;
            all->partners[a] = b;
        }
    }
}

/* The last cluster moves to the row that is freed. */
static void merge(clusters *all, int kept, int freed) {
    double size = all->sizes[kept] + all->sizes[freed];
    float share = size > 0 ? (float)(all->sizes[freed] / size) : 0, *mean = mean_of(all, kept);
    for (int j = 0; j < all->width; j++)
        mean[j] += share * (mean_of(all, freed)[j] - mean[j]);
    all->sizes[kept] = size;

    int last = --all->count;
    memmove(mean_of(all, freed), mean_of(all, last), all->width * sizeof(float));
    all->sizes[freed] = all->sizes[last];
    all->partners[freed] = all->partners[last];
    all->costs[freed] = all->costs[last];
    /* A merged cluster is no cheaper to join than its parts, so other partners stand. */
    for (int c = 0; c < all->count; c++) {
        if (c == kept || all->partners[c] == kept || all->partners[c] == freed)
            find_partner(all, c);
        else if (all->partners[c] == last)
            all->partners[c] = freed;
    }
}

void elmark_merge_clusters(clusters *all, int count) {
    for (int c = 0; c < all->count; c++)
        find_partner(all, c);
    while (all->count > count) {
        int a = 0;
        for (int c = 1; c < all->count; c++)
            a = all->costs[c] < all->costs[a] ? c : a;
        int b = all->partners[a];
        merge(all, a < b ? a : b, a < b ? b : a);
    }
}
