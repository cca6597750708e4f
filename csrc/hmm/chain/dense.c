/* Lays a chain's matrix out in rows for the kernels. */
#include "hmm/chain/views.h"

int64_t elmark_chain_dense_stride(const chain *self) {
    int64_t stride = round_up(self->n_states, self->vector_width);
    /* Rows a power of two apart would compete for the same cache sets. */
    return stride % 128 ? stride : stride + 16;
}

enum { BAND = 8 }; /* rows transposed together: one cache line of the source */

/* Rows [first, first + rows) of one table's view; `table` is NULL for the identity. */
static void read_band(const chain *self, const double *table, double absent, direction way,
                      int64_t first, int64_t rows, int64_t stride, double *band) {
    int64_t n = self->n_states;
    for (int64_t r = 0; r < rows; r++) {
        int64_t filled = table ? n : 0;
        fill_doubles(band + r * stride + filled, stride - filled, absent);
        if (!table)
            band[r * stride + first + r] = 1;
        else if (way == BACKWARD)
            memcpy(band + r * stride, table + (first + r) * n, n * sizeof(double));
    }
    for (int64_t i = 0; table && way == FORWARD && i < n; i++)
        for (int64_t r = 0; r < rows; r++)
            band[r * stride + i] = table[i * n + first + r];
}

/* Of a row of logarithms: its diagonal entry, which is spoilt, and the largest of the rest. */
static void bound_row(double *logs, int64_t n, int64_t row, double *stay, double *leave) {
    double highest[BAND];
    *stay = logs[row];
    *leave = logs[row] = -INFINITY;
    memcpy(highest, logs + n - BAND, sizeof highest);
    for (int64_t i = 0; i < n - BAND; i += BAND)
        for (int k = 0; k < BAND; k++)
            highest[k] = logs[i + k] > highest[k] ? logs[i + k] : highest[k];
    for (int k = 0; k < BAND; k++)
        *leave = highest[k] > *leave ? highest[k] : *leave;
}

static void *build_dense(const chain *self, direction way, number_form form) {
    int64_t n = self->n_states, stride = elmark_chain_dense_stride(self);
    int64_t n_tables = self->kind == ELMARK_TABLES ? self->n_inputs + 1 : 1;
    int64_t n_bounds = form == LOGARITHMS && suits_pruning(self) ? 2 * stride : 0;
    void *view = elmark_allocate_lasting((n_tables * n * stride + n_bounds) *
                                         elmark_real_bytes(self->precision));
    double *band = elmark_allocate_lasting((BAND * stride + n_bounds) * sizeof(double));
    if (!view || !band) {
        elmark_release(band ? band : view);
        return NULL;
    }
    double *bounds = band + BAND * stride;
    fill_doubles(bounds, n_bounds, -INFINITY);
    bool from_logs = reads_logs(self, form);
    const double *values = from_logs ? self->log_values : self->values;
    for (int64_t k = 0; k < n_tables; k++) {
        for (int64_t first = 0; first < n; first += BAND) {
            int64_t rows = min64(BAND, n - first);
            read_band(self, k * n * n < self->n_entries ? values + k * n * n : NULL,
                      from_logs ? -INFINITY : 0, way, first, rows, stride, band);
            put(self, band, rows * stride, from_logs ? PROBABILITIES : form, view,
                (k * n + first) * stride);
            for (int64_t row = first; n_bounds && row < first + rows; row++)
                bound_row(band + (row - first) * stride, n, row, bounds + row,
                          bounds + stride + row);
        }
    }
    put(self, bounds, n_bounds, PROBABILITIES, view, n * stride);
    elmark_release(band);
    return view;
}

static void *build_logistic(const chain *self) {
    void *view = elmark_allocate_lasting(self->n_entries * elmark_real_bytes(self->precision));
    if (view)
        put(self, self->values, self->n_entries, PROBABILITIES, view, 0);
    return view;
}

const void *elmark_chain_dense(const chain *self, direction way, number_form form) {
    const _Atomic(void *) *slot = &self->dense_views[way][form];
    const void *view = *slot;
    if (view)
        return view;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    view = publish(slot, self->kind == ELMARK_LOGISTIC ? build_logistic(self)
                                                       : build_dense(self, way, form));
    fpmode_restore(mode);
    return view;
}

static void *build_strips(const chain *self, direction way) {
    int64_t n = self->n_states, width = self->vector_width, stride = round_up(n, width);
    void *view =
        elmark_allocate_lasting(strip_vectors(n) * stride * elmark_real_bytes(self->precision));
    double *band = elmark_allocate_lasting(BAND * stride * sizeof(double));
    if (!view || !band) {
        elmark_release(band ? band : view);
        return NULL;
    }
    for (int64_t first = 0; first < n; first += BAND) {
        int64_t rows = min64(BAND, n - first);
        read_band(self, self->values, 0, opposite(way), first, rows, stride, band);
        for (int64_t total = 0; total < n; total += width)
            for (int64_t r = 0; r < rows; r++)
                put(self, band + r * stride + total, width, PROBABILITIES, view,
                    total * strip_vectors(n) + (first + r) * width);
    }
    elmark_release(band);
    return view;
}

const void *elmark_chain_strips(const chain *self, direction way) {
    const void *view = self->strip_views[way];
    if (view)
        return view;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    view = publish(&self->strip_views[way], build_strips(self, way));
    fpmode_restore(mode);
    return view;
}
