#include "runtime/parts.h"

static const void *find_listed(const catalogue *self, int role, elmark_type precision) {
    for (int i = 0; self->parts && i < self->n_parts; i++)
        if (self->parts[i].role == role && self->parts[i].precision == precision)
            return self->parts[i].kernels;
    return NULL;
}

catalogue elmark_catalogue_of(const elmark_part *parts, int n_parts) {
    return (catalogue){find_listed, parts, n_parts};
}
