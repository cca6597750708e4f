#include "linalg/matrix.h"

#include <math.h>
#include <string.h>

#include "runtime/status.h"

#define EACH_TYPE(X)           \
    X(ELMARK_FLOAT64, double)  \
    X(ELMARK_FLOAT32, float)   \
    X(ELMARK_INT8, int8_t)     \
    X(ELMARK_INT16, int16_t)   \
    X(ELMARK_INT32, int32_t)   \
    X(ELMARK_INT64, int64_t)   \
    X(ELMARK_UINT8, uint8_t)   \
    X(ELMARK_UINT16, uint16_t) \
    X(ELMARK_UINT32, uint32_t) \
    X(ELMARK_UINT64, uint64_t)

#define INLINE static inline __attribute__((always_inline))

INLINE int64_t element_bytes(elmark_type type) {
#define SIZE_CASE(name, element) \
    case name:                   \
        return sizeof(element);
    switch (type) { EACH_TYPE(SIZE_CASE) }
    return 0;
}

#define READ_CASE(name, element)               \
    case name: {                               \
        element value;                         \
        memcpy(&value, address, sizeof value); \
        return value;                          \
    }

INLINE double read_element(elmark_type type, const char *address) {
    switch (type) { EACH_TYPE(READ_CASE) }
    return 0;
}

/* For the integer types; a negative value wraps to a huge one. */
INLINE uint64_t read_integer(elmark_type type, const char *address) {
    switch (type) { EACH_TYPE(READ_CASE) }
    return 0;
}

/* Equally spaced elements, to be written `out_stride` values apart. */
typedef struct {
    const char *data;
    int64_t count, stride, out_stride;
    double origin;
} run;

INLINE void convert_typed(elmark_type type, run from, elmark_type precision, void *out) {
    if (precision == ELMARK_FLOAT64)
        for (int64_t i = 0; i < from.count; i++)
            ((double *)out)[i * from.out_stride] =
                read_element(type, from.data + i * from.stride) - from.origin;
    else
        for (int64_t i = 0; i < from.count; i++)
            ((float *)out)[i * from.out_stride] =
                (float)(read_element(type, from.data + i * from.stride) - from.origin);
}

/* Dense runs get their own copy of the loop, which the compiler vectorises. */
INLINE void convert_spaced(elmark_type type, run from, elmark_type precision, void *out) {
    if (from.stride == element_bytes(type) && from.out_stride == 1)
        convert_typed(type, (run){from.data, from.count, element_bytes(type), 1, from.origin},
                      precision, out);
    else
        convert_typed(type, from, precision, out);
}

static void convert(elmark_type type, run from, elmark_type precision, void *out) {
#define CONVERT_CASE(name, element)                 \
    case name:                                      \
        convert_spaced(name, from, precision, out); \
        break;
    switch (type) { EACH_TYPE(CONVERT_CASE) }
}

/* A stride of zero in both directions stands for C order. */
static elmark_matrix with_strides(elmark_matrix matrix) {
    if (!matrix.data) /* it is empty, and C allows no arithmetic on NULL */
        matrix = (elmark_matrix){"", matrix.type, matrix.rows, matrix.columns, 0, 0};
    if (matrix.row_stride == 0 && matrix.column_stride == 0) {
        matrix.column_stride = element_bytes(matrix.type);
        matrix.row_stride = matrix.columns * matrix.column_stride;
    }
    return matrix;
}

int elmark_matrix_check(const elmark_matrix *matrix, const char *name) {
    REQUIRE(matrix, "%s is NULL", name);
    REQUIRE(element_bytes(matrix->type) > 0, "%s has an unknown element type", name);
    REQUIRE(matrix->rows >= 0 && matrix->columns >= 0, "%s has a negative size", name);
    REQUIRE(matrix->data || matrix->rows == 0 || matrix->columns == 0, "%s has no data", name);
    return ELMARK_OK;
}

const void *elmark_matrix_in_place(const elmark_matrix *matrix, elmark_type precision,
                                   ptrdiff_t *stride) {
    elmark_matrix m = with_strides(*matrix);
    int64_t bytes = element_bytes(precision);
    bool aligned = ((uintptr_t)m.data | (uintptr_t)m.row_stride) % (uintptr_t)bytes == 0;
    if (m.type != precision || !aligned || (m.column_stride != bytes && m.columns != 1))
        return NULL;
    *stride = m.row_stride / bytes;
    return m.data;
}

ptrdiff_t elmark_matrix_dense_stride(const elmark_matrix *matrix) {
    elmark_matrix m = with_strides(*matrix);
    int64_t apart = m.row_stride < 0 ? -m.row_stride : m.row_stride,
            own = m.columns * element_bytes(m.type);
    return apart >= own && apart <= 2 * own ? (ptrdiff_t)m.row_stride : 0;
}

