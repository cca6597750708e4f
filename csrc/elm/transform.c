#include "elm/transform.h"

#include <float.h>
#include <math.h>

#include "elm/values.h"
#include "linalg/matrix.h"
#include "runtime/pool.h"
#include "runtime/status.h"

int elmark_check_transforms(const elmark_input *transforms, int64_t count, int64_t columns) {
    for (long long i = 0; i < count; i++) {
        const elmark_input *input = transforms + i;
        REQUIRE(input->column >= 0 && input->column < columns,
                "inputs[%lld] reads a column that X lacks", i);
        REQUIRE(input->low <= input->high && input->width >= 0 && isfinite(input->width) &&
                    isfinite(input->centre) && isfinite(input->origin) && isfinite(input->scale),
                "inputs[%lld] is out of range", i);
    }
    return ELMARK_OK;
}

/* The logarithm is several times as fast as asinh, where it neither cancels nor overflows. */
static inline double inverse_sinh(double x) {
    double size = fabs(x);
    return size > 0x1p-6 && size < 0x1p500 ? copysign(log(size + sqrt(x * x + 1)), x) : asinh(x);
}

static inline double transformed(const elmark_input *input, double x) {
    x = x > input->low ? x : input->low;
    x = x < input->high ? x : input->high;
    if (input->width > 0)
        x = inverse_sinh((x - input->centre) / input->width);
    return (x - input->origin) * input->scale;
}

bool elmark_transform_rows(const elmark_elm *elm, const elmark_matrix *x, int64_t first,
                           int64_t count, double *scratch, void *inputs) {
    int are_finite = 1;
    for (int64_t row = 0; row < count; row++) {
        const double *values = elmark_matrix_rows(x, first + row, 1, NULL, ELMARK_FLOAT64, scratch);
        for (int64_t column = 0; column < x->columns; column++)
            are_finite &= fabs(values[column]) <= DBL_MAX;
        for (int64_t i = 0, at = row * elm->inputs; i < elm->inputs; i++, at++) {
            double value = transformed(elm->transforms + i, values[elm->transforms[i].column]);
            if (elm->precision == ELMARK_FLOAT32)
                ((float *)inputs)[at] = (float)value;
            else
                ((double *)inputs)[at] = value;
        }
    }
    return are_finite;
}

int elmark_check_samples(const elmark_elm *elm, const elmark_matrix *x) {
    if (!elm->transforms)
        return elmark_check_values(x, "X", elm->precision, elm->origin, elm->scale);
    TRY(elmark_check_values(x, "X", ELMARK_FLOAT64, NULL, NULL));
    for (long long row = 0; row < x->rows; row++) {
        TRY(elmark_report(elmark_poll()));
        for (const elmark_input *in = elm->transforms; in < elm->transforms + elm->inputs; in++) {
            double value = elmark_matrix_at(x, row, in->column);
            REQUIRE(fabs(transformed(in, value)) <= largest_value(elm->precision),
                    "X[%lld, %lld] is %g; it is too large", row, (long long)in->column, value);
        }
    }
    return ELMARK_OK;
}
