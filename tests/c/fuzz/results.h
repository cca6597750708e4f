/* What a call may answer. */

static elmark_type precision;
static bool may_lack_memory;

static bool succeeds(int64_t status) {
    bool is_allowed = status >= 0 || status == ELMARK_IMPOSSIBLE ||
                      (status == ELMARK_INVALID && input.is_faulty) ||
                      (status == ELMARK_NO_MEMORY && (may_lack_memory || input.is_faulty));
    check(is_allowed, __FILE__, __LINE__, elmark_last_error());
    CHECK(status >= 0 || *elmark_last_error());
    return status >= 0;
}

static void *results(int64_t count) { return array(count, precision == ELMARK_FLOAT32 ? 4 : 8); }

static double result(const void *values, int64_t k) {
    return precision == ELMARK_FLOAT32 ? ((const float *)values)[k] : ((const double *)values)[k];
}

static void check_distributions(const void *values, int64_t rows, int columns) {
    for (int64_t t = 0; t < rows; t++) {
        double total = 0;
        for (int j = 0; j < columns; j++)
            total += result(values, t * columns + j);
        CHECK(fabs(total - 1) < 0.01);
    }
}

static void check_path(const int64_t *path, int64_t count, int limit) {
    for (int64_t t = 0; t < count; t++)
        CHECK(path[t] >= 0 && path[t] < limit);
}
