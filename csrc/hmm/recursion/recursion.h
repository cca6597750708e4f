/* A recursion runs the passes of a job over some chunks at once, on one thread. It is written once,
 * in this folder, and compiled for two layouts of a message in vectors:
 *
 *   across chunks   Each lane follows its own chunk. A step is a matrix product, with no reduction
 *                   across lanes, however few the states.
 *   across states   One chunk, with its states in the lanes: for what cannot be cut so often. With
 *                   many states, a few such recursions take their steps as a team. */
#ifndef ELMARK_RECURSION_H
#define ELMARK_RECURSION_H

#include "hmm/schedule/job.h"
#include "hmm/schedule/chunk.h"
#include "runtime/small.h"

typedef struct {
    chunk *const *chunks;
    int n_chunks;       /* at most `lanes` */
    bool backward;      /* whether to run the job's backward pass */
    int threads;        /* that a large step may be shared among */
    double *statistics; /* added to, unless NULL */
} recursion_request;

typedef struct {
    /* Adds to each row of log_beta what scales it like log_alpha and log_c. */
    int (*scale)(int64_t n_frames, int n_states, const void *log_alpha, const void *log_c,
                 void *log_beta);
} log_beta_kernel;

typedef struct {
    int lanes, vector_width;
    /* Gives a bare status; ELMARK_INVALID means that some frame fails validation. */
    int (*run_recursion)(const job *work, const recursion_request *request);
    /* The most working memory of a recursion of up to so many steps. */
    size_t (*recursion_bytes)(const job *work, const recursion_request *request, int64_t steps);
    /* After how many steps, at a few places in the batch, two different starts agree. -1 if not
     * within `budget`, which is at most T. Across states, for a job that `suits_teams`. */
    int (*measure_burn_in)(const job *work, int64_t budget, int64_t *steps);
    /* Across states alone: a whole job of one sequence of three frames or more, with fixed
     * transitions and no outputs of the forward pass. It stops at a log_prob that is not finite. */
    int (*run_from_both_ends)(job *work);
    /* Across states alone: up to MAX_TEAM recursions of a job that `suits_teams`, with the results
     * of run_recursion. No two may share their statistics. */
    int (*run_team)(const job *work, const recursion_request *requests, int count);
    /* Across states alone: writes the log-likelihoods of all frames, of which there are some. */
    int (*log_likelihoods)(const job *work, void *out);
} recursion_kernels;

enum { MAX_TEAM = 4 }; /* see team.h */

/* Across states, a part of a step with so many multiplications is worth a task. */
enum { STEP_TASK_CELLS = 1 << 15 };

/* A backward pass keeps this much of the forward pass at once, and recomputes the rest. */
enum { LATTICE_BYTES = ELMARK_SMALL ? 4 << 10 : 32 << 20 };

#endif
