#include "hmm/chain/softmax.h"

#include "hmm/emissions/panel.h"

static void subtract_highest(const softmax_request *request) {
    panel_subtract_highest(request->logits, request->groups, request->size, NULL);
}

static void normalise(const softmax_request *request) {
    const softmax_request self = *request;
    ptrdiff_t group = self.size * PANEL_LANES;
    real *values = self.exponentials, *totals = self.totals, *logits = self.logits;
    panel_exp(logits, self.groups * self.size, values);
    for (ptrdiff_t i = 0; i < self.groups; i++, values += group) {
        vec total[TILE_VECTORS];
        sum_rows(values, self.size, total);
        if (self.probabilities)
            divide_rows(values, self.size, total);
        tile_store(1, TILE_VECTORS, total, totals + i * PANEL_LANES, 0);
    }
    if (self.log_totals)
        panel_log(totals, self.groups, totals);
    for (ptrdiff_t i = 0; self.logs && i < self.groups; i++, totals += PANEL_LANES)
        for (ptrdiff_t j = 0; j < self.size; j++, logits += PANEL_LANES)
            EACH_HALF(at) v_store(logits + at, v_load(logits + at) - v_load(totals + at));
}

const softmax_kernel VARIANT(elmark_softmax) = {PANEL_LANES, subtract_highest, normalise};
