#include "elm/values.h"

#include <math.h>

#include "linalg/matrix.h"
#include "runtime/pool.h"
#include "runtime/status.h"

int elmark_check_precision(elmark_type precision) {
    REQUIRE(precision == ELMARK_FLOAT64 || precision == ELMARK_FLOAT32,
            "precision must be ELMARK_FLOAT64 or ELMARK_FLOAT32");
    return ELMARK_OK;
}

int elmark_check_values(const elmark_matrix *matrix, const char *name, elmark_type precision,
                        const double *origin, const double *scale) {
    for (long long row = 0; row < matrix->rows; row++) {
        TRY(elmark_report(elmark_poll()));
        for (long long column = 0; column < matrix->columns; column++) {
            double value = elmark_matrix_at(matrix, row, column);
            double seen = (value - (origin ? origin[column] : 0)) * (scale ? scale[column] : 1);
            REQUIRE_AT_ROW(!isnan(value), name, row, "%s[{row}, %lld] is NaN; it must be finite",
                           name, column);
            REQUIRE_AT_ROW(fabs(seen) <= largest_value(precision), name, row,
                           "%s[{row}, %lld] is %g; it %s", name, column, value,
                           isfinite(value) ? "is too large" : "must be finite");
        }
    }
    return ELMARK_OK;
}