const void *elmark_matrix_rows(const elmark_matrix *matrix, int64_t first, int64_t count,
                               const double *origin, elmark_type precision, void *buffer) {
    elmark_matrix m = with_strides(*matrix);
    const char *data = (const char *)m.data + first * m.row_stride;
    int64_t bytes = element_bytes(m.type), out_bytes = element_bytes(precision);
    bool dense_rows = m.column_stride == bytes || m.columns == 1;
    if (!origin && dense_rows && m.row_stride == m.columns * bytes) {
        if (m.type == precision && (uintptr_t)data % (uintptr_t)out_bytes == 0)
            return data;
        convert(m.type, (run){data, count * m.columns, bytes, 1, 0}, precision, buffer);
    } else if (!origin && (count == 1 || (dense_rows && m.columns >= 8))) {
        for (int64_t row = 0; row < count; row++)
            convert(m.type, (run){data + row * m.row_stride, m.columns, m.column_stride, 1, 0},
                    precision, (char *)buffer + row * m.columns * out_bytes);
    } else {
        for (int64_t column = 0; column < m.columns; column++) {
            run values = {data + column * m.column_stride, count, m.row_stride, m.columns,
                          origin ? origin[column] : 0};
            convert(m.type, values, precision, (char *)buffer + column * out_bytes);
        }
    }
    return buffer;
}

INLINE int read_real_indices(elmark_type type, run from, int limit, int *indices) {
    int missing = 0, invalid = 0;
    for (int64_t i = 0; i < from.count; i++) {
        double value = read_element(type, from.data + i * from.stride);
        int whole = value >= 0 && value < limit ? (int)value : limit;
        indices[i] = whole;
        missing |= whole == limit;
        invalid |= !isnan(value) && (whole == limit || whole != value);
    }
    return invalid ? -1 : missing;
}

/* Signs and not comparisons tell the range, so that every processor can vectorise the loop. */
INLINE int read_whole_indices(elmark_type type, run from, int limit, int *restrict indices) {
    uint64_t extended_signs = 0;
    uint32_t signs = 0;
    for (int64_t i = 0; i < from.count; i++) {
        uint64_t index = read_integer(type, from.data + i * from.stride);
        indices[i] = (int)index;
        if (element_bytes(type) == 8)
            extended_signs |= index | ((uint64_t)limit - 1 - index);
        else
            signs |= (uint32_t)index | ((uint32_t)limit - 1 - (uint32_t)index);
    }
    return extended_signs >> 63 || signs >> 31 ? -1 : 0;
}

INLINE int read_indices(elmark_type type, run from, int limit, int *indices) {
    if (type == ELMARK_FLOAT64 || type == ELMARK_FLOAT32)
        return read_real_indices(type, from, limit, indices);
    if (from.stride == element_bytes(type))
        return read_whole_indices(type, (run){from.data, from.count, element_bytes(type), 1, 0},
                                  limit, indices);
    return read_whole_indices(type, from, limit, indices);
}

int elmark_matrix_indices(const elmark_matrix *matrix, int64_t first, int count, int limit,
                          int *indices) {
    elmark_matrix m = with_strides(*matrix);
    run from = {(const char *)m.data + first * m.row_stride, count, m.row_stride, 1, 0};
#define INDICES_CASE(name, element) \
    case name:                      \
        return read_indices(name, from, limit, indices);
    switch (m.type) { EACH_TYPE(INDICES_CASE) }
    return -1;
}

elmark_matrix elmark_matrix_slice(const elmark_matrix *matrix, int64_t first, int64_t count) {
    elmark_matrix m = with_strides(*matrix);
    m.data = (const char *)m.data + first * m.row_stride;
    m.rows = count;
    return m;
}

elmark_matrix elmark_matrix_column(const elmark_matrix *matrix, int64_t column) {
    elmark_matrix m = with_strides(*matrix);
    if (m.rows > 0)
        m.data = (const char *)m.data + column * m.column_stride;
    m.columns = 1;
    return m;
}

elmark_matrix elmark_matrix_reversed(const elmark_matrix *matrix) {
    elmark_matrix m = with_strides(*matrix);
    if (m.rows > 0)
        m.data = (const char *)m.data + (m.rows - 1) * m.row_stride;
    m.row_stride = -m.row_stride;
    return m;
}

elmark_matrix elmark_matrix_transposed(const elmark_matrix *matrix) {
    elmark_matrix m = with_strides(*matrix);
    return (elmark_matrix){m.data, m.type, m.columns, m.rows, m.column_stride, m.row_stride};
}

double elmark_matrix_at(const elmark_matrix *matrix, int64_t row, int64_t column) {
    elmark_matrix m = with_strides(*matrix);
    return read_element(m.type,
                        (const char *)m.data + row * m.row_stride + column * m.column_stride);
}
