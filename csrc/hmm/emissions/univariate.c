#include "hmm/emissions/univariate.h"

#include "runtime/status.h"

static const struct {
    double lowest, highest;
    const char *text;
} ranges[] = {
    [FINITE] = {-DBL_MAX, DBL_MAX, "finite"},
    [POSITIVE] = {DBL_MIN, LARGEST_VALUE, "positive and finite"},
    [NOT_NEGATIVE] = {0, LARGEST_VALUE, "finite and not negative"},
    [PROBABILITY] = {0, 1, "from 0 to 1"},
};

int univariate_init(univariate *self, const univariate_form *form, const elmark_emissions *given) {
    int64_t n = given->n_emitters, d = given->n_features;
    const double *value = given->means;
    for (int64_t e = 0; e < n; e++) {
        for (int p = 0; p < form->n_parameters; p++) {
            parameter_range range = form->parameters[p].range;
            for (int64_t k = 0; k < d; k++, value++)
                REQUIRE(*value >= ranges[range].lowest && *value <= ranges[range].highest,
                        "%s[%lld, %lld] is %g, but it must be %s", form->parameters[p].name,
                        (long long)e, (long long)k, *value, ranges[range].text);
        }
    }
    *self = (univariate){{.frames_name = "X",
                          .n_emitters = given->n_emitters,
                          .n_features = given->n_features,
                          .n_columns = given->n_features,
                          .n_statistics = n * (1 + form->n_sums * d),
                          .rows_per_step = max64(n, form->n_sums * d),
                          .scratch_bytes_per_step = 2 * d * PANEL_ROW_BYTES},
                         form};
    return ELMARK_OK;
}

const char *univariate_validate(const emissions *base, const elmark_matrix *frames, int64_t row,
                                int64_t column) {
    const univariate_form *form = ((const univariate *)base)->form;
    double x = elmark_matrix_at(frames, row, column);
    bool is_allowed = x >= form->lowest && x <= form->highest && (!form->whole || x == floor(x));
    return is_allowed || isnan(x) ? NULL : form->reason;
}

univariate_frames univariate_read(const univariate *self, const frame_block *block, void *scratch) {
    const univariate_form form = *self->form;
    ptrdiff_t stride = (ptrdiff_t)self->base.n_features * PANEL_LANES, size = stride * block->steps;
    real *values = scratch, *seen = values + size;
    univariate_frames frames = {{values, stride}, {seen, stride}, seen + size};
    panel_read(block, NULL, frames.values, seen);
    vec stand_in = v_clamp(v_set(1), form.lowest, form.highest);
    vec rounder = v_set(form.whole ? 0x1p52 : 0), n_seen = v_zero(), refused = v_zero();
    for (ptrdiff_t at = 0; at < size; at += WIDTH) {
        vec x = v_load(values + at), is_there = v_select(v_equal(x, x), v_set(1), v_zero());
        x = v_select(v_equal(x, x), x, stand_in);
        vec nearest = (v_clamp(x, form.lowest, form.highest) + rounder) - rounder;
        refused = v_select(v_equal(nearest, x), refused, v_set(1));
        n_seen += is_there;
        v_store(values + at, x);
        v_store(seen + at, is_there);
    }
    frames.valid = v_sum(refused) == 0;
    frames.any_missing = v_sum(n_seen) < (real)size;
    return frames;
}

double *univariate_weigh(const univariate *self, const univariate_frames *frames, panel weights,
                         int steps, double *statistics) {
    int n = self->base.n_emitters;
    for (int e = 0; !frames->any_missing && e < n; e++)
        statistics[e] += panel_sum(weights, e, steps);
    for (int s = 0; frames->any_missing && s < steps; s++) {
        EACH_HALF(at) {
            vec any = v_zero();
            for (int k = 0; k < self->base.n_features; k++)
                any = v_max(any, v_load(panel_row(frames->seen, s, k) + at));
            for (int e = 0; e < n; e++)
                statistics[e] += v_sum(any * v_load(panel_row(weights, s, e) + at));
        }
    }
    return statistics + n;
}

int univariate_export(const emissions *base, double *statistics, const elmark_counts *out) {
    size_t n = base->n_emitters, n_sums = base->n_statistics - n;
    if (out->weights)
        memcpy(out->weights, statistics, n * sizeof(double));
    if (out->first)
        memcpy(out->first, statistics + n, n_sums * sizeof(double));
    if (out->missing)
        memset(out->missing, 0, n_sums * sizeof(double));
    return ELMARK_OK;
}
