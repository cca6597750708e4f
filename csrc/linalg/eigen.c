/* Householder reflections to a tridiagonal matrix, then implicit QR steps with Wilkinson's shift.
 * Every long loop runs along a row, so that the compiler vectorises it. */
#include "linalg/eigen.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

enum { MOST_STEPS_PER_VALUE = 30 };
static const double NEGLIGIBLE_SQUARE = 1e-280;

typedef struct {
    ptrdiff_t n;
    double *vectors; /* one in each row */
    double *diagonal, *beside, *spare;
} decomposition;

static void lay_out(arena *memory, void *owner) {
    decomposition *self = owner;
    self->vectors = arena_take(memory, self->n * self->n, sizeof(double));
    self->diagonal = arena_take(memory, self->n, sizeof(double));
    self->beside = arena_take(memory, self->n, sizeof(double));
    self->spare = arena_take(memory, self->n, sizeof(double));
}

static double dot(const double *x, const double *y, ptrdiff_t count) {
    double sum = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        sum += x[i] * y[i];
    return sum;
}

static void add_multiple(double *restrict to, double factor, const double *restrict x,
                         ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++)
        to[i] += factor * x[i];
}

/* out = v' times the m x m `block`, whose rows are n apart. */
static void combine_rows(const double *v, const double *block, ptrdiff_t m, ptrdiff_t n,
                         double *out) {
    memset(out, 0, m * sizeof(double));
    for (ptrdiff_t i = 0; i < m; i++)
        add_multiple(out, v[i], block + i * n, m);
}

/* Replaces x by the v for which I - v v' takes x onto the first axis, and returns where to. */
static double make_reflection(double *x, ptrdiff_t m) {
    double head = x[0], tail = dot(x + 1, x + 1, m - 1);
    if (tail < NEGLIGIBLE_SQUARE) {
        memset(x, 0, m * sizeof(double));
        return head;
    }
    double image = -copysign(sqrt(head * head + tail), head);
    x[0] -= image;
    double scale = sqrt(2 / (x[0] * x[0] + tail));
    for (ptrdiff_t i = 0; i < m; i++)
        x[i] *= scale;
    return image;
}

/* Leaves the k-th reflection in row k of `a`, to the right of the diagonal. */
static int tridiagonalise(const decomposition *self, double *a) {
    ptrdiff_t n = self->n;
    for (ptrdiff_t k = 0, m = n - 1; m > 0; k++, m--) {
        double *v = a + k * (n + 1) + 1, *block = v + n, *w = self->spare;
        self->beside[k] = make_reflection(v, m);
        combine_rows(v, block, m, n, w);
        add_multiple(w, -dot(v, w, m) / 2, v, m);
        for (ptrdiff_t i = 0; i < m; i++)
            for (ptrdiff_t j = 0; j < m; j++)
                block[i * n + j] -= v[i] * w[j] + w[i] * v[j];
        TRY(elmark_poll_after(n * n));
    }
    for (ptrdiff_t k = 0; k < n; k++)
        self->diagonal[k] = a[k * (n + 1)];
    return ELMARK_OK;
}

static int multiply_reflections(const decomposition *self, const double *a) {
    ptrdiff_t n = self->n;
    double *q = memset(self->vectors, 0, n * n * sizeof(double));
    for (ptrdiff_t k = 0; k < n; k++)
        q[k * (n + 1)] = 1;
    for (ptrdiff_t k = n - 2, m = 1; k >= 0; k--, m++) {
        const double *v = a + k * (n + 1) + 1;
        double *block = q + (k + 1) * (n + 1);
        combine_rows(v, block, m, n, self->spare);
        for (ptrdiff_t i = 0; i < m; i++)
            add_multiple(block + i * n, -v[i], self->spare, m);
        TRY(elmark_poll_after(n * n));
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j < i; j++) {
            double below = q[i * n + j];
            q[i * n + j] = q[j * n + i];
            q[j * n + i] = below;
        }
    }
    return ELMARK_OK;
}

static void rotate(double *restrict x, double *restrict y, double c, double s, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        double first = x[i];
        x[i] = c * first + s * y[i];
        y[i] = c * y[i] - s * first;
    }
}

/* Chases a bulge from row `low` down to row `high`. */
static void qr_step(const decomposition *self, ptrdiff_t low, ptrdiff_t high) {
    double *d = self->diagonal, *e = self->beside;
    double half_gap = (d[high - 1] - d[high]) / 2, last = e[high - 1];
    double shift = d[high] - last * last / (half_gap + copysign(hypot(half_gap, last), half_gap));
    double x = d[low] - shift, bulge = e[low];
    for (ptrdiff_t k = low; k < high; k++) {
        double r = hypot(x, bulge), c = r > 0 ? x / r : 1, s = r > 0 ? bulge / r : 0;
        double upper = d[k], lower = d[k + 1], cross = 2 * c * s * e[k];
        if (k > low)
            e[k - 1] = r;
        d[k] = c * c * upper + cross + s * s * lower;
        d[k + 1] = s * s * upper - cross + c * c * lower;
        x = e[k] = c * s * (lower - upper) + (c * c - s * s) * e[k];
        if (k + 1 < high) {
            bulge = s * e[k + 1];
            e[k + 1] *= c;
        }
        rotate(self->vectors + k * self->n, self->vectors + (k + 1) * self->n, c, s, self->n);
    }
}

static int diagonalise(const decomposition *self) {
    ptrdiff_t n = self->n, high = n - 1;
    double norm = 0;
    for (ptrdiff_t k = 0; k < n; k++)
        norm = fmax(norm, fabs(self->diagonal[k]) + (k < high ? fabs(self->beside[k]) : 0));
    for (ptrdiff_t steps = 0; high > 0 && steps < MOST_STEPS_PER_VALUE * n; steps++) {
        ptrdiff_t low = high;
        while (low > 0 && fabs(self->beside[low - 1]) > DBL_EPSILON / 2 * norm)
            low--;
        if (low == high)
            high--;
        else
            qr_step(self, low, high);
        TRY(elmark_poll_after(n * n));
    }
    return ELMARK_OK;
}

static int map(const decomposition *self, double *matrix, double (*f)(double, double),
               double argument) {
    ptrdiff_t n = self->n;
    TRY(tridiagonalise(self, matrix));
    TRY(multiply_reflections(self, matrix));
    TRY(diagonalise(self));
    memset(matrix, 0, n * n * sizeof(double));
    for (ptrdiff_t k = 0; k < n; k++) {
        const double *vector = self->vectors + k * n;
        double value = f(self->diagonal[k], argument);
        for (ptrdiff_t i = 0; value != 0 && i < n; i++)
            add_multiple(matrix + i * n, value * vector[i], vector, i + 1);
        TRY(elmark_poll_after(n * n));
    }
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < i; j++)
            matrix[j * n + i] = matrix[i * n + j];
    return ELMARK_OK;
}

int elmark_map_eigenvalues(double *matrix, ptrdiff_t n, double (*f)(double, double),
                           double argument) {
    decomposition self = {.n = n};
    void *memory = arena_allocate(lay_out, &self);
    int status = memory ? map(&self, matrix, f, argument) : ELMARK_NO_MEMORY;
    elmark_release(memory);
    return status;
}
