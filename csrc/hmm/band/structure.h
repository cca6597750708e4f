#ifndef ELMARK_BAND_STRUCTURE_H
#define ELMARK_BAND_STRUCTURE_H

#include "hmm/schedule/job.h"

/* Runs the job on the kernel for narrow bands or for delay lines, if its chain is one, and that is
 * the faster way. Otherwise, and wherever the data have an error to explain, `done` stays false.
 * Gives a bare status. */
int elmark_run_by_structure(job *work, bool may_be_impossible, bool *done);

#endif
