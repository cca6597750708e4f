#include "elm/layer.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "elm/transform.h"
#include "elm/values.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/parts.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(layer_kernels, elmark_layer_kernels)
ELMARK_DISPATCH_DOT(integer_kernels, elmark_integer_kernels)

enum { MAX_INPUTS = 10000000 }; /* keeps offsets within 32 bits, and sums finite */

static int check_group(const elmark_neurons *group, int64_t inputs, elmark_type precision) {
    REQUIRE(group->kind >= ELMARK_LIN && group->kind <= ELMARK_RELU, "unknown kind of neuron");
    TRY(elmark_matrix_check(&group->weights, "weights"));
    REQUIRE(group->weights.rows == inputs, "all weights must have the same number of rows");
    REQUIRE(group->biases, "biases is NULL");
    for (long long i = 0; i < group->weights.columns; i++) {
        double bias = group->biases[i];
        REQUIRE(fabs(bias) <= largest_value(precision) && (bias > 0 || !is_radial(group->kind)),
                "biases[%lld] is %g, which is out of range", i, bias);
    }
    return ELMARK_OK;
}

typedef struct {
    elmark_elm fields, *placed;
    bool has_origin, has_scale, has_transforms;
} layer_plan;

static void lay_out_layer(arena *from, void *owner) {
    layer_plan *plan = owner;
    elmark_elm *elm = &plan->fields;
    size_t panel_bytes = elm->kernels->gram->panel_width * elmark_real_bytes(elm->precision);
    plan->placed = arena_take(from, 1, sizeof *elm);
    elm->columns = arena_take(from, elm->n_panels, sizeof *elm->columns);
    elm->kinds = arena_take(from, elm->n_panels, sizeof *elm->kinds);
    elm->weights = arena_take(from, elm->n_panels * elm->inputs, panel_bytes);
    elm->biases = arena_take(from, elm->n_panels, panel_bytes);
    elm->origin = plan->has_origin ? arena_take(from, elm->inputs, sizeof(double)) : NULL;
    elm->scale = plan->has_scale ? arena_take(from, elm->inputs, sizeof(double)) : NULL;
    elm->transforms =
        plan->has_transforms ? arena_take(from, elm->inputs, sizeof(elmark_input)) : NULL;
}

static void fill_biases(elmark_elm *elm, const elmark_neurons *group, int64_t first_panel) {
    int64_t width = elm->kernels->gram->panel_width, count = group->weights.columns;
    for (int64_t i = 0, at = first_panel * width; i < round_up(count, width); i++, at++) {
        double bias = i >= count               ? 0
                      : is_radial(group->kind) ? -1 / group->biases[i]
                                               : group->biases[i];
        if (elm->precision == ELMARK_FLOAT32)
            ((float *)elm->biases)[at] = (float)fmax(bias, -FLT_MAX);
        else
            ((double *)elm->biases)[at] = fmax(bias, -DBL_MAX);
    }
}

static int fill_weights(elmark_elm *elm, const elmark_matrix *weights, int64_t first_panel) {
    const gram_kernels *gram = elm->kernels->gram;
    size_t bytes = elmark_real_bytes(elm->precision);
    void *buffer = elmark_allocate_lasting(ROW_UNIT * weights->columns * bytes);
    int status = buffer ? ELMARK_OK : ELMARK_NO_MEMORY;
    for (int64_t row = 0; row < elm->inputs && status == ELMARK_OK; row += ROW_UNIT) {
        int64_t count = min64(ROW_UNIT, elm->inputs - row);
        const void *rows = elmark_matrix_rows(weights, row, count, NULL, elm->precision, buffer);
        char *to =
            (char *)elm->weights + (first_panel * elm->inputs + row) * gram->panel_width * bytes;
        bool in_range =
            gram->pack(rows, count, weights->columns, NULL, to, elm->inputs * gram->panel_width);
        status = in_range ? elmark_poll() : ELMARK_INVALID;
    }
    elmark_release(buffer);
    if (status == ELMARK_INVALID)
        TRY(elmark_check_values(weights, "weights", elm->precision, NULL, NULL));
    return elmark_report(status);
}

static int fill_panels(elmark_elm *elm, const elmark_neurons *groups, int n_groups) {
    int64_t panel = 0, width = elm->kernels->gram->panel_width;
    for (const elmark_neurons *group = groups; group < groups + n_groups; group++) {
        fill_biases(elm, group, panel);
        TRY(fill_weights(elm, &group->weights, panel));
        for (int64_t left = group->weights.columns; left > 0; left -= width, panel++) {
            elm->kinds[panel] = group->kind;
            elm->columns[panel] = (column_range){elm->neurons, min64(left, width)};
            elm->neurons += elm->columns[panel].count;
        }
        elm->skips_zeros &= !is_radial(group->kind);
    }
    return ELMARK_OK;
}

elmark_part elmark_part_layer64(void) {
    return (elmark_part){ROLE_LAYER, ELMARK_FLOAT64, elmark_layer_kernels(ELMARK_FLOAT64)};
}

elmark_part elmark_part_layer32(void) {
    return (elmark_part){ROLE_LAYER, ELMARK_FLOAT32, elmark_layer_kernels(ELMARK_FLOAT32)};
}

