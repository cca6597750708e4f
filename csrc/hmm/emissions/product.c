/* Independent factors, each on its own columns: their log-likelihoods add. */
#include "hmm/emissions/panel.h"
#include "runtime/memory.h"
#include "runtime/status.h"

typedef struct {
    emissions *family;
    int first_column;
    count_widths widths;
} factor;

/* The statistics are E weights, those of each factor, and room to export any one factor's. */
typedef struct {
    emissions base;
    int64_t width, room_at;
    int n_factors;
    factor factors[];
} product;

static void release_factors(emissions *base) {
    product *self = (product *)base;
    for (int i = 0; i < self->n_factors; i++)
        elmark_emissions_destroy(self->factors[i].family);
}

static int add_factor(product *self, const elmark_emissions *given, const catalogue *parts) {
    emissions *base = &self->base, *family;
    int index = self->n_factors;
    REQUIRE(given->family != ELMARK_PRODUCT, "factor %d is a product itself", index);
    REQUIRE(given->n_emitters == base->n_emitters,
            "factor %d has %d emitters, but the product has %d", index, given->n_emitters,
            base->n_emitters);
    TRY(elmark_emissions_create(given, PRECISION, parts, &family));
    self->factors[self->n_factors++] =
        (factor){family, given->first_column, elmark_factor_widths(given, family->kernels)};
    REQUIRE(given->first_column >= 0 && given->first_column <= base->n_columns - family->n_columns,
            "the columns of factor %d are not among the product's %d", index, base->n_columns);
    base->n_statistics += family->n_statistics;
    base->rows_per_step = max64(base->rows_per_step, family->rows_per_step);
    base->operations += family->operations + base->n_emitters;
    base->scratch_bytes = max64(base->scratch_bytes, family->scratch_bytes);
    base->scratch_bytes_per_step =
        max64(base->scratch_bytes_per_step, family->scratch_bytes_per_step);
    return ELMARK_OK;
}

static int create(const elmark_emissions *given, const catalogue *parts, emissions **out) {
    REQUIRE(given->n_factors >= 1 && given->factors, "a product needs at least one factor");
    product *self = elmark_allocate_lasting(sizeof *self + given->n_factors * sizeof(factor));
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    *self = (product){.base = {.frames_name = "X",
                               .n_emitters = given->n_emitters,
                               .n_features = given->n_features,
                               .n_columns = given->n_features,
                               .n_statistics = given->n_emitters}};
    int64_t widest = 0;
    for (int i = 0; i < given->n_factors; i++) {
        int status = add_factor(self, given->factors + i, parts);
        if (status != ELMARK_OK) {
            release_factors(&self->base);
            elmark_release(self);
            return status;
        }
        self->width += total_width(self->factors[i].widths);
        widest = max64(widest, total_width(self->factors[i].widths));
    }
    self->room_at = self->base.n_statistics;
    self->base.n_statistics += given->n_emitters * widest;
    self->base.scratch_bytes_per_step += panel_stride(given->n_emitters) * sizeof(real);
    *out = &self->base;
    return ELMARK_OK;
}

static elmark_matrix columns_of(const factor *f, const elmark_matrix *frames) {
    elmark_matrix columns = elmark_matrix_column(frames, f->first_column);
    columns.columns = f->family->n_columns;
    return columns;
}

static const char *validate(const emissions *base, const elmark_matrix *frames, int64_t row,
                            int64_t column) {
    const product *self = (const product *)base;
    const char *reason = NULL;
    for (const factor *f = self->factors; !reason && f < self->factors + self->n_factors; f++) {
        if (column < f->first_column || column >= f->first_column + f->family->n_columns)
            continue;
        elmark_matrix columns = columns_of(f, frames);
        reason = f->family->kernels->validate(f->family, &columns, row, column - f->first_column);
    }
    return reason;
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    const product *self = (const product *)base;
    panel term = {scratch, panel_stride(base->n_emitters)};
    elmark_matrix columns;
    frame_block own = *block;
    own.matrix = &columns;
    for (int i = 0; i < self->n_factors; i++) {
        const emissions *family = self->factors[i].family;
        columns = columns_of(self->factors + i, block->matrix);
        if (!family->kernels->log_likelihoods(family, &own, i ? term : out,
                                              panel_row(term, block->steps, 0)))
            return false;
        for (int s = 0; i && s < block->steps; s++) {
            real *sum = panel_row(out, s, 0), *addend = panel_row(term, s, 0);
            for (ptrdiff_t at = 0; at < (ptrdiff_t)base->n_emitters * PANEL_LANES; at += WIDTH)
                v_store(sum + at, v_load(sum + at) + v_load(addend + at));
        }
    }
    return true;
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    const product *self = (const product *)base;
    for (int e = 0; e < base->n_emitters; e++)
        *statistics++ += panel_sum(weights, e, block->steps);
    elmark_matrix columns;
    frame_block own = *block;
    own.matrix = &columns;
    for (const factor *f = self->factors; f < self->factors + self->n_factors; f++) {
        columns = columns_of(f, block->matrix);
        if (f->family->kernels->accumulate)
            f->family->kernels->accumulate(f->family, &own, weights, statistics, scratch);
        statistics += f->family->n_statistics;
    }
}

/* Copies an E x width array into the rows from `to` on, and returns the column after it. */
static double *copy_rows(const product *self, const double *array, int64_t width, double *to) {
    for (int64_t e = 0; e < self->base.n_emitters; e++)
        memcpy(to + e * self->width, array + e * width, width * sizeof(double));
    return to + width;
}

static int export_statistics(const emissions *base, double *statistics, const elmark_counts *out) {
    const product *self = (const product *)base;
    int64_t n = base->n_emitters;
    if (out->weights)
        memcpy(out->weights, statistics, n * sizeof(double));
    if (out->missing)
        memset(out->missing, 0, n * self->width * sizeof(double));
    double *own = statistics + n, *to = out->first;
    for (const factor *f = self->factors; to && f < self->factors + self->n_factors; f++) {
        if (!f->family->kernels->accumulate)
            continue;
        elmark_counts sums = {.weights = statistics + self->room_at};
        sums.first = sums.weights + n * f->widths.weights;
        sums.second = sums.first + n * f->widths.first;
        sums.missing = sums.second + n * f->widths.second;
        TRY(f->family->kernels->export_statistics(f->family, own, &sums));
        to = copy_rows(self, sums.weights, f->widths.weights, to);
        to = copy_rows(self, sums.first, f->widths.first, to);
        to = copy_rows(self, sums.second, f->widths.second, to);
        to = copy_rows(self, sums.missing, f->widths.first, to);
        own += f->family->n_statistics;
    }
    return ELMARK_OK;
}

const family_kernels VARIANT(elmark_product_kernels) = {NULL,
                                                        validate,
                                                        log_likelihoods,
                                                        NULL,
                                                        accumulate,
                                                        export_statistics,
                                                        .release = release_factors,
                                                        .create_product = create};
