/* A hidden layer as the kernels see it: neurons in panels, each as wide as the register tile. */
#ifndef ELMARK_ELM_LAYER_H
#define ELMARK_ELM_LAYER_H

#include <stdbool.h>

#include "elm/gram.h"
#include "runtime/memory.h"

enum {
    ROW_UNIT = 24,     /* a multiple of every variant's tile height */
    INPUT_SPAN = 1024, /* inputs whose weights, for one panel, stay in the second-level cache */
};

/* Rows of X in tiles. A tile lists its inputs one after the other, each with a value for every row;
 * it leaves out those that are zero in all its rows, if the layer allows. */
typedef struct {
    int32_t *order; /* the rows of the block, tile by tile */
    void *values;
    int32_t *offsets;   /* of each listed input's weights within a panel */
    int32_t *span_ends; /* how many inputs a tile has listed by the end of each span */
    void *converted;    /* the rows in the layer's precision, where X has another form */
    double *scratch;    /* a row of X for each ROW_UNIT, if the layer has transforms */
} packed_inputs;

typedef struct {
    const gram_kernels *gram;
    int tile_rows;
    /* Packs `count` rows of X, from `first`, as rows `at` onwards; `at` is a multiple of ROW_UNIT.
     * Returns whether all values are in range. */
    bool (*pack)(const elmark_elm *elm, const elmark_matrix *x, int64_t first, int64_t count,
                 const packed_inputs *packed, int64_t at);
    /* Writes one panel of H at full width, and with scratch rows up to a whole tile. Each
     * row is multiplied by its gain, unless `gains` is NULL. */
    void (*project)(const elmark_elm *elm, const packed_inputs *packed, int64_t rows, int64_t panel,
                    const double *gains, void *h, int64_t h_stride);
    /* Y += H beta', over `neurons` columns of each. The rows of H have room for whole vectors. */
    void (*add_outputs)(const void *h, int64_t h_stride, int64_t rows, int64_t neurons,
                        const void *beta, int64_t beta_stride, int64_t outputs, void *y);
} layer_kernels;

struct elmark_elm {
    const layer_kernels *kernels;
    const integer_kernels *integers; /* NULL unless it rounds, and this processor has some */
    elmark_type precision;           /* of the arithmetic: ELMARK_FLOAT32 if it rounds */
    bool rounds;
    int64_t x_columns, inputs, neurons, n_panels;
    bool skips_zeros;          /* a zero input adds nothing to a product, but does to a distance */
    column_range *columns;     /* of each panel */
    elmark_neuron_kind *kinds; /* of each panel */
    void *weights;             /* panels x inputs x panel width */
    void *biases;              /* panels x panel width; -1 / b for radial neurons */
    double *origin, *scale;    /* or NULL */
    elmark_input *transforms;  /* of each input, or NULL */
};

static inline bool is_radial(elmark_neuron_kind kind) {
    return kind >= ELMARK_RBF_L1 && kind <= ELMARK_RBF_LINF;
}

int elmark_check_inputs(const elmark_elm *elm, const elmark_matrix *x);
packed_inputs elmark_take_packed_inputs(arena *from, const elmark_elm *elm, int64_t rows);

/* The most working memory of projection and prediction, on one thread. */
size_t elmark_projection_bytes(const elmark_elm *elm, int64_t max_rows);

#endif