static elmark_part part_for(elmark_type precision) {
    return precision == ELMARK_FLOAT64 ? elmark_part_layer64() : elmark_part_layer32();
}

static int create(elmark_part part, elmark_type precision, const elmark_neurons *groups,
                  int n_groups, const double *origin, const double *scale,
                  const elmark_input *transforms, int64_t columns, elmark_elm **elm) {
    bool rounds = precision == ELMARK_INT8;
    precision = rounds ? ELMARK_FLOAT32 : precision;
    REQUIRE(precision == ELMARK_FLOAT64 || precision == ELMARK_FLOAT32,
            "precision must be ELMARK_FLOAT64, ELMARK_FLOAT32 or ELMARK_INT8");
    REQUIRE(part.role == ROLE_LAYER && part.precision == precision,
            "the part is no layer of this precision");
    REQUIRE(groups && elm && n_groups >= 1, "a layer needs neurons, and a place for its handle");
    REQUIRE(columns <= INT32_MAX, "X has too many columns");
    int64_t inputs = groups->weights.rows;
    REQUIRE(inputs >= 1 && inputs <= MAX_INPUTS, "a layer takes 1 to %d inputs, not %lld",
            MAX_INPUTS, (long long)inputs);
    if (transforms)
        TRY(elmark_check_transforms(transforms, inputs, columns));
    layer_plan plan = {.fields = {.kernels = part.kernels,
                                  .integers = rounds ? elmark_integer_kernels() : NULL,
                                  .precision = precision,
                                  .rounds = rounds,
                                  .x_columns = transforms ? columns : inputs,
                                  .inputs = inputs,
                                  .skips_zeros = true},
                       .has_origin = origin,
                       .has_scale = scale,
                       .has_transforms = transforms};
    for (int g = 0; g < n_groups; g++) {
        TRY(check_group(groups + g, inputs, precision));
        plan.fields.n_panels +=
            ceil_div(groups[g].weights.columns, plan.fields.kernels->gram->panel_width);
    }
    REQUIRE(plan.fields.n_panels > 0, "a layer needs at least one neuron");
    if (!arena_allocate_lasting(lay_out_layer, &plan))
        return elmark_report(ELMARK_NO_MEMORY);
    if (origin)
        memcpy(plan.fields.origin, origin, inputs * sizeof *origin);
    if (scale)
        memcpy(plan.fields.scale, scale, inputs * sizeof *scale);
    if (transforms)
        memcpy(plan.fields.transforms, transforms, inputs * sizeof *transforms);
    *plan.placed = plan.fields;
    int status = fill_panels(plan.placed, groups, n_groups);
    if (status == ELMARK_OK)
        *elm = plan.placed;
    else
        elmark_release(plan.placed);
    return status;
}

int elmark_elm_create(elmark_type precision, const elmark_neurons *groups, int n_groups,
                      const double *origin, const double *scale, elmark_elm **elm) {
    return create(part_for(precision), precision, groups, n_groups, origin, scale, NULL, 0, elm);
}

int elmark_elm_create_with_inputs(elmark_type precision, const elmark_neurons *groups, int n_groups,
                                  const elmark_input *inputs, int64_t columns, elmark_elm **elm) {
    REQUIRE(inputs, "inputs is NULL");
    return create(part_for(precision), precision, groups, n_groups, NULL, NULL, inputs, columns,
                  elm);
}

int elmark_elm_create_from_part(elmark_type precision, const elmark_neurons *groups, int n_groups,
                                const elmark_input *inputs, int64_t columns, elmark_part part,
                                elmark_elm **elm) {
    return create(part, precision, groups, n_groups, NULL, NULL, inputs, columns, elm);
}

void elmark_elm_destroy(elmark_elm *elm) { elmark_release(elm); }

int elmark_check_inputs(const elmark_elm *elm, const elmark_matrix *x) {
    REQUIRE(elm, "elm is NULL");
    TRY(elmark_matrix_check(x, "X"));
    REQUIRE(x->columns == elm->x_columns, "X has %lld columns, but the layer has %lld inputs",
            (long long)x->columns, (long long)elm->x_columns);
    return ELMARK_OK;
}

packed_inputs elmark_take_packed_inputs(arena *from, const elmark_elm *elm, int64_t rows) {
    size_t bytes = elmark_real_bytes(elm->precision);
    int64_t tiles = ceil_div(rows, elm->kernels->tile_rows);
    packed_inputs packed;
    packed.order = arena_take(from, tiles * elm->kernels->tile_rows, sizeof(int32_t));
    packed.values = arena_take(from, tiles * elm->kernels->tile_rows * elm->inputs, bytes);
    packed.offsets = arena_take(from, tiles * elm->inputs, sizeof(int32_t));
    packed.span_ends = arena_take(from, tiles * ceil_div(elm->inputs, INPUT_SPAN), sizeof(int32_t));
    packed.converted = arena_take(from, rows * elm->inputs, bytes);
    packed.scratch = elm->transforms ? arena_take(from, ceil_div(rows, ROW_UNIT) * elm->x_columns,
                                                  sizeof(double))
                                     : NULL;
    return packed;
}
