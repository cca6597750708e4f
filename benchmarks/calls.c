/* Calls from C, for the benchmark of interfaces. */
#include <elmark.h>

int decode_often(int rounds, const elmark_hmm *hmm, const elmark_sequences *data, int64_t *path) {
    int status = ELMARK_OK;
    while (rounds-- > 0 && status == ELMARK_OK)
        status = elmark_hmm_viterbi(hmm, data, NULL, path);
    return status;
}
