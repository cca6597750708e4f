#ifndef ELMARK_GROUPS_H
#define ELMARK_GROUPS_H

#include <stdint.h>

/* Fails unless each label is from `lowest` to `limit` - 1. */
int elmark_check_labels(const int64_t *labels, int64_t count, int lowest, int limit,
                        const char *name);

#endif
