/* Decodes with the exported "model.h". Reads ROWS frames and then their INPUTS as doubles, and
 * writes the score, the best path's log probability and the path. */
#include <stdio.h>

#include "model.h"

int main(void) {
    static double values[ROWS * (model_n_columns + INPUTS)];
    static int64_t path[ROWS];
    double results[2];
    elmark_sequences data = {.frames = {values, ELMARK_FLOAT64, ROWS, model_n_columns, 0, 0},
                             .n_sequences = 1};
    if (INPUTS)
        data.inputs =
            (elmark_matrix){values + ROWS * model_n_columns, ELMARK_FLOAT64, ROWS, INPUTS, 0, 0};
    elmark_hmm *hmm;
    if (fread(values, sizeof values, 1, stdin) != 1 || model_create(&hmm) ||
        elmark_hmm_score(hmm, &data, &results[0], NULL) ||
        elmark_hmm_viterbi(hmm, &data, &results[1], path))
        return fputs(elmark_last_error(), stderr), 1;
    fwrite(results, sizeof results, 1, stdout);
    fwrite(path, sizeof path, 1, stdout);
    elmark_hmm_destroy(hmm);
}
