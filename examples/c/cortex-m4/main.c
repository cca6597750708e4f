/* Prints the label of each frame in "frames.h", under the exported "model.h". */
#include "board.h"
#include "frames.h"
#include "model.h"

enum { N_FRAMES = sizeof frames / sizeof *frames / model_n_columns };

static int decode(const elmark_sequences *data, int64_t *path) {
#ifdef HYBRID
    elmark_hybrid hybrid;
    int status = model_create(&hybrid);
    return status < 0 ? status : elmark_hybrid_viterbi(&hybrid, data, path);
#else
    elmark_hmm *hmm;
    int status = model_create(&hmm);
    return status < 0 ? status : DECODER(hmm, data, NULL, path);
#endif
}

int main(void) {
    static int64_t path[N_FRAMES];
    elmark_sequences data = {
        .frames = {frames, ELMARK_FLOAT32, .rows = N_FRAMES, .columns = model_n_columns}};
    if (decode(&data, path) < 0)
        return print(elmark_last_error()), 1;
    for (int t = 0; t < N_FRAMES; t++)
        print(model_labels[path[t]]), print("\n");
}
