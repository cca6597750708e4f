/* Labels with the exported "model.h". Reads ROWS frames as doubles, which are sequences at OFFSETS,
 * and writes their scores and their path. */
#include <stdio.h>

#include "model.h"

int main(void) {
    static double values[ROWS * model_n_columns], scores[ROWS * model_n_states];
    static int64_t path[ROWS], offsets[] = {OFFSETS};
    elmark_sequences data;
    memset(&data, 0, sizeof data);
    elmark_matrix frames = {values, ELMARK_FLOAT64, ROWS, model_n_columns, 0, 0};
    data.frames = frames;
    data.n_sequences = sizeof offsets / sizeof *offsets - 1;
    data.offsets = offsets;
    elmark_hybrid hybrid;
    if (fread(values, sizeof values, 1, stdin) != 1 || model_create(&hybrid) ||
        elmark_hybrid_scores(&hybrid, &data, scores) || elmark_hybrid_viterbi(&hybrid, &data, path))
        return fputs(elmark_last_error(), stderr), 1;
    fwrite(scores, sizeof scores, 1, stdout);
    for (int t = 0; t < ROWS; t++)
        puts(model_labels[path[t]]);
    elmark_hybrid_destroy(&hybrid);
}
