/* Writes the message of a job that has failed, with the place in the caller's data. */
#ifndef ELMARK_EXPLAIN_H
#define ELMARK_EXPLAIN_H

#include "hmm/schedule/job.h"

/* Finds the first value that fails validation. */
void elmark_explain_bad_value(const job *self);
/* `frame` is the first that no path reaches. */
void elmark_explain_impossible(const job *self, int64_t frame);

#endif
