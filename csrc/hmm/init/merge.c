/* Merges clusters by the squared error that it adds (Ward 1963), or Gaussians by the likelihood
 * that it loses. Takes time in proportion to the square of their number. */
#include <string.h>

#include "hmm/init/cluster.h"
#include "runtime/status.h"

/* In nats. Points of a group may have strayed from another, and a few do not earn a Gaussian. */
static const double STRAY_COST = 3;

static float share_of(const clustering *self, int b, int a) {
    double size = self->sizes[a] + self->sizes[b];
    return size > 0 ? (float)(self->sizes[b] / size) : 0;
}

static void joint_variances(const clustering *self, int a, int b, float *joint) {
    float share = share_of(self, b, a);
    for (ptrdiff_t j = 0, first = a * self->width, second = b * self->width; j < self->width; j++) {
        float gap = self->means[second + j] - self->means[first + j];
        joint[j] = (1 - share) * (self->variances[first + j] + share * gap * gap) +
                   share * self->variances[second + j];
    }
}

static double entropy(double share) {
    return share > 0 && share < 1 ? -share * log(share) - (1 - share) * log(1 - share) : 0;
}

/* What points lose in the wider Gaussian, less what they save by not having to say which of two is
 * theirs. That rises from all of the loss, if the two coincide, to the entropy of the choice. */
static double lost_likelihood(const clustering *self, int a, int b) {
    joint_variances(self, a, b, self->scales);
    double share = share_of(self, b, a), choice = entropy(share);
    double widening = log_volume(self->scales, self->width) - (1 - share) * self->log_volumes[a] -
                      share * self->log_volumes[b];
    double saving = choice > 0 ? -choice * expm1(-widening / choice) : 0;
    double loss = (self->sizes[a] + self->sizes[b]) * (widening - saving);
    double as_strays = STRAY_COST * fmin(self->sizes[a], self->sizes[b]);
    /* Strays still join the Gaussian that is nearest. */
    return self->task->groups && loss > as_strays ? as_strays + 1e-3 * loss : loss;
}

static double cost_of(const clustering *self, int a, int b) {
    if (self->variances)
        return lost_likelihood(self, a, b);
    const float *first = self->means + a * self->width, *second = self->means + b * self->width;
    float squares = 0;
    for (ptrdiff_t j = 0; j < self->width; j++)
        squares += (first[j] - second[j]) * (first[j] - second[j]);
    return squares * self->sizes[a] * share_of(self, b, a);
}

static int find_partner(clustering *self, int a) {
    self->costs[a] = INFINITY;
    self->partners[a] = a == 0;
    for (int b = 0; b < self->count; b++) {
        double cost = b == a ? INFINITY : cost_of(self, a, b);
        if (cost < self->costs[a]) {
            self->costs[a] = cost;
            self->partners[a] = b;
        }
    }
    return count_work(self, 16 * (int64_t)self->count);
}

static void absorb(clustering *self, int kept, int freed) {
    ptrdiff_t width = self->width;
    if (self->variances) {
        joint_variances(self, kept, freed, self->variances + kept * width);
        self->log_volumes[kept] = log_volume(self->variances + kept * width, width);
    }
    float share = share_of(self, freed, kept), *mean = self->means + kept * width;
    for (ptrdiff_t j = 0; j < width; j++)
        mean[j] += share * (self->means[freed * width + j] - mean[j]);
    self->sizes[kept] += self->sizes[freed];
}

static void move_last_to(clustering *self, int freed) {
    ptrdiff_t width = self->width, last = --self->count;
    size_t bytes = width * sizeof(float);
    memmove(self->means + freed * width, self->means + last * width, bytes);
    if (self->variances) {
        memmove(self->variances + freed * width, self->variances + last * width, bytes);
        self->log_volumes[freed] = self->log_volumes[last];
    }
    self->sizes[freed] = self->sizes[last];
    self->partners[freed] = self->partners[last];
    self->costs[freed] = self->costs[last];
}

int elmark_merge_clusters(clustering *self, int count) {
    for (ptrdiff_t c = 0; self->variances && c < self->count; c++)
        self->log_volumes[c] = log_volume(self->variances + c * self->width, self->width);
    for (int c = 0; c < self->count; c++)
        TRY(find_partner(self, c));
    while (self->count > count) {
        int a = 0;
        for (int c = 1; c < self->count; c++)
            a = self->costs[c] < self->costs[a] ? c : a;
        int b = self->partners[a], kept = a < b ? a : b, freed = a < b ? b : a;
        absorb(self, kept, freed);
        move_last_to(self, freed);
        /* A pair that this has made cheaper is found from the side of the merged cluster. */
        for (int c = 0; c < self->count; c++) {
            if (c == kept || self->partners[c] == kept || self->partners[c] == freed)
                TRY(find_partner(self, c));
            else if (self->partners[c] == self->count)
                self->partners[c] = freed;
        }
    }
    return ELMARK_OK;
}
